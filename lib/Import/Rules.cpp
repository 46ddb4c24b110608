#include "Rules.h"

namespace dlc::importer {

const llvm::StringMap<Rule> &allRules() {
  static const llvm::StringMap<Rule> rules = [] {
    llvm::StringMap<Rule> byOp;
    for (Rules (*family)() : {
             activationRules,     arithmeticRules,
             attentionRules,      blockWeightRules,
             castRules,           classicalRules,
             controlFlowRules,    fusedAttentionRules,
             fusedLayerRules,     gradientRules,
             indexingRules,       linearAttentionRules,
             loopRules,           lossRules,
             matrixRules,         movementRules,
             normalizationRules,  quantizationRules,
             quantizedLayerRules, quantizedProductRules,
             randomRules,         recurrentRules,
             reductionRules,      resizeRules,
             roiAlignRules,       samplingRules,
             sequenceRules,       slicingRules,
             sortingRules,        sourceRules,
             spectrumRules,       suppressionRules,
             windowRules,
         })
      for (const Rule &rule : family())
        byOp.try_emplace(rule.op, rule);
    return byOp;
  }();
  return rules;
}

std::string qualifiedOp(const onnx::NodeProto &node) {
  return isDefaultDomain(node.domain()) ? node.op_type()
                                        : node.domain() + "." + node.op_type();
}

const Rule *findRule(const onnx::NodeProto &node) {
  auto found = allRules().find(qualifiedOp(node));
  return found == allRules().end() ? nullptr : &found->second;
}

IntList distinctAxes(Node &node, Ints axes, int64_t rank) {
  IntList distinct;
  for (int64_t which : axes) {
    int64_t axis = node.graph().axis(which, std::min(rank, kMaxRank));
    if (llvm::is_contained(distinct, axis))
      refuse("axis {0} is listed twice", axis);
    distinct.push_back(axis);
  }
  return distinct;
}

Extent checkedProduct(Extents extents) {
  if (!isWithinLimits(extents, 2 * kMaxRank))
    refuse("the extents {0} are negative or span more than 2^40 elements",
           listText(extents));
  return product(extents);
}

Extent termCount(Tensor x, Ints axes) {
  Shape extents(x.rank(), 1);
  for (int64_t axis : axes)
    extents[x.axis(axis)] = x.dim(axis);
  return product(extents);
}

Tensor otherResult(Tensor first, unsigned index) {
  return first.builder().tensor(
      mlir::Value(first).getDefiningOp()->getResult(index));
}

Tensor stepAlong(Tensor x, int64_t axis, Extent index) {
  return x.dim(axis) == 0 ? x.pad(axis, 0, 1, 0).squeeze(axis)
                          : x.at(axis, index);
}

Tensor backwards(Tensor x) {
  return x.dim(0) == 0 ? x : x.slice(0, x.dim(0) - 1, x.dim(0), -1);
}

Tensor fromEnd(Tensor indices, Extent extent) {
  if (indices.isFloat())
    refuse("indices are integers, not {0}", indices.element());
  indices = indices.to(indices.builder().getI64Type());
  return where(indices < 0, indices + extent, indices);
}

} // namespace dlc::importer
