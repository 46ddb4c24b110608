// Device memory for callers.
#include "Context.h"

using namespace dlc::runtime;

struct dlc_device_memory {
  ~dlc_device_memory() {
    cuda::Cleanup cleanUp(device);
    cleanUp(cuda::memFree, address);
  }

  cuda::Device device;
  cuda::Address address = 0;
};

dlc_status dlc_device_memory_create(dlc_context *context, uint64_t bytes,
                                    dlc_device_memory **memory) {
  if (!context || !memory)
    return DLC_BAD_ARGUMENT;
  Message &error = context->error;
  finishSubmitted(*context);
  auto *created = create<dlc_device_memory>();
  if (!created || bytes > SIZE_MAX / 2) {
    destroy(created);
    return error.fail(DLC_OUT_OF_MEMORY, "not enough memory");
  }
  uint64_t words = bytes == 0 ? 1 : (bytes + 3) / 4;
  dlc_status status = created->device.open(context->gpu.deviceIndex, error);
  if (status == DLC_OK)
    status = context->gpu.doAndWait(
        error, [&](cuda::Stream stream, cuda::Calls &call) {
          call(cuda::memAlloc, &created->address, 4 * words);
          call(cuda::memsetWordsAsync, created->address, 0, words, stream);
        });
  if (status == DLC_OK)
    *memory = created;
  else
    destroy(created);
  return status;
}

void *dlc_device_memory_address(const dlc_device_memory *memory) {
  return memory ? reinterpret_cast<void *>(memory->address) : nullptr;
}

void dlc_device_memory_destroy(dlc_device_memory *memory) { destroy(memory); }

dlc_status dlc_device_copy(dlc_context *context, void *to, const void *from,
                           uint64_t bytes) {
  if (!context || (bytes != 0 && (!to || !from)))
    return DLC_BAD_ARGUMENT;
  finishSubmitted(*context);
  return context->gpu.doAndWait(context->error,
                                [&](cuda::Stream stream, cuda::Calls &call) {
                                  if (bytes != 0)
                                    call(cuda::memcpyAsync, cuda::addressOf(to),
                                         cuda::addressOf(from), bytes, stream);
                                });
}
