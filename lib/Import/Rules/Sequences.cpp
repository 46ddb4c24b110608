// Sequences, as lists at compile time or as the rows of one tensor.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

Extent Sequence::length() const {
  return (rows ? rows.dim(0) : 0) + std::ssize(parts);
}

Tensor Sequence::stacked() const {
  if (isEmpty())
    refuse("there is nothing to join");
  SmallVector<Tensor> all;
  if (rows)
    all.push_back(rows);
  for (Tensor part : parts)
    all.push_back(part.unsqueeze(0));
  return concat(all, 0);
}

Tensor Sequence::joined(int64_t axis) const {
  if (isEmpty())
    refuse("there is nothing to join");
  SmallVector<Tensor> all = parts;
  if (rows)
    all.insert(all.begin(), joinedAlong ? rows : joinRows(rows, axis));
  return graphOf(all[0]).withShortExtents(concat(all, axis));
}

static Tensor importSequenceEmpty(Node &node) {
  // The first element has it too.
  node.ignore("dtype");
  return node.setSequence({});
}

static Tensor importSequenceConstruct(Node &node) {
  Sequence sequence;
  for (int index = 0; index < node.inputCount(); ++index)
    sequence.parts.push_back(node.stored(index));
  return node.setSequence(sequence);
}

static Tensor importSequenceLength(Node &node) {
  return node.graph().integer(node.sequence(0).length());
}

/// As a list, which needs a fixed length.
static SmallVector<Tensor> listOf(const Sequence &sequence) {
  SmallVector<Tensor> list;
  int64_t count = fixedSize(sequence.rows ? sequence.rows.dim(0) : 0,
                            "the length of a sequence");
  checkComputedSize(count);
  for (int64_t row = 0; row < count; ++row)
    list.push_back(sequence.rows.at(0, row));
  llvm::append_range(list, sequence.parts);
  return list;
}

static int64_t checkedPosition(int64_t position, int64_t count, int64_t end) {
  if (position < -count || position >= end)
    refuse("there is no position {0} in a sequence of {1}", position, count);
  return position < 0 ? position + count : position;
}

static Tensor importSequenceInsert(Node &node) {
  Sequence sequence = node.sequence(0);
  if (!node.hasInput(2) ||
      node.graph().formulaOf(node.stored(2)) == sequence.length()) {
    sequence.parts.push_back(node.stored(1));
    return node.setSequence(sequence);
  }
  SmallVector<Tensor> list = listOf(sequence);
  int64_t count = std::ssize(list);
  list.insert(list.begin() +
                  checkedPosition(node.knownInteger(2), count, count + 1),
              node.stored(1));
  return node.setSequence({.parts = list});
}

static Tensor importSequenceErase(Node &node) {
  SmallVector<Tensor> list = listOf(node.sequence(0));
  int64_t count = std::ssize(list);
  list.erase(list.begin() +
             checkedPosition(node.hasInput(1) ? node.knownInteger(1) : -1,
                             count, count));
  return node.setSequence({.parts = list});
}

static Tensor importSequenceAt(Node &node) {
  Graph &graph = node.graph();
  Sequence sequence = node.sequence(0);
  Tensor position = node.stored(1).reshape({});
  int64_t listed = std::ssize(sequence.parts);
  if (graph.isKnown(position))
    if (int64_t at = node.knownInteger(1);
        !sequence.rows || (at < 0 && at >= -listed))
      return sequence.parts[checkedPosition(at, listed, listed)];
  Tensor rows = sequence.stacked();
  Extent count = rows.dim(0);
  Extent at = graph.measure(fromEnd(position, count), max(count - 1, 0));
  std::string outside =
      llvm::formatv("there is no such position in a sequence of {0}", count);
  graph.require(at, 0, outside);
  graph.require(count - 1, at, outside);
  return rows.at(0, at);
}

static Tensor importConcatFromSequence(Node &node) {
  Sequence sequence = node.sequence(0);
  if (!node.flag("new_axis"))
    return sequence.joined(node.integer("axis"));
  return firstAxisTo(sequence.stacked(), node.integer("axis"));
}

/// PyTorch writes `split`, `chunk` and `unbind` as this and `SequenceAt`.
static Tensor importSplitToSequence(Node &node) {
  Tensor x = node.stored(0);
  int64_t axis = x.axis(node.integer("axis", 0));
  // ONNX ignores this beside a size, but PyTorch's `unbind` and ONNX Runtime
  // heed it for the size 1.
  bool keepsAxis = node.flag("keepdims", true);
  if (node.hasInput(1) && node.stored(1).rank() > 0)
    return node.setSequence(
        {.parts = split(
             x, axis, node.graph().measureEach(node.stored(1), x.dim(axis)))});
  int64_t each = node.hasInput(1) ? node.knownInteger(1) : 1;
  if (each < 1)
    refuse("a part cannot have {0} elements", each);
  if (each == 1) {
    IntList order = axesBetween(0, x.rank());
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
    Tensor rows = x.transpose(order);
    return node.setSequence({keepsAxis ? rows.unsqueeze(axis + 1) : rows});
  }
  int64_t extent = fixedSize(x.dim(axis), "the length of a sequence");
  return node.setSequence(
      {.parts =
           splitEvenly(x, axis, each, llvm::divideCeilSigned(extent, each))});
}

Rules sequenceRules() {
  return {
      {"ConcatFromSequence", importConcatFromSequence},
      {"SequenceAt", importSequenceAt, {1}},
      {"SequenceConstruct", importSequenceConstruct},
      {"SequenceEmpty", importSequenceEmpty},
      {"SequenceErase", importSequenceErase, {1}},
      {"SequenceInsert", importSequenceInsert, {2}},
      {.op = "SequenceLength",
       .import = importSequenceLength,
       .typeOnlyInputs = {0}},
      {"SplitToSequence", importSplitToSequence, {1}},
  };
}

} // namespace dlc::importer
