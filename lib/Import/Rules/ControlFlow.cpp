// If and Scan.
#include "Regions.h"
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static StringRef branchName(bool holds) {
  return holds ? "then_branch" : "else_branch";
}

/// Sequences pass as their stacked elements.
static SmallVector<Item> decideInRun(Node &node, Extent holds) {
  llvm::BitVector isSequence(node.outputCount());
  Tensors results = branch(node.graph(), holds, [&](bool which) {
    SmallVector<Item> items = node.call(branchName(which), {});
    checkCount("a branch's list of outputs", items.size(), node.outputCount());
    Tensors tensors;
    for (auto [number, item] : llvm::enumerate(items)) {
      const auto *sequence = std::get_if<Sequence>(&item);
      if (!which && isSequence[number] != (sequence != nullptr))
        refuse("one branch gives a tensor and the other a sequence");
      isSequence[number] = sequence != nullptr;
      tensors.push_back(!sequence             ? tensorIn(item)
                        : sequence->isEmpty() ? Tensor()
                                              : sequence->stacked());
    }
    return tensors;
  });
  SmallVector<Item> items;
  for (auto [number, x] : llvm::enumerate(results))
    items.push_back(isSequence[number] ? Item(Sequence{x}) : x);
  return items;
}

static Tensor importIf(Node &node) {
  Graph &graph = node.graph();
  Tensor condition = node.stored(0).to(graph.getI1Type());
  // A step with a branch in it cannot be split, but one for each size can.
  Extent holds = graph.isTrained() && graph.isSized(condition)
                     ? node.knownInteger(0)
                     : graph.measure(condition, 1);
  if (holds.isFixed()) {
    node.ignore(branchName(holds == 0));
    return node.setItems(node.call(branchName(holds != 0), {}));
  }
  try {
    return node.setItems(decideInRun(node, min(max(holds, 0), 1)));
  } catch (Refusal &refusal) {
    // At fixed sizes only one branch need make sense.
    mayLiftAtFixedSizes(refusal, holds);
    throw;
  }
}

/// A list with an entry for each of `count` tensors, 0 by default.
static IntList perTensor(Node &node, StringRef name, int64_t count) {
  IntList values = node.has(name) ? node.integers(name) : IntList(count, 0);
  checkCount(name, values.size(), count);
  return values;
}

static Tensors scan(Node &node, ArrayRef<Tensor> inputs, StringRef directions) {
  int64_t scanned = node.count("num_scan_inputs");
  int64_t carried = std::ssize(inputs) - scanned;
  int64_t collected = node.outputCount() - carried;
  if (carried < 0 || collected < 0)
    refuse("num_scan_inputs is {0}, which does not fit {1} inputs and {2} "
           "outputs",
           scanned, inputs.size(), node.outputCount());
  IntList inputAxes = perTensor(node, "scan_input_axes", scanned);
  IntList inputReversed = perTensor(node, directions, scanned);
  IntList outputAxes = perTensor(node, "scan_output_axes", collected);
  IntList outputReversed = perTensor(node, "scan_output_directions", collected);

  Extent length = inputs[carried].dim(inputAxes[0]);
  for (auto [input, axis] : llvm::zip(inputs.drop_front(carried), inputAxes))
    if (!node.graph().equate(input.dim(axis), length))
      refuse("the scanned inputs have lengths {0} and {1}", length,
             input.dim(axis));
  auto step = [&](Extent index, ArrayRef<Tensor> state) {
    SmallVector<Item> values(state.begin(), state.end());
    for (auto [input, axis, reversed] :
         llvm::zip_equal(inputs.drop_front(carried), inputAxes, inputReversed))
      values.push_back(
          stepAlong(input, axis, reversed != 0 ? length - 1 - index : index));
    values = node.call("body", values);
    checkCount("the body's list of outputs", values.size(), node.outputCount());
    Iteration next;
    for (const Item &value : values)
      if (std::ssize(next.carried) < carried)
        next.carried.push_back(tensorIn(value));
      else
        next.pieces.push_back({tensorIn(value)});
    return next;
  };
  Tensors results =
      repeat(node.graph(), {length}, inputs.take_front(carried), step);
  for (auto [rows, axis, reversed] : llvm::zip_equal(
           llvm::drop_begin(results, carried), outputAxes, outputReversed))
    rows = firstAxisTo(reversed != 0 ? backwards(rows) : rows, axis);
  return results;
}

/// In opset 8, the tensors follow the lengths, and each has a batch axis.
static Tensor importScan(Node &node) {
  bool batched = node.opset() < 9;
  Tensors inputs;
  for (int index = batched ? 1 : 0; index < node.inputCount(); ++index)
    inputs.push_back(node.stored(index));
  if (!batched)
    return node.setOutputs(scan(node, inputs, "scan_input_directions"));

  Extent batch = node.stored(1).dim(0);
  for (Tensor x : inputs)
    if (!node.graph().equate(x.dim(0), batch))
      refuse("the inputs have batches of {0} and {1}", batch, x.dim(0));
  return node.setOutputs(
      repeat(node.graph(), {batch}, {}, [&](Extent sample, auto) {
        auto own = llvm::map_to_vector(
            inputs, [&](Tensor x) { return stepAlong(x, 0, sample); });
        Iteration next;
        for (Tensor result : scan(node, own, "directions"))
          next.pieces.push_back({result});
        return next;
      }));
}

Rules controlFlowRules() {
  return {{"If", importIf, {0}}, {"Scan", importScan}};
}

} // namespace dlc::importer
