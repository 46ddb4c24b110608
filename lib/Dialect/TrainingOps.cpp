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
