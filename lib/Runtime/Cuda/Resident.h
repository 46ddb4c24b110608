// A model as one GPU holds it: its kernels, its weights and its graphs.
#ifndef DLC_RUNTIME_CUDA_RESIDENT_H
#define DLC_RUNTIME_CUDA_RESIDENT_H

#include "Cuda/Device.h"
#include "Heap.h"
#include "Lock.h"
#include "dlc/Runtime/DeviceCode.h"

namespace dlc::runtime::cuda {

class Resident {
public:
  /// Waits for the runs that may still use it.
  ~Resident();

  /// Loads `model` on first use, through `stream`. Null after a failure.
  static Resident *of(const dlc_model &model, int device, Stream stream,
                      DeviceCalls &call);

  /// Puts the whole program on `stream`, as a graph that later runs replay. Its
  /// launches must follow from the sizes alone.
  void launchAll(const dlc_model_info &info, const dlc_variant_info &variant,
                 Address arena, Stream stream, DeviceCalls &call);
  /// Puts one launch on `stream`, and returns the address of its result.
  Address launchOne(const DeviceLaunch &launch, Address arena, Stream stream,
                    DeviceCalls &call);

  Address locate(const DeviceArgument &argument, Address arena) const {
    Address spaces[] = {arena, weights, 0};
    return spaces[argument.space] + argument.offset;
  }

private:
  class Arguments;

  /// A graph holds only addresses and sizes, so it serves whichever context has
  /// its arena there, and needs no word when a context goes.
  struct Replay {
    Array<int64_t> dims;
    Address arena = 0;
    GraphExec graph = nullptr;
  };
  static constexpr size_t kReplays = 256;

  void load(const dlc_model &model, Stream stream, DeviceCalls &call);
  GraphExec buildGraph(const dlc_model_info &info,
                       const dlc_variant_info &variant, Address arena,
                       DeviceCalls &call);

  Device device;
  Module module = nullptr;
  Array<Kernel> kernels;
  Address weights = 0;
  uint64_t dimCount = 0;

  Mutex replaysMutex;
  Replay replays[kReplays];
  size_t graphsBuilt = 0;

  /// The same model on another device.
  Resident *next = nullptr;
};

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_RESIDENT_H
