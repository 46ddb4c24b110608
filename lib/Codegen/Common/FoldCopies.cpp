#include "Common/Copies.h"
#include "Common/Layout.h"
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

struct FoldCopies : dlc::impl::FoldCopiesBase<FoldCopies> {
  void runOnOperation() override {
    auto copies = llvm::filter_to_vector(nestsOf(getOperation()), isFoldable);
    SmallVector<ElementsAttr> values(copies.size());
    parallelFor(&getContext(), 0, copies.size(),
                [&](size_t i) { values[i] = evaluate(copies[i]); });
    for (auto [copy, value] : llvm::zip_equal(copies, values)) {
      OpBuilder builder(copy);
      auto source = copy.getInputs().front().getDefiningOp<ConstantOp>();
      copy.getResult().replaceAllUsesWith(
          derivedConstant(builder, source, value));
      copy.erase();
      if (source->use_empty())
        source->erase();
    }
  }
};

} // namespace
