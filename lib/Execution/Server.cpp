// The child's side of a served executable.
#include "Channel.h"

#include <csignal>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>
#include <unordered_map>

namespace dlc {

static void serveRun(Channel &channel, Executable &executable,
                     const Request &request,
                     const VariantDescription &variant) {
  auto observedBytes = channel.receive<std::vector<std::vector<uint64_t>>>();
  std::vector<std::vector<char>> tensors;
  std::vector<void *> buffers;
  for (const auto *group : {&variant.inputs, &variant.outputs})
    for (const TensorDescription &tensor : *group)
      buffers.push_back(tensors.emplace_back(tensor.bytes()).data());
  std::span all(tensors);
  for (auto &input : all.first(variant.inputs.size()))
    channel.receiveBytes(input.data(), input.size());
  if (channel.state())
    return;

  Call call{&variant, buffers.data(), request.seed, request.step,
            request.firstSample};
  call.observedBytes = observedBytes;
  Outcome outcome;
  call.outcome = &outcome;
  std::unordered_map<int64_t, size_t> timesRun;
  if (request.kind == Request::ObservedRun)
    call.observe = [&](int64_t launch, const void *result) {
      uint64_t bytes = call.bytesToObserve(launch, timesRun[launch]++);
      channel.send(launch);
      channel.send(bytes);
      channel.sendBytes(result, bytes);
    };
  Status status = executable.run(call);
  channel.send(kEndOfLaunches);
  channel.send(status);
  channel.send(outcome);
  for (size_t i = 0; !status.failed() && i < variant.outputs.size(); ++i)
    channel.sendBytes(buffers[variant.inputs.size() + i],
                      outcome.bytes(variant, i));
}

/// An endless loop must not outlive a parent that was killed.
static void *exitWithParent(void *) {
  pollfd parent{STDIN_FILENO, POLLRDHUP};
  while (poll(&parent, 1, -1) <= 0)
    ;
  _exit(0);
}

int serveExecutable(
    const std::function<Status(const RunSettings &,
                               std::unique_ptr<Executable> &)> &open) {
  // Ctrl-C reaches the whole process group. An idle server must outlive it,
  // since an interactive parent does; a busy one ends with it.
  signal(SIGINT, SIG_IGN);
  Channel channel(STDIN_FILENO);
  auto settings = channel.receive<RunSettings>();
  if (channel.state())
    return 1;
  std::unique_ptr<Executable> executable;
  Status status = open(settings, executable);
  channel.send(status);
  if (status.failed())
    return 1;
  channel.send(executable->describe());
  if (pthread_t watcher;
      pthread_create(&watcher, nullptr, exitWithParent, nullptr) == 0)
    pthread_detach(watcher);
  for (;;) {
    auto request = channel.receive<Request>();
    auto dims = channel.receive<std::vector<int64_t>>();
    if (channel.state())
      return 0;
    signal(SIGINT, SIG_DFL);
    VariantDescription sized;
    status = executable->atSizes(dims, sized);
    if (request.kind == Request::AtSizes) {
      channel.send(status);
      channel.send(sized);
    } else if (status.failed()) {
      // The parent runs only sizes that have been taken before.
      return 1;
    } else if (request.kind == Request::Prepare) {
      channel.send(executable->prepare(sized));
    } else {
      serveRun(channel, *executable, request, sized);
    }
    signal(SIGINT, SIG_IGN);
  }
}

} // namespace dlc
