// Where the tensors of one run lie on its GPU.
#ifndef DLC_RUNTIME_CUDA_PLACES_H
#define DLC_RUNTIME_CUDA_PLACES_H

#include "Cuda/Device.h"
#include "Run.h"
#include "dlc/Runtime/DeviceCode.h"

namespace dlc::runtime::cuda {

/// Kernels use an input or an output where the caller has it if they can, and
/// else its place in the arena. An *isolated* run gives each tensor an
/// allocation of its own, so that an access past one meets no other.
class Places {
public:
  /// `tensors` has room for an address for each input and output.
  Places(const Run &run, int device, bool isolates, Address *tensors,
         Stream stream, DeviceCalls &call);
  Places(const Places &) = delete;
  /// An isolated run is waited for.
  ~Places();

  /// What the arena needs if every updated input is used where it lies.
  static uint64_t leastArenaBytes(const dlc_model_info &info,
                                  const dlc_variant_info &variant);
  uint64_t arenaBytes() const;
  /// Gives the other tensors their places.
  void settle(Address arena, Address weights);

  Address ofTensor(uint64_t number) const { return tensors[number]; }
  Address ofArgument(const DeviceLaunch &launch, uint64_t number);
  /// Of what an earlier launch has written.
  Address ofResult(const DeviceArgument &place);
  /// Whether `launch` would copy a tensor onto itself.
  bool isIdle(const DeviceLaunch &launch);
  /// Whether `launch` overwrites an input of the caller's.
  bool updatesCaller(const DeviceLaunch &launch) const;

  const bool isIsolated;
  bool usesCallers = false;
  Address arena = 0;

private:
  struct Allocation {
    uint64_t space;
    DeviceOwner owner;
    Address address;
    Allocation *next;
  };

  int64_t updatedBy(uint64_t tensor) const;
  bool isUpdated(uint64_t tensor) const;
  bool canUse(uint64_t tensor, int device);
  Address allocate(uint64_t space, DeviceOwner owner);
  Address plain(const DeviceArgument &argument) const;

  const Run &run;
  const dlc_model_info &info;
  Address *tensors, weights = 0;
  Stream stream;
  DeviceCalls &call;
  /// The one that was used last comes first.
  Allocation *allocations = nullptr;
};

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_PLACES_H
