#include "dlc/Dialect/Sizes.h"
#include "dlc/Transforms/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_STATEREQUIREMENTSPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

/// What holds outside a region holds inside, but not the other way round.
static void state(Block &block, Requirements requirements) {
  size_t outer = requirements.list().size();
  for (RequireOp op : block.getOps<RequireOp>())
    requirements.assume(op);
  for (Operation &op : block) {
    if (isa<SwitchOp, LoopOp>(op))
      for (Region &region : op.getRegions())
        state(region.front(), requirements);
    if (isa_and_present<DlcDialect>(op.getDialect()))
      requirements.addThoseOf(&op);
  }
  requirements.storeIn(block, outer);
}

namespace {

struct StateRequirements
    : dlc::impl::StateRequirementsPassBase<StateRequirements> {
  void runOnOperation() override {
    state(getOperation().front(), Requirements(getOperation()));
  }
};

} // namespace
