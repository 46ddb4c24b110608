#include "Cuda/Runner.h"

#include "Cuda/Resident.h"
#include "Model.h"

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

Runner::~Runner() {
  Cleanup cleanUp(device);
  cleanUp(eventSynchronize, lastRun);
  cleanUp(memFree, arena);
  cleanUp(eventDestroy, lastRun);
  cleanUp(streamDestroy, ownStream);
}

dlc_status Runner::prepare(const dlc_model &model, uint64_t bytes,
                           Message &error) {
  if (dlc_status status = device.open(deviceIndex, error))
    return status;
  DeviceCalls call(device, error);
  if (!ownStream)
    call(streamCreate, &ownStream, kNonBlockingStream);
  if (!lastRun)
    call(eventCreate, &lastRun, kUntimedEvent);
  prepared = Resident::of(model, deviceIndex, ownStream, call);
  if (bytes > arenaBytes && call(eventSynchronize, lastRun)) {
    arenaBytes = 0;
    if (arena)
      call(memFree, std::exchange(arena, 0));
    if (call(memAlloc, &arena, bytes))
      arenaBytes = bytes;
  }
  if (call.status == DLC_OUT_OF_MEMORY)
    error.append("; the model needs %" PRIu64 " bytes on GPU %d",
                 bytes + model.info->weights_header.bytes, deviceIndex);
  return call.finish();
}

void Runner::launchObserved(const Run &run, Stream stream, DeviceCalls &call) {
  const DeviceProgram &program = deviceProgram(run.sizes->variant);
  for (uint64_t i = 0; i < program.launchCount; ++i) {
    if (program.launches[i].blocks == 0)
      continue;
    Address result =
        prepared->launchOne(program.launches[i], arena, stream, call);
    if (call(streamSynchronize, stream) &&
        run.options.observer(run.options.observer_self, int64_t(i),
                             reinterpret_cast<const void *>(result)))
      call.fail(DLC_CANCELLED, "%s", dlc_status_text(DLC_CANCELLED));
  }
}

void Runner::putOnStream(const Run &run, Stream stream, DeviceCalls &call) {
  const dlc_model_info &info = *run.model->info;
  const DeviceProgram &program = deviceProgram(run.sizes->variant);
  auto copy = [&](uint64_t tensor) {
    Address to = arena + program.tensorOffsets[tensor];
    Address from = addressOf(run.buffers[tensor]);
    if (tensor >= info.input_count)
      std::swap(to, from);
    if (uint64_t bytes = run.sizes->variant.tensors[tensor].bytes)
      call(memcpyAsync, to, from, bytes, stream);
  };

  call(streamWaitEvent, stream, lastRun, 0);
  if (poisonsArena)
    call(memsetWordsAsync, arena, ~0U, program.arenaBytes / 4, stream);
  for (uint64_t i = 0; i < info.input_count; ++i)
    copy(i);
  if (program.runArgumentsOffset >= 0) {
    // A fill takes its value at once, so nothing need outlive this call.
    Address next = arena + program.runArgumentsOffset;
    for (uint64_t value :
         {run.options.seed, run.options.step, run.options.first_sample})
      for (uint64_t word : {value, value >> 32})
        call(memsetWordsAsync, std::exchange(next, next + 4), uint32_t(word), 1,
             stream);
  }
  if (run.options.observer)
    launchObserved(run, stream, call);
  else
    prepared->launchAll(run.sizes->variant, arena, stream, call);
  for (uint64_t i = 0; i < info.output_count; ++i)
    copy(info.input_count + i);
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
  if (call.finish() != DLC_OK) {
    Cleanup cleanUp(device);
    cleanUp.calls.always(streamSynchronize, stream);
  }
  return call.status;
}

} // namespace dlc::runtime::cuda
