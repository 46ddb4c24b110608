#include "Cuda/Resident.h"

#include "Cuda/Launches.h"
#include "Cuda/Weights.h"
#include "Model.h"

#include <algorithm>

namespace dlc::runtime::cuda {

/// The addresses of one launch, in the form that the driver takes.
class Resident::Arguments {
public:
  Arguments(const DeviceLaunch &launch, const Resident &resident,
            Address arena) {
    for (uint64_t i = 0; i < launch.argumentCount; ++i) {
      values[i] = resident.locate(launch.arguments[i], arena);
      pointers[i] = &values[i];
    }
  }

  Address values[kMaxDeviceArguments];
  void *pointers[kMaxDeviceArguments];
};

Resident::~Resident() {
  destroy(next);
  Cleanup cleanUp(device);
  if (module)
    cleanUp.calls.always(ctxSynchronize);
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
                               const dlc_variant_info &variant, Address arena,
                               DeviceCalls &call) {
  Graph graph = nullptr;
  if (!call(graphCreate, &graph, 0))
    return nullptr;
  Node last = nullptr;
  forEachLaunch(info, variant, [&](uint64_t, const DeviceLaunch &launch) {
    Arguments arguments(launch, *this, arena);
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

void Resident::launchAll(const dlc_model_info &info,
                         const dlc_variant_info &variant, Address arena,
                         Stream stream, DeviceCalls &call) {
  Lock lock(replaysMutex);
  Replay *replay = std::ranges::find_if(replays, [&](const Replay &known) {
    return known.graph && known.arena == arena &&
           std::equal(variant.dims, variant.dims + dimCount, known.dims.data());
  });
  if (replay == std::end(replays)) {
    // The oldest makes room. The driver keeps it until its runs have ended.
    replay = &replays[graphsBuilt % kReplays];
    if (!replay->dims.reserve(dimCount))
      call.fail(DLC_OUT_OF_MEMORY, "%s", dlc_status_text(DLC_OUT_OF_MEMORY));
    GraphExec graph = buildGraph(info, variant, arena, call);
    if (!graph)
      return;
    ++graphsBuilt;
    if (replay->graph)
      call.always(graphExecDestroy, replay->graph);
    std::copy_n(variant.dims, dimCount, replay->dims.data());
    replay->arena = arena;
    replay->graph = graph;
  }
  call(graphLaunch, replay->graph, stream);
}

Address Resident::launchOne(const DeviceLaunch &launch, Address arena,
                            Stream stream, DeviceCalls &call) {
  Arguments arguments(launch, *this, arena);
  call(launchKernel, kernels[launch.kernel], launch.blocks, 1, 1,
       launch.threads, 1, 1, 0, stream, arguments.pointers, nullptr);
  return arguments.values[launch.argumentCount - 1];
}

} // namespace dlc::runtime::cuda
