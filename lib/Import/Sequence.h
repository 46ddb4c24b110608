// ONNX's sequences of tensors, which no run ever sees.
#ifndef DLC_IMPORT_SEQUENCE_H
#define DLC_IMPORT_SEQUENCE_H

#include "Graph.h"

namespace dlc::importer {

/// Its elements are those along the first axis of `rows`, and then `parts`.
struct Sequence {
  /// Null, or elements of one shape whose number only a run need know.
  Tensor rows;
  llvm::SmallVector<Tensor> parts;
  /// If set, `rows` is instead the elements joined along this axis, which is
  /// all that the sequence's users want of it.
  std::optional<int64_t> joinedAlong;

  bool isEmpty() const { return !rows && parts.empty(); }
  Extent length() const;
  /// All the elements along a new first axis. There is at least one.
  Tensor stacked() const;
  Tensor joined(int64_t axis) const;
};

/// What a name in an ONNX graph stands for.
using Item = std::variant<Tensor, Sequence>;

inline Tensor tensorIn(const Item &item) {
  if (!std::holds_alternative<Tensor>(item))
    refuse("it gives a sequence where only a tensor is supported");
  return std::get<Tensor>(item);
}

} // namespace dlc::importer

#endif // DLC_IMPORT_SEQUENCE_H
