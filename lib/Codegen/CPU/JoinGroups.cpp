#include "CPU/Vectors.h"
#include "Common/Factors.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_JOINGROUPS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Whether `map` takes the loop `groups` and the one after it only as
/// `group * size + position`.
bool walksAsOne(const LinearMap &map, size_t groups, Extent size) {
  return llvm::all_of(map.axes, [&](const LinearIndex &index) {
    return index.steps[groups] == index.steps[groups + 1] * size;
  });
}

///   before:  y[4g + k] = sum over c of x[4g + c] * w[4g + k, c]
///   after:   y[j] = sum over c of x[j] * w[j, c], in groups
bool join(NestOp op, Nest nest, size_t groups) {
  size_t filters = groups + 1;
  Extent size = nest.loops[filters];
  if (nest.over.back() != size || nest.loops[groups].lowest() < 2)
    return false;
  Access &image = nest.terms.front();
  if (image.dependsOn(filters) || !image.dependsOn(groups))
    return false;
  for (auto [index, extent] :
       llvm::zip_equal(image.map.axes, shapeOf(image.source))) {
    // A lane past a group's end would read another's channel.
    if (index.steps.back() != 0 &&
        !index.staysBelow(extent, nest.loopsAndOver()))
      return false;
    index.steps[filters] = std::exchange(index.steps.back(), 0);
  }
  auto fits = [&](const Access &access) {
    return walksAsOne(access.map, groups, size);
  };
  if (!llvm::all_of(nest.terms, fits) || !llvm::all_of(nest.inputs, fits) ||
      !walksAsOne(nest.writes, groups, size))
    return false;

  Shape loops = nest.loops;
  loops[filters] *= std::exchange(loops[groups], 1);
  LinearMap oldLoops = LinearMap::identity(loops.size());
  oldLoops.axes[groups].steps[groups] = 0;
  nest.reindex(loops, oldLoops);
  nest.storeIn(op);
  op.setVectorLoop(filters);
  op.setInGroups(true);
  return true;
}

void joinGroups(NestOp op, int64_t lanes) {
  Extent size = op.getOver().back();
  if (!size.isFixed() || size.fixed() < 2 || size.fixed() >= lanes ||
      lanes % size.fixed() != 0 || op.getPerLane() || op.getPartBlocks() ||
      op.getOrderAttr().getBlock().asArrayRef().back() < size.fixed() ||
      !op.getBody().getArgument(0).getType().isF32() ||
      !llvm::equal(productsOf(op)->getOperands(), op.getTerm().getArguments()))
    return;
  Nest nest = Nest::of(op);
  for (size_t groups = 0; groups + 1 < nest.loops.size(); ++groups)
    if (join(op, nest, groups))
      return;
}

struct JoinGroups : dlc::impl::JoinGroupsBase<JoinGroups> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    // A shuffle names each lane.
    if (!target->scalable)
      getOperation().walk([&](NestOp op) {
        if (op.isContraction())
          joinGroups(op, VectorLanes(*target, op).least);
      });
  }
};

} // namespace
