#include "dlc/Dialect/Sizes.h"
#include "dlc/Transforms/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_STATEREQUIREMENTSPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

namespace {

struct StateRequirements
    : dlc::impl::StateRequirementsPassBase<StateRequirements> {
  void runOnOperation() override {
    Requirements requirements(getOperation());
    for (Operation &op : getOperation().getOps())
      if (isa_and_present<DlcDialect>(op.getDialect()))
        requirements.addThoseOf(&op);
    requirements.storeIn(getOperation());
  }
};

} // namespace
