// A model as one GPU holds it: its kernels, its weights and its graphs.
#ifndef DLC_RUNTIME_CUDA_RESIDENT_H
#define DLC_RUNTIME_CUDA_RESIDENT_H

#include "Cuda/Device.h"
#include "Heap.h"
#include "Lock.h"
#include "dlc/Runtime/DeviceCode.h"

namespace dlc::runtime::cuda {

class Places;

class Resident {
public:
  /// Waits for the runs that may still use it.
  ~Resident();

  /// Loads `model` on first use, through `stream`. Null after a failure.
  static Resident *of(const dlc_model &model, int device, Stream stream,
                      DeviceCalls &call);

  /// Puts the whole program on `stream`, as a graph that later runs replay. Its
  /// launches must follow from the sizes alone. It declines the first time that
  /// it meets addresses of the caller's, which may never come again.
  bool launchAll(const dlc_model_info &info, const dlc_variant_info &variant,
                 Places &places, Stream stream, DeviceCalls &call);
  /// Puts one launch on `stream`, and returns the address of its result.
  Address launchOne(const DeviceLaunch &launch, Places &places, Stream stream,
                    DeviceCalls &call);
  /// Keeps the model on the device until `end`, as it is recorded now.
  void keepUntil(Event end, DeviceCalls &call);

  Address weights = 0;

private:
  class Arguments;

  /// A graph holds only addresses and sizes, so it serves whichever context has
  /// its arena there, and needs no word when a context goes.
  struct Replay {
    Array<int64_t> dims;
    Array<Address> tensors;
    /// 0 if this is unused.
    Address arena = 0;
    GraphExec graph = nullptr;
  };
  static constexpr size_t kReplays = 256;

  void load(const dlc_model &model, Stream stream, DeviceCalls &call);
  GraphExec buildGraph(const dlc_model_info &info,
                       const dlc_variant_info &variant, Places &places,
                       DeviceCalls &call);

  Device device;
  Module module = nullptr;
  Array<Kernel> kernels;
  /// It waits for every run. A wait for the device would spoil any capture.
  Stream follower = nullptr;
  uint64_t dimCount = 0;

  Mutex replaysMutex;
  Replay replays[kReplays];
  size_t replaysMade = 0;

  /// The same model on another device.
  Resident *next = nullptr;
};

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_RESIDENT_H
