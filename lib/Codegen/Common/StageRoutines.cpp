#include "Common/Policy.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_STAGEROUTINES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

struct StageRoutines : dlc::impl::StageRoutinesBase<StageRoutines> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    std::unique_ptr<Policy> policy = policyOf(*target);
    getOperation().walk([&](RoutineOp op) { policy->stage(op); });
  }
};

} // namespace
