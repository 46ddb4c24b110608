// What a context has on its GPU, and the runs that use it.
#ifndef DLC_RUNTIME_CUDA_RUNNER_H
#define DLC_RUNTIME_CUDA_RUNNER_H

#include "Cuda/Device.h"
#include "Run.h"

namespace dlc::runtime::cuda {

class Places;
class Resident;

class Runner {
public:
  /// Waits for its runs.
  ~Runner();

  /// Loads the model and grows the arena for `sized`, where that is still to
  /// do.
  dlc_status prepare(const dlc_model &model, const dlc_sized_variant &sized,
                     Message &error);

  /// Does `work(stream, calls)` after the earlier runs, and waits for it.
  template <typename Work> dlc_status doAndWait(Message &error, Work work) {
    if (dlc_status status = open(error))
      return status;
    DeviceCalls call(device, error);
    call(streamWaitEvent, ownStream, lastRun, 0);
    work(ownStream, call);
    call.always(streamSynchronize, ownStream);
    return call.finish();
  }

  /// These do the run that was prepared last. After a failure, none of it is
  /// still under way.
  dlc_status runAndWait(const Run &run, Message &error);
  /// `end` becomes a new event of the driver's, which marks the run's end.
  dlc_status enqueue(const Run &run, Stream stream, Event &end, Message &error);

  int deviceIndex = 0;
  /// Whether each run is isolated, and starts with NaNs.
  bool isChecked = false;

private:
  void putOnStream(const Run &run, Stream stream, DeviceCalls &call);
  bool launchAsGraph(const Run &run, Places &places, Stream stream,
                     DeviceCalls &call);
  void launchOneByOne(const Run &run, Places &places, Stream stream,
                      DeviceCalls &call);
  dlc_status open(Message &error);
  void growArena(uint64_t bytes, DeviceCalls &call);

  Device device;
  Stream ownStream = nullptr;
  /// Runs on different streams take turns with the arena by waiting for this.
  Event lastRun = nullptr;
  Address arena = 0;
  uint64_t arenaBytes = 0;
  /// Of the latest run.
  Array<uint64_t> outputBytes;
  Array<Address> tensorAddresses;
  Resident *prepared = nullptr;
};

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_RUNNER_H
