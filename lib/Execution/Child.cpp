// An executable that a child process serves.
#include "Channel.h"
#include "Session.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace dlc {
namespace {

/// A server, and the process that it belongs to.
struct Connection {
  pid_t parent = getpid(), child = 0;
  int socket = -1;
  std::mutex turn;

  Status spawn(std::vector<std::string> command,
               std::span<const int> inherited) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
      return {DLC_SYSTEM_ERROR,
              "cannot start " + command[0] + ": " + strerror(errno)};
    std::vector<char *> arguments;
    for (std::string &argument : command)
      arguments.push_back(argument.data());
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    for (int descriptor : inherited)
      posix_spawn_file_actions_adddup2(&actions, descriptor, descriptor);
    int error = posix_spawnp(&child, arguments[0], &actions, nullptr,
                             arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error) {
      close(ends[0]);
      child = 0;
      return {DLC_SYSTEM_ERROR,
              "cannot start " + command[0] + ": " + strerror(error)};
    }
    socket = ends[0];
    return {};
  }

  /// Says how the child ended. It holds nothing that needs a gentler end.
  std::string stop() {
    int status = 0;
    if (child && parent == getpid()) {
      kill(child, SIGKILL);
      while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        ;
    }
    if (child)
      close(socket);
    child = 0;
    return WIFSIGNALED(status)
               ? strsignal(WTERMSIG(status))
               : "exit status " + std::to_string(WEXITSTATUS(status));
  }
};

class Child : public Executable {
public:
  explicit Child(const RunSettings &settings) : settings(settings) {}

  ~Child() override {
    connection.load()->stop();
    delete connection;
    for (int descriptor : files)
      close(descriptor);
  }

  /// The first server gets the files' names, for its messages. Later ones get
  /// descriptors, since by then the files may have been removed or replaced.
  Status open(const ModelLocation &location) {
    std::vector<std::string> laterCommand = command = location.server;
    for (const std::string &path : {location.model, location.weights}) {
      command.push_back(path);
      laterCommand.emplace_back();
      if (path.empty())
        continue;
      int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
      if (descriptor < 0)
        return {DLC_BAD_FILE, "cannot read " + path + ": " + strerror(errno)};
      files.push_back(descriptor);
      laterCommand.back() = "/proc/self/fd/" + std::to_string(descriptor);
    }
    Status status = exchange({}, [](Channel &) { return Status{}; });
    command = laterCommand;
    return status;
  }

  Status atSizes(std::span<const int64_t> dims,
                 VariantDescription &sized) override {
    return exchange({}, [&](Channel &channel) {
      channel.send(Request{Request::AtSizes});
      channel.send(std::vector(dims.begin(), dims.end()));
      auto status = channel.receive<Status>();
      sized = channel.receive<VariantDescription>();
      return status;
    });
  }

  Status prepare(const VariantDescription &sized) override {
    return exchange({}, [&](Channel &channel) {
      channel.send(Request{Request::Prepare});
      channel.send(sized.dims);
      return channel.receive<Status>();
    });
  }

  Status run(const Call &call) override {
    return exchange(call.isInterrupted,
                    [&](Channel &channel) { return runOver(channel, call); });
  }

private:
  Status runOver(Channel &channel, const Call &call) {
    const VariantDescription &variant = *call.variant;
    channel.send(Request{call.observe ? Request::ObservedRun : Request::Run,
                         call.seed, call.step, call.firstSample});
    channel.send(variant.dims);
    channel.send(
        std::vector(call.observedBytes.begin(), call.observedBytes.end()));
    void *const *buffer = call.buffers;
    for (const TensorDescription &input : variant.inputs)
      channel.sendBytes(*buffer++, input.bytes());
    for (;;) {
      auto launch = channel.receive<int64_t>();
      if (channel.state() || launch == kEndOfLaunches)
        break;
      auto result = channel.receive<std::vector<char>>();
      if (!channel.state())
        call.observe(launch, result.data());
    }
    auto status = channel.receive<Status>();
    auto outcome = channel.receive<Outcome>();
    // An output may be an input's buffer.
    channel.ignoreInterrupts();
    for (size_t i = 0; !status.failed() && i < outcome.shapes.size(); ++i)
      channel.receiveBytes(*buffer++, outcome.bytes(variant, i));
    if (call.outcome)
      *call.outcome = std::move(outcome);
    return status;
  }

  /// After a fork the server belongs to another process, and the lock may be
  /// held by a thread that is gone. The old record is left alone for good,
  /// since another thread may be looking at it.
  Connection &ownConnection() {
    Connection *current = connection;
    if (current->parent == getpid())
      return *current;
    auto fresh = std::make_unique<Connection>();
    if (!connection.compare_exchange_strong(current, fresh.get()))
      return *current;
    current->stop();
    return *fresh.release();
  }

  /// Starts a server if there is none, as after an interrupt or a fork.
  Status exchange(const std::function<bool()> &isInterrupted,
                  const std::function<Status(Channel &)> &converse) {
    Connection &server = ownConnection();
    std::lock_guard lock(server.turn);
    bool isNew = !server.child;
    Status status = isNew ? server.spawn(command, files) : Status{};
    if (status.failed())
      return status;
    Channel channel(server.socket, isInterrupted);
    if (isNew)
      status = greet(channel);
    bool isRefused = status.failed();
    if (!isRefused)
      status = converse(channel);
    if (!isRefused && !channel.state())
      return status;
    std::string ending = server.stop();
    if (channel.state() == DLC_CANCELLED)
      return {DLC_CANCELLED, dlc_status_text(DLC_CANCELLED)};
    if (channel.state())
      return {DLC_SYSTEM_ERROR,
              command[0] + " ended while serving the model: " + ending};
    return status;
  }

  Status greet(Channel &channel) {
    channel.send(settings);
    auto status = channel.receive<Status>();
    if (status.failed())
      return status;
    auto served = channel.receive<ModelDescription>();
    if (description.variants.empty())
      description = std::move(served);
    return status;
  }

  RunSettings settings;
  std::vector<std::string> command;
  std::vector<int> files;
  std::atomic<Connection *> connection = new Connection;
};

} // namespace

Status openInChild(const RunSettings &settings, const ModelLocation &location,
                   std::unique_ptr<Executable> &executable) {
  auto child = std::make_unique<Child>(settings);
  Status status = child->open(location);
  if (!status.failed())
    executable = std::move(child);
  return status;
}

} // namespace dlc
