// What a model that was compiled for a GPU tells the runtime. It is part of the
// compiled-model format, so every field is eight bytes wide. Not installed.
#ifndef DLC_RUNTIME_DEVICECODE_H
#define DLC_RUNTIME_DEVICECODE_H

#include "dlc/Runtime/format.h"

struct dlc_device_code {
  /// The least compute capability, as in 80 for 8.0.
  uint64_t capability;
  const char *ptx;
  uint64_t kernelCount;
  const char *const *kernelNames;
};

namespace dlc::runtime {

/// CUDA gives a kernel 4 KiB of parameters.
constexpr uint64_t kMaxDeviceArguments = 4096 / sizeof(uint64_t);

/// An address within the weights, or else within the arena.
struct DeviceArgument {
  uint64_t isWeight, offset;
};

struct DeviceLaunch {
  uint64_t kernel, blocks, threads, argumentCount;
  const DeviceArgument *arguments;
};

/// A variant's `program`. Its arena is one allocation on the device: the
/// workspace, a copy of each input and output, and the run arguments.
struct DeviceProgram {
  uint64_t arenaBytes;
  const uint64_t *tensorOffsets;
  /// Of the seed, the step and the first sample; -1 if no kernel reads them.
  int64_t runArgumentsOffset;
  uint64_t launchCount;
  const DeviceLaunch *launches;
};

inline const DeviceProgram &deviceProgram(const dlc_variant_info &variant) {
  return *static_cast<const DeviceProgram *>(variant.program);
}

/// For an observer of a GPU run, whose `result` is on the device.
bool readResult(void *copy, const void *result, uint64_t bytes);

} // namespace dlc::runtime

#endif // DLC_RUNTIME_DEVICECODE_H
