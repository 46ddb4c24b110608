// The launches of a GPU run in their order, whichever way the model gives them.
#ifndef DLC_RUNTIME_CUDA_LAUNCHES_H
#define DLC_RUNTIME_CUDA_LAUNCHES_H

#include "dlc/Runtime/DeviceCode.h"

namespace dlc::runtime::cuda {

/// The callbacks are those of a DeviceDriver, with references for pointers.
/// A model that lists its launches leaves `outputBytes` and `outcome` alone.
template <typename Launch, typename Read, typename Repeat>
dlc_status drive(const dlc_model_info &info, const dlc_variant_info &variant,
                 uint64_t *outputBytes, dlc_outcome *outcome, Launch launch,
                 Read read, Repeat repeat) {
  const dlc_flow_model_info *flow = dlc_flow_of(&info);
  if (!flow) {
    const DeviceProgram &program = deviceProgram(variant);
    dlc_status status = DLC_OK;
    for (uint64_t i = 0; status == DLC_OK && i < program.launchCount; ++i)
      if (program.launches[i].blocks != 0)
        status = launch(i, program.launches[i]);
    return status;
  }
  struct Callbacks {
    Launch &launch;
    Read &read;
    Repeat &repeat;
  } callbacks{launch, read, repeat};
  DeviceDriver driver{
      &callbacks,
      [](void *self, uint64_t number, const DeviceLaunch *each) {
        return static_cast<Callbacks *>(self)->launch(number, *each);
      },
      [](void *self, const DeviceArgument *place, int64_t *value) {
        return static_cast<Callbacks *>(self)->read(*place, *value);
      },
      [](void *self, int hasLaunched) {
        return static_cast<Callbacks *>(self)->repeat(hasLaunched != 0);
      },
      outputBytes};
  return flow->drive(variant.dims, &driver, outcome);
}

/// For a program that reads nothing from the device.
template <typename Launch>
void forEachLaunch(const dlc_model_info &info, const dlc_variant_info &variant,
                   Launch launch) {
  drive(
      info, variant, nullptr, nullptr, launch,
      [](const DeviceArgument &, int64_t &) { return DLC_CANCELLED; },
      [](bool) { return DLC_OK; });
}

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_LAUNCHES_H
