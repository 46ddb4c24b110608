// What a run must know to put the slices of a loop side by side.
#include "Common/Layout.h"
#include "Common/Regions.h"
#include "Emit/ModelPlan.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::emit;
using namespace dlc::kernel;

/// What a thread adds to the workspace for one loop. Threads that bring less
/// than a room each work in teams: the least share gives a slice of a batch
/// about eight, which is the cores that share a last-level cache on AMD's CPUs.
/// Many slices get more, but only as much as a large machine would use. At
/// batch 96, ResNet-50 simulates 75 times one core with the least, and 83 with
/// 4 MiB.
constexpr int64_t kLeastShareBytes = 1 << 20, kMostShareBytes = 12 << 20;
constexpr int64_t kThreadsOfLargeMachine = 96;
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

static Extent shareOf(ForSlicesOp loop, Extent bytes, Capacities &capacities) {
  Extent count = capacities.of(atFullSlices(loop.getSliceCount(), loop));
  Extent share = min(bytes, kMostShareBytes);
  if (share.highest() > kLeastShareBytes) {
    Extent part =
        roundUp(ceilDiv(share, kThreadsOfLargeMachine), kBufferAlignment);
    share = min(share, max(part * min(count, kThreadsOfLargeMachine),
                           kLeastShareBytes));
  }
  Extent isShared = min(capacities.of(oneIfRun(loop)), oneIfAtLeast(count, 2));
  return min(share, kMostShareBytes * isShared);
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
    plan.share = shareOf(loop, plan.bytes, variant.capacities);
    loop.getBody()->walk([&](Operation *inner) {
      plan.firstLaunch -= isa<LaunchOp>(inner);
      if (auto found = variant.slices.find(inner);
          found != variant.slices.end())
        plan.innerShares = max(plan.innerShares,
                               found->second.innerShares + found->second.share);
    });
    plan.launchCount = launchesSeen - plan.firstLaunch;
    countWork(
        plan, loop,
        ArrayRef(variant.launches).slice(plan.firstLaunch, plan.launchCount));
    variant.shareBytes = max(variant.shareBytes, plan.innerShares + plan.share);
    variant.slices[loop] = plan;
  });
}
