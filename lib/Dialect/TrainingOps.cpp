// Verifiers and shape rules of TrainingOps.td.
#include "dlc/Dialect/NetworkOps.h"

using namespace mlir;
using namespace dlc;

LogicalResult RandomOp::verify() {
  bool isBits = getDistribution() == Distribution::Bits;
  if (isBits == getType().getElementType().isFloat())
    return emitOpError("gives bits as ui32, and other draws as f32 or f64");
  if (getPerSample() && getType().getRank() == 0)
    return emitOpError("needs a batch axis to draw per sample");
  return success();
}

LogicalResult
BatchNormTrainingOp::inferReturnTypes(MLIRContext *context,
                                      std::optional<Location> loc, Adaptor op,
                                      SmallVectorImpl<Type> &types) {
  BatchNormOp::Properties properties{op.getEpsilonAttr()};
  if (failed(BatchNormOp::inferReturnTypes(
          context, loc, {op.getOperands(), nullptr, properties}, types)))
    return failure();
  types.append(2, op.getMean().getType());
  return success();
}

LogicalResult CustomGradientOp::verify() {
  if (getValues().empty() ||
      !llvm::equal(getValues().getTypes(), getResultTypes()))
    return emitOpError("needs a result like each value");
  if (!llvm::equal(getGradients().getTypes(), getInputs().getTypes()))
    return emitOpError("needs a gradient like each input");
  auto isSeed = [](Value seed) { return seed.getDefiningOp<GradientSeedOp>(); };
  if (getInputs().empty()
          ? !getSeeds().empty()
          : !llvm::equal(getSeeds().getTypes(), getResultTypes()) ||
                !llvm::all_of(getSeeds(), isSeed))
    return emitOpError("needs a dlc.gradient_seed like each value if it has "
                       "inputs, and none otherwise");
  return success();
}
