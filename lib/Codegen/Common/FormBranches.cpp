#include "Common/Layout.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Program.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_FORMBRANCHES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Moves into `body` each op of `outside` whose every user is in there. An op
/// is tried again with each user that moves, so it goes in ahead of them all.
static void sinkProducers(Block &body, Block *outside) {
  for (SmallVector<Operation *> moved{&body.back()}; !moved.empty();)
    for (Value operand : moved.pop_back_val()->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (!producer || producer->getBlock() != outside ||
          isa<kernel::SliceOp, ForSlicesOp>(producer) ||
          isProgramOp(producer) ||
          !llvm::all_of(producer->getUsers(), [&](Operation *user) {
            return body.findAncestorOpInBlock(*user);
          }))
        continue;
      producer->moveBefore(&body.front());
      moved.push_back(producer);
    }
}

static void formSwitch(ChooseOp choice) {
  OpBuilder builder(choice);
  auto branch = SwitchOp::create(builder, choice.getLoc(), choice.getType(),
                                 choice.getWhich(), choice->getNumOperands());
  setLayout(branch, layoutOf(choice));
  for (auto [region, alternative] :
       llvm::zip_equal(branch.getCases(), choice.getAlternatives())) {
    builder.createBlock(&region);
    YieldOp::create(builder, choice.getLoc(), alternative);
  }
  choice->replaceAllUsesWith(branch);
  choice.erase();
  for (Region &region : branch.getCases())
    sinkProducers(region.front(), branch->getBlock());
}

namespace {

struct FormBranches : dlc::impl::FormBranchesBase<FormBranches> {
  void runOnOperation() override {
    SmallVector<ChooseOp> choices;
    getOperation().walk([&](ChooseOp choice) { choices.push_back(choice); });
    // From the last on, since an alternative may hold a choice of its own.
    llvm::for_each(llvm::reverse(choices), formSwitch);
  }
};

} // namespace
