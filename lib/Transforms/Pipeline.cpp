#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace dlc;

void dlc::buildPinPipeline(OpPassManager &passes, const PinOptions &options) {
  OpPassManager &functions = passes.nest<func::FuncOp>();
  functions.addPass(createExpandCompositesPass());
  // Lowering forgets that a window must fit, and makes tensors of its own.
  functions.addPass(createStateRequirementsPass());
  functions.addPass(createFuseQuantizedPass());
  functions.addPass(createExpandBatchStatisticsPass());
  functions.addPass(createFoldBatchNormPass());
  if (!options.directConvolutions)
    functions.addPass(createWinogradPass());
  functions.addPass(createLowerSumsPass());
  functions.addPass(createLowerMapsPass());
  functions.addPass(createStateRequirementsPass());
  // Last, so that it also computes what the others do to weights.
  functions.addPass(createFoldConstantsPass());
  passes.addPass(createCheckPinnedPass());
}

namespace {

#define GEN_PASS_REGISTRATION
#include "dlc/Transforms/Passes.h.inc"

enum class ConvAlgorithm : uint8_t { Auto, Direct };

struct PinFlags : PassPipelineOptions<PinFlags> {
  Option<ConvAlgorithm> convAlgorithm{
      *this, "conv-algorithm", llvm::cl::desc("How convolutions are computed"),
      llvm::cl::init(ConvAlgorithm::Auto),
      llvm::cl::values(
          clEnumValN(ConvAlgorithm::Auto, "auto", "by the layer's shape"),
          clEnumValN(ConvAlgorithm::Direct, "direct", "as sums of products"))};
};

} // namespace

void dlc::registerTransformPasses() {
  registerDlcTransformPasses();
  PassPipelineRegistration<PinFlags>(
      "dlc-pin", "Lower a graph to pinned ops, which fix every bit",
      [](OpPassManager &passes, const PinFlags &flags) {
        buildPinPipeline(passes,
                         {flags.convAlgorithm == ConvAlgorithm::Direct});
      });
}
