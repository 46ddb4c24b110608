#include "Common/Policy.h"

using namespace dlc;
using namespace dlc::kernel;

/// With fewer results than this, a large machine would have idle threads.
constexpr int64_t kEnoughResults = 4096;

Boxes::Boxes(NestOp op)
    : count(1), results(product(op.getLoops())),
      fanIn(op.getOrderAttr().getFanIn()) {
  OrderAttr order = op.getOrderAttr();
  Shape over = op.getOver();
  over.back() = ceilDiv(over.back(), order.getLanes());
  for (auto [extent, size] :
       llvm::zip_equal(over, order.getBlock().asArrayRef()))
    count *= ceilDiv(extent, size);

  // If the results never fill a machine, the parts are for the longest sum.
  auto expect = [&](Extent extent) {
    return std::clamp<int64_t>(results.highest() < kEnoughResults
                                   ? extent.highest()
                                   : extent.typical(),
                               1, kMaxElements);
  };
  expected = expect(count);
  termsOfOne = expect(results) * (expect(product(over)) / expected);
}

int64_t Boxes::ofPart(int64_t parts, int64_t terms) const {
  int64_t boxes = 1;
  while (boxes < expected &&
         (boxes * termsOfOne < terms || ceilDiv(expected, boxes) > parts))
    boxes *= std::min(fanIn, expected);
  return boxes < expected ? boxes : 0;
}

int64_t Boxes::ofPartIfFewResults() const {
  constexpr int64_t kLeastBoxes = 64;
  return results.typical() < kEnoughResults && expected >= kLeastBoxes
             ? ofPart(kMostParts, kLeastTermsOfPart)
             : 0;
}
