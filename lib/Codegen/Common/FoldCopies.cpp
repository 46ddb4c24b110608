#include "Common/Copies.h"
#include "Common/Layout.h"
#include "Common/Tables.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Sizes.h"
#include "mlir/IR/Threading.h"

namespace dlc {
#define GEN_PASS_DEF_FOLDCOPIES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

bool isFoldable(NestOp op) {
  return isCopy(op) && op.getInputs().front().getDefiningOp<ConstantOp>() &&
         !op->hasAttr(kPinnedOpAttr) && !op.getLoops().empty() &&
         !op->hasAttr(kLayoutAttr) && dimsOf(op).empty() &&
         LinearMap::from(op.getWrites()) ==
             LinearMap::identity(op.getLoops().size());
}

ElementsAttr evaluate(NestOp copy) {
  Access read = Nest::of(copy).inputs.front();
  return copyOfConstant(read.source.getDefiningOp<ConstantOp>().getValue(),
                        read.map, fixedValues(copy.getLoops()),
                        tensorType(copy.getResult()));
}

/// Each loop of a copy that covers its source is a digit of one index.
Value findInCopy(LookUp &lookUp, const LinearMap &map, Extents loops) {
  SmallVector<Value> digits(loops.size(), lookUp.number(0));
  for (auto [axis, index] : llvm::zip_equal(map.axes, lookUp.indices))
    for (auto [step, extent, digit] :
         llvm::zip_equal(axis.steps, loops, digits))
      if (step != 0 && extent != 1)
        digit = lookUp.remainder(lookUp.quotient(index, step.fixed()),
                                 extent.fixed());
  return lookUp.read(digits);
}

struct FoldCopies : dlc::impl::FoldCopiesBase<FoldCopies> {
  void runOnOperation() override {
    auto copies = llvm::filter_to_vector(nestsOf(getOperation()), isFoldable);
    SmallVector<ElementsAttr> values(copies.size());
    parallelFor(&getContext(), 0, copies.size(),
                [&](size_t i) { values[i] = evaluate(copies[i]); });
    for (auto [copy, value] : llvm::zip_equal(copies, values)) {
      OpBuilder builder(copy);
      auto source = copy.getInputs().front().getDefiningOp<ConstantOp>();
      Nest nest = Nest::of(copy);
      const LinearMap &map = nest.inputs.front().map;
      Value derived = derivedConstant(builder, source, value);
      copy.getResult().replaceAllUsesWith(derived);
      copy.erase();
      if (source->use_empty() || map.covers(shapeOf(source), nest.loops))
        retire(source, derived, [&](LookUp &lookUp) {
          return findInCopy(lookUp, map, nest.loops);
        });
    }
  }
};

} // namespace
