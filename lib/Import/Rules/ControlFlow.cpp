// Branches and loops whose course is known at compile time.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static Tensor importIf(Node &node) {
  bool holds = node.knownInteger(0) != 0;
  node.ignore(holds ? "else_branch" : "then_branch");
  return node.setOutputs(node.call(holds ? "then_branch" : "else_branch", {}));
}

/// A list with an entry for each of `count` tensors, 0 by default.
static IntList perTensor(Node &node, StringRef name, int64_t count) {
  IntList values = node.has(name) ? node.integers(name) : IntList(count, 0);
  checkCount(name, values.size(), count);
  return values;
}

static Tensor stacked(ArrayRef<Tensor> parts, int64_t axis) {
  if (parts.empty())
    refuse("there is nothing to join");
  return concat(parts, axis);
}

/// Unrolled.
static SmallVector<Tensor> scan(Node &node, ArrayRef<Tensor> inputs,
                                StringRef directions) {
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

  SmallVector<Tensor> values(inputs.begin(), inputs.begin() + carried);
  SmallVector<SmallVector<Tensor>> slices(collected);
  int64_t length = fixedSize(inputs[carried].dim(inputAxes[0]),
                             "the length of an unrolled loop");
  if (length == 0)
    node.ignore("body");
  for (int64_t step = 0; step < length; ++step) {
    for (auto [input, axis, reversed] : llvm::zip_equal(
             llvm::drop_begin(inputs, carried), inputAxes, inputReversed)) {
      if (!node.graph().equate(input.dim(axis), length))
        refuse("the scanned inputs have lengths {0} and {1}", length,
               input.dim(axis));
      values.push_back(
          input.at(axis, reversed != 0 ? length - 1 - step : step));
    }
    values = node.call("body", values);
    checkCount("the body's list of outputs", values.size(), node.outputCount());
    for (int64_t index = 0; index < collected; ++index)
      slices[index].push_back(
          values[carried + index].unsqueeze(outputAxes[index]));
    values.truncate(carried);
  }
  for (auto [parts, axis, reversed] :
       llvm::zip_equal(slices, outputAxes, outputReversed)) {
    if (reversed != 0)
      std::ranges::reverse(parts);
    values.push_back(stacked(parts, axis));
  }
  return values;
}

/// In opset 8, the tensors follow the lengths, and each has a batch axis.
static Tensor importScan(Node &node) {
  bool batched = node.opset() < 9;
  SmallVector<Tensor> inputs;
  for (int index = batched ? 1 : 0; index < node.inputCount(); ++index)
    inputs.push_back(node.stored(index));
  if (!batched)
    return node.setOutputs(scan(node, inputs, "scan_input_directions"));

  int64_t batch =
      fixedSize(node.stored(1).dim(0), "the batch of an unrolled loop");
  SmallVector<SmallVector<Tensor>> samples(node.outputCount());
  for (int64_t sample = 0; sample < batch; ++sample) {
    auto own = llvm::map_to_vector(inputs, [&](Tensor x) {
      if (!node.graph().equate(x.dim(0), batch))
        refuse("the inputs have batches of {0} and {1}", batch, x.dim(0));
      return x.at(0, sample);
    });
    for (auto [parts, result] :
         llvm::zip_equal(samples, scan(node, own, "directions")))
      parts.push_back(result.unsqueeze(0));
  }
  return node.setOutputs(llvm::map_to_vector(
      samples, [](ArrayRef<Tensor> parts) { return stacked(parts, 0); }));
}

Rules controlFlowRules() {
  return {{"If", importIf, {0}}, {"Scan", importScan}};
}

} // namespace dlc::importer
