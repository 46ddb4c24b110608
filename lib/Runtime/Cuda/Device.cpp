#include "Cuda/Device.h"

#include "Context.h"

#include <algorithm>

namespace dlc::runtime::cuda {

static int countDevices(Calls &call) {
  int count = 0;
  call(init, 0);
  call(deviceGetCount, &count);
  return count;
}

static int findDevice(int index, Calls &call) {
  int count = countDevices(call), handle = 0;
  if (index < 0 || index >= count)
    call.fail(DLC_DEVICE_ERROR,
              "there is no GPU %d: %d %s visible, numbered from 0", index,
              count, count == 1 ? "is" : "are");
  call(deviceGet, &handle, index);
  return handle;
}

dlc_status Device::open(int wanted, Message &error) {
  if (context)
    return DLC_OK;
  Calls call(error);
  index = wanted;
  handle = findDevice(index, call);
  if (!call(primaryCtxRetain, &context, handle))
    context = nullptr;
  return call.status;
}

Device::~Device() {
  if (Message ignored; context)
    Calls(ignored).always(primaryCtxRelease, handle);
}

dlc_status describeDevice(int index, dlc_device_info &info, Message &error) {
  Calls call(error);
  int handle = findDevice(index, call), major = 0, minor = 0;
  size_t bytes = 0;
  call(deviceGetName, info.name, sizeof info.name, handle);
  call(deviceGetAttribute, &major, kCapabilityMajor, handle);
  call(deviceGetAttribute, &minor, kCapabilityMinor, handle);
  call(deviceTotalMem, &bytes, handle);
  info.capability = major * 10 + minor;
  info.memory_bytes = bytes;
  return call.status;
}

} // namespace dlc::runtime::cuda

using namespace dlc::runtime;

dlc_status dlc_device_count(dlc_context *context, int *count) {
  if (!context || !count)
    return DLC_BAD_ARGUMENT;
  cuda::Calls call(context->error);
  *count = cuda::countDevices(call);
  return call.status;
}

dlc_status dlc_device_describe(dlc_context *context, int index,
                               dlc_device_info *info) {
  if (!context || !info || info->size < sizeof info->size)
    return DLC_BAD_ARGUMENT;
  dlc_device_info whole{info->size};
  dlc_status status = cuda::describeDevice(index, whole, context->error);
  memcpy(info, &whole, std::min(info->size, sizeof whole));
  return status;
}
