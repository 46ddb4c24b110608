// One way to call a model, whether this process or a child runs it. The tools
// and the Python package share it. It uses no LLVM and is not installed.
#ifndef DLC_EXECUTION_EXECUTABLE_H
#define DLC_EXECUTION_EXECUTABLE_H

#include "dlc/Runtime/Tensors.h"

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct dlc_event;

namespace dlc {

struct [[nodiscard]] Status {
  dlc_status code = DLC_OK;
  std::string message;

  bool failed() const { return code != DLC_OK; }
};

struct TensorDescription {
  std::string name;
  /// A dlc_element_type.
  uint64_t type = 0;
  std::vector<int64_t> shape;

  uint64_t bytes() const {
    uint64_t product = runtime::elementType(type).bytes;
    for (int64_t extent : shape)
      product *= extent;
    return product;
  }
};

/// The model at one set of sizes, or over ranges.
struct VariantDescription {
  std::vector<int64_t> dims;
  /// An output whose shape depends on data has its capacity here.
  std::vector<TensorDescription> inputs, outputs;
  runtime::MemoryNeed memory;
  /// Its position in the manifest.
  uint64_t number = 0;
  /// Empty, or one for each dimension. Then the sizes, extents and bytes above
  /// are only bounds, and a run needs what `atSizes` gives.
  std::vector<dlc_range> ranges;
};

struct ModelDescription {
  std::string target, manifest;
  int threads = 1;
  std::vector<std::string> dimNames;
  std::vector<VariantDescription> variants;
  /// As in dlc_flow_model_info.
  uint64_t boundCount = 0;
  bool measures = false;
  /// How many of the last inputs, and as many outputs, are state.
  uint64_t stateCount = 0;

  size_t firstBound() const { return dimNames.size() - boundCount; }
};

/// As dlc_outcome.
struct Outcome {
  std::vector<std::vector<int64_t>> shapes;
  int64_t bound = -1, needed = 0;

  /// Of output number `i`, after a run that succeeded.
  uint64_t bytes(const VariantDescription &sized, size_t i) const {
    return TensorDescription{{}, sized.outputs[i].type, shapes[i]}.bytes();
  }
};

/// As in dlc_context_options.
struct RunSettings {
  int threads = 0;
  int checked = 0;
  uint64_t memoryLimit = 0;
  int device = 0;
};

struct Call {
  /// One without ranges.
  const VariantDescription *variant = nullptr;
  /// The inputs, then the outputs, each of its described size.
  void *const *buffers = nullptr;
  uint64_t seed = 0, step = 0, firstSample = 0;

  /// Called after each launch of the manifest, on the calling thread. When it
  /// has run `n` times before, `observedBytes[launch][n]` bytes at `result` can
  /// be read, or none if the list is shorter.
  std::function<void(int64_t launch, const void *result)> observe;
  std::span<const std::vector<uint64_t>> observedBytes;
  /// Asked about ten times a second. True ends the run with DLC_CANCELLED.
  std::function<bool()> isInterrupted;
  /// May be null.
  Outcome *outcome = nullptr;
  /// If `observe` reads no result. The launches of a loop whose slices run side
  /// by side may then all be reported as its first.
  bool observesTimes = false;

  uint64_t bytesToObserve(size_t launch, size_t n) const {
    return launch < observedBytes.size() && n < observedBytes[launch].size()
               ? observedBytes[launch][n]
               : 0;
  }
};

/// Threads may share one, and it goes on working in the child of a fork.
class Executable {
public:
  virtual ~Executable() = default;

  const ModelDescription &describe() const { return description; }

  /// Takes a size for each of `dimNames`. Fails with DLC_UNSUPPORTED_SHAPE,
  /// naming the dimension or the node, if the model cannot run at them.
  virtual Status atSizes(std::span<const int64_t> dims,
                         VariantDescription &sized) = 0;
  /// Refuses sizes that need too much memory. Call it before allocating the
  /// inputs and outputs.
  virtual Status prepare(const VariantDescription &sized) = 0;
  /// Returns when every output is written.
  virtual Status run(const Call &call) = 0;
  /// As dlc_model_enqueue. It calls nothing back.
  virtual Status enqueue(const Call &call, void *stream, dlc_event *&event) {
    return {DLC_BAD_ARGUMENT, "a stream is for a GPU, but the model is for " +
                                  description.target};
  }

protected:
  ModelDescription description;
};

/// Where a compiled model is, and who can run it.
struct ModelLocation {
  std::string model;
  /// Empty for the usual place.
  std::string weights;
  /// A command that serves the two files, which become its last arguments.
  /// Empty if this process can run them.
  std::vector<std::string> server;
};

class Session;

/// The threads and workspaces that a group of executables shares, such as the
/// shapes of one model.
std::shared_ptr<Session> createSession(const RunSettings &settings);

/// Bytes on a session's GPU, which live as long as any part of them.
struct DeviceSpan {
  /// They start as zeros.
  static Status allocate(const std::shared_ptr<Session> &session,
                         uint64_t bytes, DeviceSpan &span);
  DeviceSpan part(uint64_t offset, uint64_t length) const {
    return {session, {start, start.get() + offset}, length};
  }
  /// The other memory is the host's or the device's, is as long, and does not
  /// overlap this.
  Status copyFrom(const void *source) const;
  Status copyTo(void *target) const;

  std::shared_ptr<Session> session;
  std::shared_ptr<char> start;
  uint64_t bytes = 0;
};

Status openExecutable(const std::shared_ptr<Session> &session,
                      const ModelLocation &location,
                      std::unique_ptr<Executable> &executable);

/// The body of a server: answers its parent on standard input until that
/// closes, and returns the exit status.
int serveExecutable(
    const std::function<Status(const RunSettings &,
                               std::unique_ptr<Executable> &)> &open);

} // namespace dlc

#endif // DLC_EXECUTION_EXECUTABLE_H
