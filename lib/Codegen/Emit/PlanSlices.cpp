// What a run must know to put the slices of a loop side by side.
#include "Common/Layout.h"
#include "Common/Regions.h"
#include "Emit/ModelPlan.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::emit;
using namespace dlc::kernel;

/// What a thread adds to the workspace for one loop, at most. Threads that have
/// less than a room each work in teams, and a batch's slice gets one of about
/// eight: the cores that share a last-level cache on AMD's CPUs.
constexpr int64_t kMostShareBytes = 1 << 20;
/// The simulation's barrier of 2 us, on a core that does 100 GFLOP/s.
constexpr int64_t kFlopsOfBarrier = 200'000;
/// A slice that typically outweighs its barriers so far is not counted exactly.
constexpr int64_t kSurelyLong = 16;

DimAttr emit::baseOfRoom(ForSlicesOp loop) {
  return newDim(loop->getParentOfType<func::FuncOp>(),
                "room" + Twine(loopsAround(loop).size()), 0, kUnbounded / 4);
}

Extent emit::flopsOfAllSlices(Extent flops, ForSlicesOp loop) {
  if (!loop.getLength() || !loop.getCuts().empty())
    return atFullSlice(flops, loop) * loop.getSliceCount();
  // Slices that may be short do not overlap, and so add up to the whole.
  return flops.substitute([&](DimAttr dim) {
    return dim == loop.getLengthAttr() ? loop.getTotal() : dim;
  });
}

static void countWork(SlicesPlan &plan, ForSlicesOp loop,
                      ArrayRef<LaunchPlan> launches) {
  for (const LaunchPlan &launch : launches) {
    Extent flops = launch.flops;
    for (ForSlicesOp inner : loopsAround(launch.op))
      if (loop->isProperAncestor(inner))
        flops = flopsOfAllSlices(flops, inner);
    plan.flops += atFullSlice(flops, loop);
    plan.barrierFlops += kFlopsOfBarrier;
  }
  if (plan.flops.typical() / kSurelyLong > plan.barrierFlops)
    plan.flops = kSurelyLong * plan.barrierFlops;
}

void emit::planSlices(VariantPlan &variant) {
  size_t launchesSeen = 0;
  // Inner loops come first.
  variant.main.walk([&](Operation *op) {
    launchesSeen += isa<LaunchOp>(op);
    auto loop = dyn_cast<ForSlicesOp>(op);
    if (!loop || !loop.getRoom())
      return;
    SlicesPlan plan{.base = baseOfRoom(loop),
                    .bytes = tensorBytes(loop.getRoom().getType()),
                    .firstLaunch = launchesSeen};
    Extent isShared =
        min(oneIfRun(loop), oneIfAtLeast(loop.getTotal(), loop.getSize() + 1));
    plan.share = min(plan.bytes,
                     kMostShareBytes *
                         variant.capacities.of(atFullSlices(isShared, loop)));
    loop.getBody()->walk([&](Operation *inner) {
      plan.firstLaunch -= isa<LaunchOp>(inner);
      if (auto found = variant.slices.find(inner);
          found != variant.slices.end())
        plan.innerShares = max(plan.innerShares,
                               found->second.innerShares + found->second.share);
    });
    countWork(plan, loop,
              ArrayRef(variant.launches)
                  .slice(plan.firstLaunch, launchesSeen - plan.firstLaunch));
    variant.shareBytes = max(variant.shareBytes, plan.innerShares + plan.share);
    variant.slices[loop] = plan;
  });
}
