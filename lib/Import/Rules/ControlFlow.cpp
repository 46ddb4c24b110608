// Branches and loops whose course is known at compile time.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static Tensor importIf(Node &node) {
  return node.setOutputs(
      node.call(node.knownInteger(0) != 0 ? "then_branch" : "else_branch", {}));
}

/// A list with an entry for each of `count` tensors, 0 by default.
static Shape perTensor(Node &node, StringRef name, int64_t count) {
  Shape values = node.has(name) ? node.integers(name) : Shape(count, 0);
  checkCount(name, values.size(), count);
  return values;
}

/// Unrolled, since its length is an extent.
static Tensor importScan(Node &node) {
  if (node.opset() < 9)
    refuse("the Scan of opset 8 is not supported");
  int64_t scanned = node.count("num_scan_inputs");
  int64_t carried = node.inputCount() - scanned;
  int64_t collected = node.outputCount() - carried;
  if (carried < 0 || collected < 0)
    refuse("num_scan_inputs is {0}, which does not fit {1} inputs and {2} "
           "outputs",
           scanned, node.inputCount(), node.outputCount());
  Shape inputAxes = perTensor(node, "scan_input_axes", scanned);
  Shape inputReversed = perTensor(node, "scan_input_directions", scanned);
  Shape outputAxes = perTensor(node, "scan_output_axes", collected);
  Shape outputReversed = perTensor(node, "scan_output_directions", collected);

  SmallVector<Tensor> inputs;
  for (int index = 0; index < node.inputCount(); ++index)
    inputs.push_back(node.stored(index));
  SmallVector<Tensor> values(inputs.begin(), inputs.begin() + carried);
  SmallVector<SmallVector<Tensor>> slices(collected);
  int64_t length = inputs[carried].dim(inputAxes[0]);
  for (int64_t step = 0; step < length; ++step) {
    for (auto [input, axis, reversed] : llvm::zip_equal(
             llvm::drop_begin(inputs, carried), inputAxes, inputReversed)) {
      if (input.dim(axis) != length)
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
    values.push_back(concat(parts, axis));
  }
  return node.setOutputs(values);
}

Rules controlFlowRules() {
  return {{"If", importIf, {0}}, {"Scan", importScan}};
}

} // namespace dlc::importer
