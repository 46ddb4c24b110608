#include "Cuda/Driver.h"

#include <dlfcn.h>

namespace dlc::runtime::cuda {

void *Calls::find(const char *name, std::atomic<void *> &address) {
  if (void *known = address)
    return known;
  // Never closed: the driver has threads and exit handlers of its own.
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    fail(DLC_DEVICE_ERROR, "no NVIDIA driver was found (%s)", dlerror());
    return nullptr;
  }
  address = dlsym(library, name);
  if (!address)
    fail(DLC_DEVICE_ERROR, "the NVIDIA driver is too old: it lacks %s", name);
  return address;
}

bool Calls::check(const char *name, Result result) {
  // Only a query answers NotReady, which is no failure.
  if (result == Success || result == NotReady)
    return result == Success;
  const char *text = nullptr;
  if (auto *describe = reinterpret_cast<Result (*)(Result, const char **)>(
          find(getErrorName.name, getErrorName.address));
      !describe || describe(result, &text) != Success)
    text = "an unknown error";
  if (result == NoDevice)
    fail(DLC_DEVICE_ERROR,
         "no NVIDIA GPU is visible (%s); CUDA_VISIBLE_DEVICES may hide it",
         text);
  fail(result == OutOfMemory ? DLC_OUT_OF_MEMORY : DLC_DEVICE_ERROR,
       "%s failed with %s (%d)", name, text, int(result));
  return false;
}

} // namespace dlc::runtime::cuda
