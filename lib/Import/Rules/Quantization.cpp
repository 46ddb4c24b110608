// Between floats and the levels that stand for them.
#include "Rules/Quantization.h"
#include "dlc/Transforms/Evaluate.h"

using namespace mlir;

namespace dlc::importer {

Tensor parameterOf(Tensor x, Tensor given, int64_t axis) {
  if (given.size() == 1)
    return given.reshape({});
  if (given.rank() != 1 || !graphOf(x).equate(given.dim(0), x.dim(axis)))
    refuse(
        "a scale or zero point of shape {0} does not fit axis {1} of shape {2}",
        listText(given.shape()), axis, listText(x.shape()));
  return cropped(given, x.dim(axis)).along(axis, x.rank());
}

Tensor scalarInput(Node &node, int index) {
  Tensor given = widened(node.stored(index));
  if (given.size() != 1)
    refuse("input {0} has shape {1} but must be one number", index,
           listText(given.shape()));
  return given.reshape({});
}

Tensor zeroPoint(Node &node, int index, Tensor like) {
  if (!node.hasInput(index))
    return like.scalar(0);
  Tensor zero = node.stored(index);
  if (zero.element() != like.element())
    refuse("levels of type {0} have a zero point of type {1}", like.element(),
           zero.element());
  return zero;
}

Tensor byteInput(Node &node, int index) {
  Tensor x = node.stored(index);
  if (!x.element().isInteger(8))
    refuse("input {0} holds {1} but must hold 8-bit integers", index,
           x.element());
  return x;
}

Tensor dequantizedInput(Node &node, int index) {
  Tensor x = node.stored(index);
  return dequantize(x, scalarInput(node, index + 1),
                    zeroPoint(node, index + 2, x).reshape({}));
}

Tensor quantizedOutput(Node &node, Tensor y, int scale, Tensor like) {
  return quantize(y, scalarInput(node, scale),
                  node.hasInput(scale + 1) ? scalarInput(node, scale + 1)
                                           : like.scalar(0));
}

/// `function` of `x` and of a scale and a zero point that broadcast to it.
static Tensor
withParameters(Node &node, Tensor x, Tensor scale, Tensor zero,
               function_ref<Tensor(Tensor, Tensor, Tensor)> function) {
  int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  // Most zero points are all the same, and then take no room.
  auto apply = [&](Tensor values, Tensor scales, Tensor zeros) {
    std::optional<double> same = knownUniform(zeros);
    return function(values, scales, same ? zeros.scalar(*same) : zeros);
  };
  if (block == 0 || scale.size() == 1)
    return apply(x, parameterOf(x, scale, axis), parameterOf(x, zero, axis));
  block = node.count("block_size");
  axis = x.axis(axis);
  Shape shape = x.shape();
  Extent length = shape[axis], blocks = ceilDiv(length, block);
  shape[axis] = blocks;
  auto ofBlocks = [&](Tensor given) {
    return given.size() == 1 ? given.reshape({})
                             : fitted(given, shape).unsqueeze(axis + 1);
  };
  Tensor whole = x.pad(axis, 0, blocks * block - length, 0)
                     .regroup(axis, 1, {blocks, block});
  return apply(whole, ofBlocks(scale), ofBlocks(zero))
      .regroup(axis, 2, blocks * block)
      .slice(axis, 0, length);
}

static void refuseTraining(Graph &graph) {
  if (graph.isTrained())
    refuse("quantizing has no gradient, so such a model cannot be trained");
}

static Tensor importQuantizeLinear(Node &node) {
  Graph &graph = node.graph();
  refuseTraining(graph);
  Type f32 = graph.getF32Type();
  Type type = node.hasInput(2) ? node.stored(2).element()
                               : graph.getIntegerType(8, /*isSigned=*/false);
  if (node.integer("output_dtype", 0) != 0)
    type = node.type("output_dtype");
  Tensor zero = zeroPoint(node, 2, graph.scalar(0, type));
  Tensor x = widened(node.stored(0)), scale = node.stored(1).to(f32);
  if (x.element().isF64() || (node.integer("precision", 0) != 0 &&
                              computedAs(node.type("precision")) != f32))
    refuse("it divides in f32, and in no wider type");
  bool saturates = node.flag("saturate", true);
  return withParameters(node, x.to(f32), scale, zero,
                        [&](Tensor values, Tensor step, Tensor offset) {
                          if (!offset.isFloat())
                            return quantize(values, step, offset);
                          // Unlike +0, this leaves the sign of a zero as it is.
                          Tensor y = values / step - (0 - offset.to(f32));
                          return saturates ? saturated(y, type) : y.to(type);
                        });
}

static Tensor importDequantizeLinear(Node &node) {
  Tensor x = node.stored(0), scale = node.stored(1);
  Type f32 = node.graph().getF32Type();
  Type type = node.integer("output_dtype", 0) != 0 ? node.type("output_dtype")
              : elementBytes(scale.element()) > 1  ? scale.element()
                                                   : f32;
  if (computedAs(type) != f32)
    refuse("it gives f32, f16 or bf16, not {0}", type);
  scale = computedAs(scale.element()) == f32 ? widened(scale) : scale.to(f32);
  return narrowed(
      withParameters(node, x, scale, zeroPoint(node, 2, x),
                     [&](Tensor levels, Tensor step, Tensor offset) {
                       return levels.isFloat()
                                  ? (levels.to(f32) - offset.to(f32)) * step
                                  : dequantize(levels, step, offset);
                     }),
      type);
}

Quantized quantizeDynamically(Tensor x, int64_t keptAxes) {
  Graph &graph = graphOf(x);
  refuseTraining(graph);
  auto extreme = [&](Reduction kind) {
    // Rows first, which gives vectors and threads many results to share.
    Tensor rows = x.rank() > keptAxes + 1 ? x.reduce(kind, -1) : x;
    return rows.reduce(kind, axesBetween(keptAxes, x.rank()), keptAxes > 0);
  };
  Tensor lowest = min(extreme(Reduction::Min), 0),
         highest = max(extreme(Reduction::Max), 0);
  Tensor scale = where(equal(lowest, highest), 1, (highest - lowest) / 255);
  Tensor zero =
      quantize(-lowest, scale,
               graph.scalar(0, graph.getIntegerType(8, /*isSigned=*/false)));
  return {{quantize(x, scale, zero), zero}, scale};
}

/// A product sums over a row, and a convolution over all of a sample.
static int64_t axesWithOwnRanges(Node &node, Tensor x) {
  if (!node.graph().bindings.quantizesByRow)
    return 0;
  int64_t kept = std::max<int64_t>(x.rank() - 1, 0);
  for (auto [op, input] : node.readersOf(0)) {
    if (op == "ConvInteger" && input == 0)
      kept = 1;
    else if (input != 0 ||
             !llvm::is_contained({"MatMulInteger", "MatMulIntegerToFloat",
                                  "QAttention", "Cast", "Identity"},
                                 op))
      refuse("its range cannot be taken by row, since it is input {0} of a {1}",
             input, op);
  }
  return kept;
}

static Tensor importDynamicQuantizeLinear(Node &node) {
  Tensor x = widened(node.stored(0));
  Quantized y = quantizeDynamically(x, axesWithOwnRanges(node, x));
  node.setOutput(1, y.scale);
  node.setOutput(2, y.zero);
  return y.values;
}

Rules quantizationRules() {
  return {
      {"DequantizeLinear", importDequantizeLinear},
      {"DynamicQuantizeLinear", importDynamicQuantizeLinear},
      {"QuantizeLinear", importQuantizeLinear},
      {"com.microsoft.DequantizeLinear", importDequantizeLinear},
      {"com.microsoft.QuantizeLinear", importQuantizeLinear},
  };
}

} // namespace dlc::importer
