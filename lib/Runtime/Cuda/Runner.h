// What a context has on its GPU, and the runs that use it.
#ifndef DLC_RUNTIME_CUDA_RUNNER_H
#define DLC_RUNTIME_CUDA_RUNNER_H

#include "Cuda/Device.h"
#include "Run.h"

namespace dlc::runtime::cuda {

class Resident;

class Runner {
public:
  /// Waits for its runs.
  ~Runner();

  /// Loads the model and grows the arena to `bytes`, where that is still to do.
  dlc_status prepare(const dlc_model &model, uint64_t bytes, Message &error);

  /// These do the run that was prepared last. After a failure, none of it is
  /// still under way.
  dlc_status runAndWait(const Run &run, Message &error);
  /// `end` becomes a new event of the driver's, which marks the run's end.
  dlc_status enqueue(const Run &run, Stream stream, Event &end, Message &error);

  int deviceIndex = 0;
  /// Whether each run starts with an arena of NaNs.
  bool poisonsArena = false;

private:
  void putOnStream(const Run &run, Stream stream, DeviceCalls &call);
  bool launchAsGraph(const Run &run, Stream stream, DeviceCalls &call);
  void launchOneByOne(const Run &run, Stream stream, DeviceCalls &call);

  Device device;
  Stream ownStream = nullptr;
  /// Runs on different streams take turns with the arena by waiting for this.
  Event lastRun = nullptr;
  Address arena = 0;
  uint64_t arenaBytes = 0;
  /// Of the latest run.
  Array<uint64_t> outputBytes;
  Resident *prepared = nullptr;
};

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_RUNNER_H
