#include "Common/Policy.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_SPLITSUMS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Gives the terms of `op` to a new nest with one more loop, of `count` steps
/// at `position`, and makes `op` join that nest's results in `joinOrder`.
NestOp splitOff(NestOp op, size_t position, Extent count, OrderAttr joinOrder) {
  Nest join = Nest::of(op), partial = join;
  size_t loopCount = join.loops.size();
  Shape loops = join.loops;
  loops.insert(loops.begin() + position, count);
  LinearMap oldLoops = LinearMap::identity(loopCount + 1);
  oldLoops.axes.erase(oldLoops.axes.begin() + position);
  partial.inputs.clear();
  partial.reindex(loops, oldLoops);
  partial.writes = LinearMap::identity(loopCount + 1);

  OpBuilder builder(op);
  Type scalar = op.getBody().getArgument(0).getType();
  NestOp first = partial.create(builder, op.getLoc(), tensorOf(loops, scalar));
  first.getTerm().takeBody(op.getTerm());
  buildIdentity(first.getBody(), op.getLoc(), scalar);
  first.setCombiner(op.getCombiner());
  first.setIsUnsigned(op.getIsUnsigned());
  first.setOrderAttr(op.getOrderAttr());
  first.setPerLane(op.getPerLane());

  LinearMap read = LinearMap::identity(loopCount + 1);
  std::rotate(read.axes.begin() + position, read.axes.end() - 1,
              read.axes.end());
  join.over = {count};
  join.terms = {{first.getResult(), read}};
  join.storeIn(op);
  buildIdentity(op.getTerm(), op.getLoc(), scalar);
  op.setOrderAttr(joinOrder);
  op.setPerLane(false);
  return first;
}

OrderAttr chainsOf(NestOp op, int64_t length) {
  MLIRContext *context = op.getContext();
  return OrderAttr::get(context, DenseI64ArrayAttr::get(context, {length}),
                        op.getOrderAttr().getFanIn(), /*lanes=*/1);
}

/// Returns the nest that now has the terms.
NestOp splitLanes(NestOp op) {
  int64_t lanes = op.getOrderAttr().getLanes();
  if (lanes == 1)
    return op;
  // A lane without terms holds the identity, which changes nothing.
  int64_t used = std::min(lanes, op.getOver().back().highest());
  NestOp first = splitOff(op, op.getLoops().size(), used, chainsOf(op, lanes));
  first.setPerLane(true);
  return first;
}

/// A run of fan_in^n boxes is a whole subtree, and the levels above it are a
/// sum whose chains are fan_in long.
void splitParts(NestOp op, const Policy &policy) {
  Boxes boxes(op);
  if (int64_t ofPart = policy.boxesOfPart(op, boxes))
    splitOff(op, 0, max(ceilDiv(boxes.count, ofPart), 1),
             chainsOf(op, boxes.fanIn))
        .setPartBlocks(ofPart);
}

struct SplitSums : dlc::impl::SplitSumsBase<SplitSums> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    std::unique_ptr<Policy> policy = policyOf(*target);
    for (NestOp op : nestsOf(getOperation()))
      if (op.isReduction() && !op.getPerLane() && !op.getPartBlocks())
        splitParts(splitLanes(op), *policy);
  }
};

} // namespace
