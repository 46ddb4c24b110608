#include "Batch.h"
#include "Entry.h"
#include "dlc/Transforms/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_SPLITSTEPPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

/// For each total, how many others wait for it in a row. Each is summed as late
/// as it can be, so that most steps compute their forward part only once.
static DenseMap<Operation *, int64_t> phasesOf(Block &body) {
  // By op: the highest phase of a total that needs it.
  DenseMap<Operation *, int64_t> neededBy, phases;
  for (Operation &op : llvm::reverse(body)) {
    int64_t phase = neededBy.lookup_or(&op, -1);
    if (isa<BatchTotalOp>(op))
      phases[&op] = ++phase;
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            producer && phase > neededBy.lookup_or(producer, -1))
          neededBy[producer] = phase;
    });
  }
  return phases;
}

static LogicalResult splitStep(func::FuncOp main, StepPart part,
                               int64_t wanted) {
  if (StringRef reason = wholeBatchReason(main); !reason.empty())
    return emitError(main.getLoc()) << reason
                                    << ", so splitting the batch would change "
                                       "the result; take it whole, "
                                       "without micro-batches or ranks";
  SmallVector<NamedValue> outputs;
  if (part == StepPart::Update)
    outputs = outputsOf(main);
  DenseMap<Operation *, int64_t> phases = phasesOf(main.front());
  TensorBuilder builder(main.getLoc(), main.front().getTerminator());
  unsigned firstSum = main.getNumArguments();
  for (auto [index, total] :
       llvm::enumerate(main.front().getOps<BatchTotalOp>())) {
    int64_t phase = phases.at(total);
    std::string name = "sum" + (phase == 0 ? "" : std::to_string(phase)) + "." +
                       std::to_string(index);
    bool isWanted = part != StepPart::Update && phase == wanted;
    if (isWanted && part == StepPart::Sums) {
      outputs.push_back({"new." + name, total.getInput()});
      continue;
    }
    Tensor given = builder.tensor(addInput(main, name, total.getType()));
    total.getInputMutable().assign(given);
    if (isWanted)
      outputs.push_back(
          {"new." + name, given + builder.tensor(addInput(main, "more." + name,
                                                          total.getType()))});
  }
  setOutputs(main, outputs);

  auto isUpdated = [&](StringRef input) {
    return llvm::any_of(outputs, [&](const NamedValue &output) {
      return output.updates && output.updates == input;
    });
  };
  llvm::BitVector unused;
  for (BlockArgument input : main.getArguments())
    unused.push_back(input.use_empty() &&
                     (part != StepPart::Update ||
                      (input.getArgNumber() < firstSum &&
                       !isUpdated(inputName(main, input.getArgNumber())))));
  (void)main.eraseArguments(unused);
  // The part that sees the samples has checked them.
  if (part != StepPart::Sums)
    main->removeAttr(DlcDialect::kRequiresAttr);
  updateSizeInputs(main);
  return success();
}

namespace {
struct SplitStep : dlc::impl::SplitStepPassBase<SplitStep> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp main = entryOf(getOperation());
    if (!main || failed(splitStep(main, part, phase)))
      signalPassFailure();
  }
};
} // namespace
