#include "Cuda/Runner.h"

#include "Cuda/Launches.h"
#include "Cuda/Places.h"
#include "Cuda/Resident.h"
#include "Model.h"
#include "dlc/Runtime/Tensors.h"

#include <cinttypes>
#include <utility>

bool dlc::runtime::readResult(void *copy, const void *result, uint64_t bytes) {
  Message ignored;
  cuda::Calls call(ignored);
  return call(cuda::memcpyAsync, cuda::addressOf(copy), cuda::addressOf(result),
              bytes, nullptr) &&
         call(cuda::streamSynchronize, nullptr);
}

namespace dlc::runtime::cuda {

/// A graph's memory grows with its nodes, and nothing can stop it half way.
constexpr uint64_t kMaxGraphSteps = 1 << 15;

Runner::~Runner() {
  Cleanup cleanUp(device);
  cleanUp(eventSynchronize, lastRun);
  cleanUp(memFree, arena);
  cleanUp(eventDestroy, lastRun);
  cleanUp(streamDestroy, ownStream);
}

dlc_status Runner::open(Message &error) {
  if (dlc_status status = device.open(deviceIndex, error); status || lastRun)
    return status;
  DeviceCalls call(device, error);
  if (!ownStream)
    call(streamCreate, &ownStream, kNonBlockingStream);
  call(eventCreate, &lastRun, kUntimedEvent);
  return call.finish();
}

void Runner::growArena(uint64_t bytes, DeviceCalls &call) {
  if (bytes <= arenaBytes || !call(eventSynchronize, lastRun))
    return;
  arenaBytes = 0;
  if (arena)
    call(memFree, std::exchange(arena, 0));
  if (call(memAlloc, &arena, bytes))
    arenaBytes = bytes;
}

dlc_status Runner::prepare(const dlc_model &model,
                           const dlc_sized_variant &sized, Message &error) {
  if (dlc_status status = open(error))
    return status;
  const dlc_model_info &info = *model.info;
  DeviceCalls call(device, error);
  if (!outputBytes.reserve(info.output_count) ||
      !tensorAddresses.reserve(info.input_count + info.output_count))
    call.fail(DLC_OUT_OF_MEMORY, "%s", dlc_status_text(DLC_OUT_OF_MEMORY));
  prepared = Resident::of(model, deviceIndex, ownStream, call);
  uint64_t needed = memoryNeed(info, sized, 1).device;
  growArena(sized.variant.program ? Places::leastArenaBytes(info, sized.variant)
                                  : needed - info.weights_header.bytes,
            call);
  if (call.status == DLC_OUT_OF_MEMORY)
    error.append("; the model needs %" PRIu64 " bytes on GPU %d", needed,
                 deviceIndex);
  return call.finish();
}

/// Goes through the program without the device first. Does nothing, and returns
/// false, if that shows a read, a refusal or too long a loop.
bool Runner::launchAsGraph(const Run &run, Places &places, Stream stream,
                           DeviceCalls &call) {
  const dlc_model_info &info = *run.model->info;
  uint64_t launches = 0, iterations = 0;
  if (drive(
          info, run.sizes->variant, outputBytes.data(), run.options.outcome,
          [&](uint64_t, const DeviceLaunch &) {
            ++launches;
            return DLC_OK;
          },
          [](const DeviceArgument &, int64_t &) { return DLC_CANCELLED; },
          [&](bool) {
            return launches + ++iterations > kMaxGraphSteps ? DLC_CANCELLED
                                                            : DLC_OK;
          }))
    return false;
  return launches == 0 ||
         prepared->launchAll(info, run.sizes->variant, places, stream, call);
}

void Runner::launchOneByOne(const Run &run, Places &places, Stream stream,
                            DeviceCalls &call) {
  const dlc_run_options &options = run.options;
  // Once an input has been overwritten, only the whole run leaves it whole.
  bool mustFinish = false;
  auto observe = [&](int64_t launch, Address result) {
    if (call.status == DLC_OK && options.observer &&
        options.observer(options.observer_self, launch,
                         reinterpret_cast<const void *>(result)))
      call.fail(DLC_CANCELLED, "%s", dlc_status_text(DLC_CANCELLED));
  };
  dlc_status status = drive(
      *run.model->info, run.sizes->variant, outputBytes.data(), options.outcome,
      [&](uint64_t number, const DeviceLaunch &launch) {
        Address result = prepared->launchOne(launch, places, stream, call);
        mustFinish |= places.updatesCaller(launch);
        if (options.observer && !options.observes_progress &&
            call(streamSynchronize, stream))
          observe(int64_t(number), result);
        return call.status;
      },
      [&](const DeviceArgument &place, int64_t &value) {
        call(memcpyAsync, addressOf(&value), places.ofResult(place),
             sizeof value, stream);
        call.always(streamSynchronize, stream);
        return call.status;
      },
      [&](bool hasLaunched) {
        if (options.observes_progress ? !mustFinish : !hasLaunched)
          observe(-1, 0);
        return call.status;
      });
  if (call.status == DLC_OK)
    call.status = run.explain(status, call.error);
}

void Runner::putOnStream(const Run &run, Stream stream, DeviceCalls &call) {
  const dlc_model_info &info = *run.model->info;
  const DeviceProgram &program = deviceProgram(run.sizes->variant);
  const dlc_tensor_info *tensors = run.sizes->variant.tensors;
  Places places(run, deviceIndex, isChecked, tensorAddresses.data(), stream,
                call);
  auto copy = [&](uint64_t tensor, uint64_t bytes) {
    Address to = places.ofTensor(tensor);
    Address from = addressOf(run.buffers[tensor]);
    if (tensor >= info.input_count)
      std::swap(to, from);
    if (bytes != 0 && to != from)
      call(memcpyAsync, to, from, bytes, stream);
  };

  growArena(places.arenaBytes(), call);
  call(streamWaitEvent, stream, lastRun, 0);
  places.settle(arena, prepared->weights);
  if (isChecked && !places.isIsolated)
    call(memsetWordsAsync, arena, ~0U, program.arenaBytes / 4, stream);
  for (uint64_t i = 0; i < info.input_count; ++i)
    copy(i, tensors[i].bytes);
  if (program.runArgumentsOffset >= 0) {
    // A fill takes its value at once, so nothing need outlive this call.
    Address next = arena + program.runArgumentsOffset;
    for (uint64_t value :
         {run.options.seed, run.options.step, run.options.first_sample})
      for (uint64_t word : {value, value >> 32})
        call(memsetWordsAsync, std::exchange(next, next + 4), uint32_t(word), 1,
             stream);
  }
  for (uint64_t i = 0; i < info.output_count; ++i)
    outputBytes[i] = tensors[info.input_count + i].bytes;
  if (call.status != DLC_OK)
    return;
  if ((run.options.observer && !run.options.observes_progress) ||
      places.isIsolated || !launchAsGraph(run, places, stream, call))
    launchOneByOne(run, places, stream, call);
  for (uint64_t i = 0; i < info.output_count; ++i)
    copy(info.input_count + i, outputBytes[i]);
  call(eventRecord, lastRun, stream);
}

dlc_status Runner::runAndWait(const Run &run, Message &error) {
  DeviceCalls call(device, error);
  putOnStream(run, ownStream, call);
  call.always(streamSynchronize, ownStream);
  return call.finish();
}

dlc_status Runner::enqueue(const Run &run, Stream stream, Event &end,
                           Message &error) {
  DeviceCalls call(device, error);
  Context owner = nullptr;
  if (call(streamGetCtx, stream, &owner) && owner != device.context)
    call.fail(DLC_BAD_ARGUMENT,
              "the stream does not belong to the primary context of GPU %d",
              deviceIndex);
  if (!call(eventCreate, &end, kUntimedEvent))
    return call.finish();
  putOnStream(run, stream, call);
  call(eventRecord, end, stream);
  prepared->keepUntil(end, call);
  if (call.finish() != DLC_OK) {
    Cleanup cleanUp(device);
    cleanUp.calls.always(streamSynchronize, stream);
  }
  return call.status;
}

} // namespace dlc::runtime::cuda
