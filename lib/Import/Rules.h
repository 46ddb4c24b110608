// The table of supported ONNX ops. Each file in Rules/ gives one family.
#ifndef DLC_LIB_IMPORT_RULES_H
#define DLC_LIB_IMPORT_RULES_H

#include "Node.h"

namespace dlc::importer {

struct Rule {
  /// With its domain in front, unless that is the default one.
  llvm::StringRef op;
  /// Adds the node's ops and returns its first output.
  Tensor (*import)(Node &);
  /// The inputs whose values it needs at compile time, or else measures.
  std::vector<size_t> staticInputs;
  /// The inputs of which it reads only the shape or the element type.
  std::vector<size_t> typeOnlyInputs;
};

using Rules = std::vector<Rule>;

Rules activationRules();
Rules arithmeticRules();
Rules attentionRules();
Rules blockWeightRules();
Rules castRules();
Rules classicalRules();
Rules controlFlowRules();
Rules fusedAttentionRules();
Rules fusedLayerRules();
Rules gradientRules();
Rules indexingRules();
Rules linearAttentionRules();
Rules loopRules();
Rules lossRules();
Rules matrixRules();
Rules movementRules();
Rules normalizationRules();
Rules quantizationRules();
Rules quantizedLayerRules();
Rules quantizedProductRules();
Rules randomRules();
Rules recurrentRules();
Rules reductionRules();
Rules resizeRules();
Rules roiAlignRules();
Rules samplingRules();
Rules sequenceRules();
Rules sortingRules();
Rules slicingRules();
Rules sourceRules();
Rules spectrumRules();
Rules suppressionRules();
Rules windowRules();

const llvm::StringMap<Rule> &allRules();
/// As in `Rule::op`.
std::string qualifiedOp(const onnx::NodeProto &node);
/// Null for an op that is not supported.
const Rule *findRule(const onnx::NodeProto &node);

/// `axes` of a tensor of that rank, counted from the start. They must differ.
IntList distinctAxes(Node &node, Ints axes, int64_t rank);
/// The number of elements in a shape, which must be within the limits.
Extent checkedProduct(Extents extents);
/// The number of elements that a reduction over `axes` joins into one.
Extent termCount(Tensor x, Ints axes);
/// Another result of the op that gives `first`.
Tensor otherResult(Tensor first, unsigned index);
/// The axis in parts of these sizes, which must add up to it.
llvm::SmallVector<Tensor> split(Tensor x, int64_t axis, Extents sizes);

/// `count` parts of `each` elements, or fewer once the axis is used up.
llvm::SmallVector<Tensor> splitEvenly(Tensor x, int64_t axis, Extent each,
                                      int64_t count);

/// What iteration `index` of a loop takes of an axis. An empty axis gives
/// zeros, with which the body that never runs is built.
Tensor stepAlong(Tensor x, int64_t axis, Extent index);

/// `x` as a narrow float, with the largest number in the place of an overflow.
Tensor saturated(Tensor x, mlir::Type narrow);

/// `product` of `a` and `b`, each of which may be a vector, as in NumPy.
Tensor matMul(Tensor a, Tensor b,
              llvm::function_ref<Tensor(Tensor, Tensor)> product);

/// Reversed along the first axis.
Tensor backwards(Tensor x);

/// Indices as i64, with the negative ones counted back from `extent`.
Tensor fromEnd(Tensor indices, Extent extent);

/// Whether each element of `x` is, by its making, its own index along `axis`.
bool countsAlong(mlir::Value x, int64_t axis);

/// The rule of an op that is one function of its one input.
template <Tensor (*Function)(Tensor)> Tensor unaryRule(Node &node) {
  return Function(node.input(0));
}

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_RULES_H
