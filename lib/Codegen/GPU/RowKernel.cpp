// The nests of a norm or a softmax as one kernel, with a warp for each row.
#include "GPU/Generators.h"
#include "GPU/PointWork.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Whether `lanes` has a row's lanes of a sum, in registers that a shuffle can
/// read, and `join` adds them up.
static bool joinsLanesOf(NestOp join, NestOp lanes) {
  Type scalar = shapedType(lanes.getDest()).getElementType();
  Shape within = lanes.getLoops();
  for (int64_t loop : lanes.getRowLoopsAttr().asArrayRef())
    within[loop] = 1;
  return lanes.getPerLane() && join.isReduction() &&
         join.getTerms().size() == 1 &&
         join.getTerms().front() == lanes.getDest() &&
         lanes.getDest().hasNUses(2) && product(within.drop_back()) == 1 &&
         surely::atMost(within.back(), kWarp) &&
         (scalar.isF32() || scalar.isSignlessInteger(32));
}

Grid kernel::emitRowKernel(ArrayRef<NestOp> nests) {
  NestBuilder b(nests);
  Extent rows = product(Extents(b.model.extents).take_front(b.model.keptLoops));
  Index row = b.block * (kThreadsOfBlock / kWarp) + b.quotient(b.thread, kWarp);
  Index lane = b.remainder(b.thread, kWarp);
  auto workOn = [&](NestOp nest) {
    b.moveTo(nest);
    PointWork work(b, /*fewestForWide=*/kWarp * kWide);
    work.placeRow(row);
    return work;
  };

  auto sumByShuffles = [&](NestOp lanes, NestOp join) {
    PointWork work = workOn(lanes);
    int64_t count = work.count().fixed();
    work.placeWithinRow(lane);
    Value sum = b.constant(b.identity());
    Value own = b.choose(
                     b.isBelow(lane, count), [&] { return work.sums(); },
                     [&] { return Values{sum}; })
                    .front();
    // The pinned order is one chain, from the first lane on.
    for (int64_t from = 0; from < count; ++from)
      sum = b.join(sum, b.fromLane(own, from));
    PointWork last = workOn(join);
    b.onlyIf(b.isBelow(lane, 1), [&] { last.finish({sum}); });
  };

  auto sharePoints = [&](NestOp nest) {
    PointWork work = workOn(nest);
    b.loop(work.count(), kWarp, [&](const Index &first) {
      b.onlyIf(surely::multipleOf(work.count(), kWarp)
                   ? Value()
                   : b.isBelow(first + lane, work.count()),
               [&] {
                 work.placeWithinRow(first + lane);
                 work.finish(work.sums());
               });
    });
  };

  b.onlyIf(b.isBelow(row, rows), [&] {
    for (ArrayRef<NestOp> left = nests; !left.empty();) {
      bool isPair = left.size() > 1 && joinsLanesOf(left[1], left[0]);
      if (isPair)
        sumByShuffles(left[0], left[1]);
      else
        sharePoints(left[0]);
      left = left.drop_front(1 + isPair);
      if (!left.empty())
        b.warpBarrier();
    }
  });
  return {ceilDiv(rows, kThreadsOfBlock / kWarp), kThreadsOfBlock};
}
