#include "Regions.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace dlc;

constexpr StringLiteral kSumsInLoop = "sums over the batch in a loop";

llvm::SetVector<DimAttr> dlc::dimsGivenWithin(Operation *op) {
  llvm::SetVector<DimAttr> dims;
  op->walk([&](Operation *inner) { dims.insert_range(dimsGivenBy(inner)); });
  return dims;
}

SmallVector<Operation *> dlc::copyOps(Block &from, OpBuilder &builder,
                                      IRMapping &copies, Tape &tape,
                                      DenseMap<DimAttr, Extent> sizes) {
  SmallVector<Operation *> ops;
  for (Operation &op : from.without_terminator()) {
    for (DimAttr dim : dimsGivenWithin(&op))
      sizes[dim] = tape.newDim(dim.getLowest(), dim.getHighest());
    Operation *copy = ops.emplace_back(builder.clone(op, copies));
    substituteDims(copy,
                   [&](DimAttr dim) { return sizes.lookup_or(dim, dim); });
    copy->walk([&](Operation *inner) {
      if (auto measure = dyn_cast<MeasureOp>(inner))
        measure.setDimAttr(sizes.at(measure.getDim()).asDim());
      else if (auto loop = dyn_cast<LoopOp>(inner))
        loop.setIndexAttr(sizes.at(loop.getIndex()).asDim());
      // It may lie where an erased value did.
      for (Value result : inner->getResults())
        tape.active.erase(result);
    });
  }
  return ops;
}

Tensor dlc::orZeros(Value gradient, Value value, TensorBuilder &builder) {
  return builder.tensor(gradient ? gradient
                                 : splat(builder, tensorType(value), 0));
}

void dlc::finishRegions(Operation *backward) {
  for (Region &region : backward->getRegions()) {
    // The forward op has checked these.
    for (auto check : llvm::make_early_inc_range(region.getOps<RequireOp>()))
      check.erase();
    eraseUnusedOps(region.front());
  }
  backward->walk([&](BatchTotalOp) {
    requireWholeBatch(backward, isa<LoopOp>(backward)
                                    ? kSumsInLoop
                                    : "sums over the batch in a branch");
  });
}

bool dlc::needsWholeBatchForLoop(Operation *graph) {
  auto main = cast<ModuleOp>(graph).lookupSymbol<func::FuncOp>("main");
  return wholeBatchReason(main).ends_with(kSumsInLoop);
}

LogicalResult dlc::differentiateSwitch(SwitchOp branch, TensorBuilder &builder,
                                       Tape &tape, Gradients &gradients) {
  if (!dimsGivenBy(branch).empty())
    return emitError(branch.getLoc(), "branches whose results differ in their "
                                      "shapes have no gradient");
  SmallVector<Value> captured(tape.capturedBy(branch).getArrayRef());
  auto backward = SwitchOp::create(builder, ValueRange(captured).getTypes(),
                                   branch.getWhich(), branch.getNumRegions());
  for (auto [from, to] :
       llvm::zip_equal(branch.getCases(), backward.getCases())) {
    TensorBuilder inside(branch.getLoc(), branch.getContext());
    inside.createBlock(&to);
    IRMapping copies;
    SmallVector<Operation *> ops = copyOps(from.front(), inside, copies, tape,
                                           DenseMap<DimAttr, Extent>());
    Operation *end = YieldOp::create(inside, ValueRange());
    inside.setInsertionPoint(end);
    for (Operation *op : ops)
      tape.spreadThrough(op);
    Gradients own;
    for (auto [value, result] : llvm::zip_equal(
             from.front().back().getOperands(), branch.getResults()))
      if (Value gradient = gradients.lookup(result))
        addGradient(tape, own, copies.lookupOrDefault(value),
                    inside.tensor(gradient));
    if (failed(sweepBack(ops, end, tape, own)))
      return failure();
    end->setOperands(llvm::map_to_vector(captured, [&](Value value) -> Value {
      return orZeros(own.lookup(value), value, inside);
    }));
  }
  finishRegions(backward);
  for (auto [value, gradient] :
       llvm::zip_equal(captured, backward.getResults()))
    addGradient(tape, gradients, value, builder.tensor(gradient));
  return success();
}
