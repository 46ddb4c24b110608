// A context's submitted runs form a chain of events. One thread works along the
// chain and ends with it, so an idle context has no thread and no lock to
// survive a fork with.
#include "Event.h"

#include "Context.h"
#include "Model.h"

#include <csignal>
#include <semaphore.h>
#include <unistd.h>
#include <utility>

using namespace dlc::runtime;

struct dlc_event {
  dlc_event() { sem_init(&ended, 0, 0); }
  ~dlc_event() {
    cuda::Cleanup cleanUp(device);
    cleanUp(cuda::eventDestroy, streamMark);
    sem_destroy(&ended);
  }

  /// Only the first outcome counts.
  void complete(dlc_status outcome, const Message &why) {
    if (isDecided.exchange(true))
      return;
    status = outcome;
    error = why;
    isDone = true;
    sem_post(&ended);
  }

  std::atomic<int> references = 1;
  std::atomic<bool> isDecided = false, isDone = false;
  sem_t ended;
  dlc_status status = DLC_OK;
  Message error;
  pid_t process = getpid();

  Run run;
  dlc_context *context = nullptr;
  /// The next in the chain, or this event itself once the thread has ended.
  std::atomic<dlc_event *> next = nullptr;

  /// For a run on the caller's stream.
  cuda::Device device;
  cuda::Event streamMark = nullptr;
};

namespace {

std::atomic<int> liveThreads = 0;

/// Exit handlers run last to first. One that is added after the CUDA driver has
/// started thus keeps the driver alive until no thread is inside it.
void awaitThreadsAtExit(bool usesDriver) {
  static std::atomic<bool> isArranged[2];
  if (isArranged[usesDriver].exchange(true))
    return;
  pthread_atfork(nullptr, nullptr, [] { liveThreads = 0; });
  atexit([] {
    while (liveThreads > 0)
      usleep(1000);
  });
}

void *workAlongChain(void *first) {
  for (auto *event = static_cast<dlc_event *>(first); event;) {
    Message error;
    dlc_status status = event->run.execute(*event->context, error);
    dlc_model_destroy(const_cast<dlc_model *>(event->run.model));
    // From here on the context may be gone.
    event->complete(status, error);
    dlc_event_destroy(std::exchange(event, event->next.exchange(event)));
  }
  --liveThreads;
  return nullptr;
}

bool startThread(dlc_event *first) {
  // The host's signals belong on the host's threads.
  sigset_t all, saved;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  ++liveThreads;
  pthread_t thread;
  bool isStarted = pthread_create(&thread, nullptr, workAlongChain, first) == 0;
  if (isStarted)
    pthread_detach(thread);
  else
    --liveThreads;
  pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  return isStarted;
}

dlc_status appendToChain(dlc_event &event, dlc_context &context) {
  const dlc_model &model = *event.run.model;
  if (model.info->device_code)
    if (dlc_status status =
            event.device.open(context.gpu.deviceIndex, context.error))
      return status;
  awaitThreadsAtExit(model.info->device_code);
  // The caller's, the context's and the thread's.
  event.references = 3;
  ++model.references;
  dlc_event *last = context.lastSubmitted, *none = nullptr;
  bool isChained = last && last->process == event.process &&
                   last->next.compare_exchange_strong(none, &event);
  if (!isChained && !startThread(&event)) {
    event.references = 1;
    --model.references;
    return context.error.fail(DLC_SYSTEM_ERROR, "cannot start a thread");
  }
  dlc_event_destroy(std::exchange(context.lastSubmitted, &event));
  return DLC_OK;
}

dlc_status appendToStream(dlc_event &event, dlc_context &context,
                          void *stream) {
  const Run &run = event.run;
  Message &error = context.error;
  if (!run.model->info->device_code)
    return error.fail(DLC_BAD_ARGUMENT,
                      "a stream is for a GPU, but the model is for %s",
                      run.model->info->target);
  if (dlc_status status = event.device.open(context.gpu.deviceIndex, error))
    return status;
  cuda::DeviceCalls call(event.device, error);
  if (int isCapturing = 0;
      call(cuda::streamIsCapturing, static_cast<cuda::Stream>(stream),
           &isCapturing) &&
      isCapturing)
    call.fail(DLC_BAD_ARGUMENT, "%s",
              "the stream is being captured, but a run "
              "cannot be part of another graph: "
              "it takes turns with the context's other runs, "
              "and replays a graph of its own");
  if (dlc_status status = call.finish())
    return status;
  finishSubmitted(context);
  if (dlc_status status = prepare(*run.model, *run.sizes, context, error))
    return status;
  return context.gpu.enqueue(run, static_cast<cuda::Stream>(stream),
                             event.streamMark, error);
}

template <typename Start>
dlc_status submit(const dlc_model *model, dlc_context *context,
                  const dlc_buffer *inputs, const dlc_buffer *outputs,
                  dlc_event **result, Start start) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  if (!result)
    return context->error.fail(DLC_BAD_ARGUMENT, "an argument is null");
  *result = nullptr;
  auto *event = create<dlc_event>();
  if (!event)
    return context->error.fail(DLC_OUT_OF_MEMORY, "not enough memory");
  event->context = context;
  dlc_status status = event->run.bind(model, *context, inputs, outputs);
  if (status == DLC_OK)
    status = start(*event, *context);
  if (status == DLC_OK)
    *result = event;
  else
    dlc_event_destroy(event);
  return status;
}

/// Completes `event` if no thread will. `ask` queries the driver or waits.
void update(dlc_event &event, cuda::Function<cuda::Event> &ask) {
  if (event.isDone)
    return;
  Message error;
  if (event.process != getpid()) {
    // The fork may have caught the parent's thread half way through this.
    event.isDecided = false;
    event.complete(
        error.fail(DLC_CANCELLED, "the run stayed in the parent of a fork"),
        error);
  } else if (event.streamMark) {
    cuda::DeviceCalls call(event.device, error);
    bool hasEnded = call.always(ask, event.streamMark);
    if (call.finish() != DLC_OK || hasEnded)
      event.complete(call.status, error);
  }
}

} // namespace

void dlc::runtime::finishSubmitted(dlc_context &context) {
  if (dlc_event *last = std::exchange(context.lastSubmitted, nullptr)) {
    dlc_event_wait(last);
    dlc_event_destroy(last);
  }
}

dlc_status dlc_model_submit(const dlc_model *model, dlc_context *context,
                            const dlc_buffer *inputs, const dlc_buffer *outputs,
                            dlc_event **event) {
  return submit(model, context, inputs, outputs, event, appendToChain);
}

dlc_status dlc_model_enqueue(const dlc_model *model, dlc_context *context,
                             const dlc_buffer *inputs,
                             const dlc_buffer *outputs, void *stream,
                             dlc_event **event) {
  return submit(model, context, inputs, outputs, event,
                [&](dlc_event &created, dlc_context &owner) {
                  return appendToStream(created, owner, stream);
                });
}

int dlc_event_is_done(dlc_event *event) {
  if (!event)
    return 1;
  update(*event, cuda::eventQuery);
  return event->isDone;
}

dlc_status dlc_event_wait(dlc_event *event) {
  if (!event)
    return DLC_BAD_ARGUMENT;
  update(*event, cuda::eventSynchronize);
  // Each waiter wakes the next. A signal only repeats the wait.
  while (!event->isDone)
    if (sem_wait(&event->ended) == 0)
      sem_post(&event->ended);
  return event->status;
}

const char *dlc_event_error(const dlc_event *event) {
  if (!event)
    return "the event is null";
  return event->isDone ? event->error.text() : "";
}

void dlc_event_destroy(dlc_event *event) {
  if (event && --event->references == 0)
    destroy(event);
}
