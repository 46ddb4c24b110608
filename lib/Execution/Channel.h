// The messages between an executable and the child process that serves it.
// Both ends come from one build, and both are little-endian.
//
//   parent                      child
//   RunSettings             ->
//                           <-  Status, and ModelDescription if it is good
//   Request (sizes), dims   ->
//                           <-  Status, VariantDescription
//   Request (prepare), dims ->
//                           <-  Status
//   Request (run), dims,
//   observed bytes, inputs  ->
//                           <-  for each observed launch, its number and bytes
//                           <-  kEndOfLaunches, Status, Outcome, and if
//                               that is good each output in its real shape
#ifndef DLC_EXECUTION_CHANNEL_H
#define DLC_EXECUTION_CHANNEL_H

#include "dlc/Execution/Executable.h"

namespace dlc {

struct Request {
  enum Kind : uint64_t { AtSizes, Prepare, Run, ObservedRun };
  Kind kind = Prepare;
  uint64_t seed = 0, step = 0, firstSample = 0;
};

constexpr int64_t kEndOfLaunches = -1;

/// One end of a socket. After a failure it transfers nothing more, so that the
/// caller can check once for a whole exchange.
class Channel {
public:
  explicit Channel(int socket, std::function<bool()> isInterrupted = {})
      : socket(socket), isInterrupted(std::move(isInterrupted)) {}

  /// DLC_OK, DLC_CANCELLED, or DLC_SYSTEM_ERROR if the other end is gone.
  dlc_status state() const { return failure; }

  /// For what must not arrive by halves.
  void ignoreInterrupts() { isInterrupted = {}; }

  void sendBytes(const void *data, size_t bytes) {
    transferBytes(Send, const_cast<void *>(data), bytes);
  }
  void receiveBytes(void *data, size_t bytes) {
    transferBytes(Receive, data, bytes);
  }
  template <typename T> void send(const T &value) {
    transfer(Send, const_cast<T &>(value));
  }
  template <typename T> T receive() {
    T value{};
    transfer(Receive, value);
    return value;
  }

private:
  enum Direction : bool { Send, Receive };

  void transferBytes(Direction direction, void *data, size_t bytes);

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void transfer(Direction direction, T &value) {
    transferBytes(direction, &value, sizeof value);
  }

  /// A string or a vector.
  template <typename T, typename Element = typename T::value_type>
  void transfer(Direction direction, T &sequence) {
    uint64_t size = sequence.size();
    transfer(direction, size);
    if (direction == Receive)
      sequence.resize(failure ? 0 : size);
    if constexpr (std::is_trivially_copyable_v<Element>)
      transferBytes(direction, sequence.data(),
                    sequence.size() * sizeof(Element));
    else
      for (Element &element : sequence)
        transfer(direction, element);
  }

  template <typename... Fields>
  void transferAll(Direction direction, Fields &...fields) {
    (transfer(direction, fields), ...);
  }
  void transfer(Direction direction, Status &status) {
    transferAll(direction, status.code, status.message);
  }
  void transfer(Direction direction, TensorDescription &tensor) {
    transferAll(direction, tensor.name, tensor.type, tensor.shape);
  }
  void transfer(Direction direction, VariantDescription &variant) {
    transferAll(direction, variant.dims, variant.inputs, variant.outputs,
                variant.memory, variant.number, variant.ranges);
  }
  void transfer(Direction direction, ModelDescription &model) {
    transferAll(direction, model.target, model.manifest, model.threads,
                model.dimNames, model.variants, model.boundCount,
                model.measures, model.stateCount);
  }
  void transfer(Direction direction, Outcome &outcome) {
    transferAll(direction, outcome.shapes, outcome.bound, outcome.needed);
  }

  int socket;
  std::function<bool()> isInterrupted;
  dlc_status failure = DLC_OK;
};

} // namespace dlc

#endif // DLC_EXECUTION_CHANNEL_H
