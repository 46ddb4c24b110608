#include "Entry.h"

#include "dlc/Dialect/Tensor.h"
#include "dlc/Transforms/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_SPLITSTEPPASS
#include "dlc/Dialect/Tensor.h"
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

static void splitStep(func::FuncOp main, StepPart part) {
  SmallVector<NamedValue> outputs;
  if (part == StepPart::Update)
    outputs = outputsOf(main);
  TensorBuilder builder(main.getLoc(), main.front().getTerminator());
  for (auto [index, total] :
       llvm::enumerate(main.front().getOps<BatchTotalOp>())) {
    std::string name = "sum." + std::to_string(index);
    if (part == StepPart::Sums) {
      outputs.push_back({"new." + name, total.getInput()});
      continue;
    }
    Tensor given = builder.tensor(addInput(main, name, total.getType()));
    if (part == StepPart::Update)
      total.getInputMutable().assign(given);
    else
      outputs.push_back(
          {"new." + name, given + builder.tensor(addInput(main, "more." + name,
                                                          total.getType()))});
  }
  setOutputs(main, outputs);

  llvm::BitVector unused;
  for (BlockArgument input : main.getArguments())
    unused.push_back(input.use_empty());
  (void)main.eraseArguments(unused);
  // The part that sees the samples has checked them.
  if (part != StepPart::Sums)
    main->removeAttr(DlcDialect::kRequiresAttr);
  updateSizeInputs(main);
}

namespace {
struct SplitStep : dlc::impl::SplitStepPassBase<SplitStep> {
  using Base::Base;

  void runOnOperation() override {
    if (func::FuncOp main = entryOf(getOperation()))
      splitStep(main, part);
    else
      signalPassFailure();
  }
};
} // namespace
