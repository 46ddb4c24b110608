#include "Cuda/Resident.h"

#include "Cuda/Launches.h"
#include "Cuda/Places.h"
#include "Cuda/Weights.h"
#include "Model.h"

#include <algorithm>

namespace dlc::runtime::cuda {

/// The addresses of one launch, in the form that the driver takes.
class Resident::Arguments {
public:
  Arguments(const DeviceLaunch &launch, Places &places) {
    for (uint64_t i = 0; i < launch.argumentCount; ++i) {
      values[i] = places.ofArgument(launch, i);
      pointers[i] = &values[i];
    }
  }

  Address values[kMaxDeviceArguments];
  void *pointers[kMaxDeviceArguments];
};

Resident::~Resident() {
  destroy(next);
  Cleanup cleanUp(device);
  cleanUp(streamSynchronize, follower);
  cleanUp(streamDestroy, follower);
  for (const Replay &replay : replays)
    cleanUp(graphExecDestroy, replay.graph);
  cleanUp(moduleUnload, module);
  releaseWeights(cleanUp, weights);
}

Resident *Resident::of(const dlc_model &model, int device, Stream stream,
                       DeviceCalls &call) {
  if (call.status != DLC_OK)
    return nullptr;
  Lock lock(model.residentsMutex);
  for (Resident *known = model.residents; known; known = known->next)
    if (known->device.index == device)
      return known;
  auto *resident = create<Resident>();
  if (!resident)
    call.fail(DLC_OUT_OF_MEMORY, "%s", dlc_status_text(DLC_OUT_OF_MEMORY));
  else if ((call.status = resident->device.open(device, call.error)) == DLC_OK)
    resident->load(model, stream, call);
  if (call.status != DLC_OK) {
    destroy(resident);
    return nullptr;
  }
  resident->next = model.residents;
  return model.residents = resident;
}

void Resident::load(const dlc_model &model, Stream stream, DeviceCalls &call) {
  const dlc_device_code &code = *model.info->device_code;
  dimCount = model.info->dim_count;
  dlc_device_info gpu{};
  call.status = describeDevice(device.index, gpu, call.error);
  if (uint64_t(gpu.capability) < code.capability)
    call.fail(DLC_DEVICE_ERROR,
              "code for %s needs %s, but GPU %d (%s) has %d.%d",
              model.info->target, model.info->requirement, device.index,
              gpu.name, gpu.capability / 10, gpu.capability % 10);
  // The first release did not hold its compiler to the limit.
  for (uint64_t v = 0;
       !dlc_ranges_of(model.info) && v < model.info->variant_count; ++v) {
    const DeviceProgram &program = deviceProgram(model.info->variants[v]);
    for (uint64_t i = 0; i < program.launchCount; ++i)
      if (program.launches[i].argumentCount > kMaxDeviceArguments)
        call.fail(DLC_BAD_FILE,
                  "the kernel %s has too many arguments for a GPU; compile the "
                  "model again",
                  code.kernelNames[program.launches[i].kernel]);
  }
  if (!kernels.reserve(code.kernelCount))
    call.fail(DLC_OUT_OF_MEMORY, "%s", dlc_status_text(DLC_OUT_OF_MEMORY));

  call(streamCreate, &follower, kNonBlockingStream);
  char log[1024] = "";
  int options[] = {kJitErrorLog, kJitErrorLogBytes};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
  if (!call(moduleLoad, &module, code.ptx, 2, options, values) && *log)
    call.error.append(": %s", log);
  for (uint64_t i = 0; call.status == DLC_OK && i < code.kernelCount; ++i)
    call(moduleGetFunction, &kernels[i], module, code.kernelNames[i]);
  weights = shareWeights(call, device.index, model.info->weights_header,
                         model.weights, stream);
}

/// Built node by node: a stream capture would be spoilt by any thread of the
/// process that synchronizes the device meanwhile.
GraphExec Resident::buildGraph(const dlc_model_info &info,
                               const dlc_variant_info &variant, Places &places,
                               DeviceCalls &call) {
  Graph graph = nullptr;
  if (!call(graphCreate, &graph, 0))
    return nullptr;
  Node last = nullptr;
  forEachLaunch(info, variant, [&](uint64_t, const DeviceLaunch &launch) {
    if (places.isIdle(launch))
      return call.status;
    Arguments arguments(launch, places);
    KernelNode node{kernels[launch.kernel],
                    {unsigned(launch.blocks), 1, 1},
                    {unsigned(launch.threads), 1, 1},
                    0,
                    arguments.pointers,
                    nullptr};
    Node before = last;
    call(graphAddKernel, &last, graph, before ? &before : nullptr,
         before ? 1 : 0, &node);
    return call.status;
  });
  GraphExec built = nullptr;
  call(graphInstantiate, &built, graph, 0);
  call.always(graphDestroy, graph);
  return built;
}

bool Resident::launchAll(const dlc_model_info &info,
                         const dlc_variant_info &variant, Places &places,
                         Stream stream, DeviceCalls &call) {
  Lock lock(replaysMutex);
  uint64_t tensorCount = info.input_count + info.output_count;
  Replay *replay = std::ranges::find_if(replays, [&](const Replay &known) {
    bool fits =
        known.arena == places.arena &&
        std::equal(variant.dims, variant.dims + dimCount, known.dims.data());
    for (uint64_t i = 0; fits && i < tensorCount; ++i)
      fits = known.tensors[i] == places.ofTensor(i);
    return fits;
  });
  if (replay == std::end(replays)) {
    // The oldest makes room. The driver keeps it until its runs have ended.
    replay = &replays[replaysMade++ % kReplays];
    replay->arena = 0;
    if (replay->graph)
      call.always(graphExecDestroy, std::exchange(replay->graph, nullptr));
    if (!replay->dims.reserve(dimCount) ||
        !replay->tensors.reserve(tensorCount))
      return false;
    std::copy_n(variant.dims, dimCount, replay->dims.data());
    for (uint64_t i = 0; i < tensorCount; ++i)
      replay->tensors[i] = places.ofTensor(i);
    replay->arena = places.arena;
    if (places.usesCallers)
      return false;
  }
  if (!replay->graph)
    replay->graph = buildGraph(info, variant, places, call);
  call(graphLaunch, replay->graph, stream);
  return true;
}

Address Resident::launchOne(const DeviceLaunch &launch, Places &places,
                            Stream stream, DeviceCalls &call) {
  Arguments arguments(launch, places);
  if (!places.isIdle(launch))
    call(launchKernel, kernels[launch.kernel], launch.blocks, 1, 1,
         launch.threads, 1, 1, 0, stream, arguments.pointers, nullptr);
  return arguments.values[launch.argumentCount - 1];
}

void Resident::keepUntil(Event end, DeviceCalls &call) {
  call(streamWaitEvent, follower, end, 0);
}

} // namespace dlc::runtime::cuda
