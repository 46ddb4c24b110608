/* What a model that was compiled for a GPU tells the runtime. It is part of the
 * compiled-model format, so every field is eight bytes wide. A model's own C
 * code fills these in for the sizes of a run. Not installed. */
#ifndef DLC_RUNTIME_DEVICECODE_H
#define DLC_RUNTIME_DEVICECODE_H

#include "dlc/Runtime/format.h"

struct dlc_device_code {
  /* The least compute capability, as in 80 for 8.0. */
  uint64_t capability;
  const char *ptx;
  uint64_t kernelCount;
  const char *const *kernelNames;
};

#ifdef __cplusplus
struct dlc_context;

namespace dlc::runtime {
#endif

/* What the `offset` of an argument counts from. A size counts from nothing.
 * From version 5 on, the inputs and outputs are the spaces from kInFirstTensor
 * on. */
enum { kInArena, kInWeights, kIsSize, kInFirstTensor = 5 };

struct DeviceArgument {
  uint64_t space, offset;
};

/* One without blocks is not launched, and not observed. */
struct DeviceLaunch {
  uint64_t kernel, blocks, threads, argumentCount;
  const struct DeviceArgument *arguments;
};

/* The buffer in the arena or the weights that an argument lies in. It has no
 * bytes if there is none. */
struct DeviceOwner {
  uint64_t offset, bytes;
};

/* What the DeviceLaunch of version 5 is the start of. */
struct DeviceLaunchInPlace {
  struct DeviceLaunch launch;
  /* One for each argument. */
  const struct DeviceOwner *owners;
  /* Nonzero if it only copies its last argument but one to its last. */
  uint64_t isCopy;
};

/* The `program` of a variant of version 1, or of a dlc_sized_variant. Its arena
 * is one allocation on the device: the workspace, a copy of each input and
 * output, and the run arguments. In version 5, an input and the output that
 * updates it share their copy, and such copies come last. */
struct DeviceProgram {
  uint64_t arenaBytes;
  const uint64_t *tensorOffsets;
  /* Of the seed, the step and the first sample; -1 if no kernel reads them. */
  int64_t runArgumentsOffset;
  /* None from version 3 on, where the model's `drive` gives them one by one. */
  uint64_t launchCount;
  const struct DeviceLaunch *launches;
};

/* What `drive` calls. Any status but DLC_OK ends it, and is its result. */
struct DeviceDriver {
  void *self;
  /* `launch` is number `number` of the manifest, and lives for this call. */
  dlc_status (*launch)(void *self, uint64_t number,
                       const struct DeviceLaunch *launch);
  /* Of what the launches so far leave at `place`. */
  dlc_status (*read)(void *self, const struct DeviceArgument *place,
                     int64_t *value);
  /* Ends each iteration of a loop. */
  dlc_status (*repeat)(void *self, int hasLaunched);
  /* Unless it is null, it gets the real size of each output. */
  uint64_t *outputBytes;
};

#ifdef __cplusplus
/// CUDA gives a kernel 4 KiB of parameters.
constexpr uint64_t kMaxDeviceArguments = 4096 / sizeof(uint64_t);

inline const DeviceProgram &deviceProgram(const dlc_variant_info &variant) {
  return *static_cast<const DeviceProgram *>(variant.program);
}

/// For an observer of a GPU run, whose `result` is on the device.
bool readResult(void *copy, const void *result, uint64_t bytes);

} // namespace dlc::runtime
#endif

#endif /* DLC_RUNTIME_DEVICECODE_H */
