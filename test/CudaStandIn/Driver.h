// The state of the stand-in driver. Work is done as late as CUDA allows: only
// when somebody waits for it, as a copy to pageable host memory does. So a
// result that nobody waited for is not there.
#ifndef DLC_STANDIN_DRIVER_H
#define DLC_STANDIN_DRIVER_H

#include "Grid.h"

#include <cstdio>
#include <deque>
#include <functional>
#include <memory>

namespace standin {

struct Stream;

/// It is its own primary context.
struct Device {
  int number = 0, capability = 0, retained = 0;
  DeviceMemory memory;
  /// Once a kernel has failed, so does everything in the process.
  int fault = 0;
  /// The stream that is being captured, and whether a call has spoilt that.
  const Stream *captured = nullptr;
  bool isCaptureSpoilt = false;
  /// The default stream first. A destroyed stream still finishes its work.
  std::vector<std::shared_ptr<Stream>> streams;
};

/// What a handle points to.
struct Object : std::enable_shared_from_this<Object> {
  virtual ~Object() = default;
  Device *device = nullptr;
};

struct Stream : Object {
  /// Works until `count` tasks are done since the stream began.
  void advanceTo(size_t count) {
    while (done < count) {
      std::function<void()> task = std::move(pending.front());
      pending.pop_front();
      ++done;
      try {
        if (device->fault == 0)
          task();
      } catch (const Failure &failure) {
        fprintf(stderr, "CUDA stand-in: %s\n", failure.reason.c_str());
        device->fault = failure.code;
      }
    }
  }
  size_t end() const { return done + pending.size(); }

  std::deque<std::function<void()>> pending;
  size_t done = 0;
};

struct Event : Object {
  /// Null until it is recorded.
  std::shared_ptr<Stream> stream;
  size_t position = 0;
};

struct Module : Object {
  Program program;
  std::vector<std::shared_ptr<Object>> functions;
};

struct Function : Object {
  const Kernel *kernel = nullptr;
};

/// Also serves as an instantiated graph.
struct Graph : Object {
  struct Node {
    std::function<void()> run;
    std::vector<const Node *> dependencies;
  };
  std::vector<std::shared_ptr<Node>> nodes;
};

} // namespace standin

#endif // DLC_STANDIN_DRIVER_H
