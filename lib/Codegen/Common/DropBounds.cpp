#include "Common/Nest.h"
#include "Common/State.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_DROPBOUNDS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// None of `margins` is negative.
bool termsStayInside(NestOp op, Extents margins) {
  auto holds = [&](Extent margin) {
    return llvm::any_of(
        margins, [&](Extent known) { return surely::atLeast(margin, known); });
  };
  Nest nest = Nest::of(op);
  Shape extents = nest.loopsAndOver();
  for (const Access &term : nest.terms)
    for (auto [index, size] :
         llvm::zip_equal(term.map.axes, shapeOf(term.source)))
      if (!holds(index.lowest(extents)) ||
          !holds(size - 1 - index.highest(extents)))
        return false;
  return true;
}

struct DropBounds : dlc::impl::DropBoundsBase<DropBounds> {
  void runOnOperation() override {
    Shape margins{0};
    for (Operation &op : getOperation().front()) {
      if (auto measure = dyn_cast<MeasureOp>(op))
        margins.push_back(measure.getAtMost() - Extent(measure.getDim()));
      if (auto require = dyn_cast<RequireOp>(op))
        margins.push_back(require.getNotNegative());
      // Later passes fill up the words of integers from out of bounds.
      if (auto nest = dyn_cast<NestOp>(op);
          nest && nest.isContraction() && !nest.getPerLane() &&
          llvm::any_of(nest.getTerms(), isScatteredState) &&
          nest.getBody().getArgument(0).getType().isFloat())
        nest.setTermsInside(termsStayInside(nest, margins));
    }
  }
};

} // namespace
