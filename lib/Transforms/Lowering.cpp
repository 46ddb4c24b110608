#include "Lowering.h"

#include "Training/BatchStatistics.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_LOWERSUMSPASS
#define GEN_PASS_DEF_LOWERMAPSPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

using Rule = Lowered (*)(Emitter &, Operation *);

constexpr Rule kSumRules[] = {lowerContraction, lowerReduction};
constexpr Rule kMapRules[] = {lowerElementwise, lowerMovement, lowerRandom};

static LogicalResult applyRules(Block &block, ArrayRef<Rule> rules) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (op.getNumResults() == 0 || isProgramOp(&op))
      continue;
    Emitter builder(op.getLoc(), &op);
    for (Rule rule : rules) {
      std::optional<Value> replacement = rule(builder, &op);
      if (!replacement)
        return failure();
      if (!*replacement)
        continue;
      op.getResult(0).replaceAllUsesWith(*replacement);
      op.erase();
      break;
    }
  }
  return success();
}

LogicalResult dlc::lowerNetworkOps(Block &block) {
  expandComposites(block);
  return success(succeeded(expandBatchStatistics(block, {})) &&
                 succeeded(applyRules(block, kSumRules)) &&
                 succeeded(applyRules(block, kMapRules)));
}

static LogicalResult applyRules(func::FuncOp function, ArrayRef<Rule> rules) {
  return success(llvm::all_of(tensorBlocks(function), [&](Block *block) {
    return succeeded(applyRules(*block, rules));
  }));
}

namespace {
struct LowerSums : dlc::impl::LowerSumsPassBase<LowerSums> {
  void runOnOperation() override {
    if (failed(applyRules(getOperation(), kSumRules)))
      signalPassFailure();
  }
};

struct LowerMaps : dlc::impl::LowerMapsPassBase<LowerMaps> {
  void runOnOperation() override {
    if (failed(applyRules(getOperation(), kMapRules)))
      signalPassFailure();
  }
};
} // namespace
