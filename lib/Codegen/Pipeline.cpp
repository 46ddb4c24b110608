#include "GPU/Passes.h"
#include "dlc/Codegen/KernelOps.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Codegen/Target.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"

namespace dlc {
#define GEN_PASS_REGISTRATION
#include "dlc/Codegen/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "dlc/Codegen/GpuPasses.h.inc"
} // namespace dlc

using namespace mlir;

void dlc::buildCodegenPipeline(OpPassManager &passes, StringRef target) {
  std::string name = target.str();
  // The passes report a target that does not exist.
  bool isGpu = llvm::expectedToOptional(Target::lookup(target))
                   .value_or(Target())
                   .isGpu();
  OpPassManager &graph = passes.nest<func::FuncOp>();
  graph.addPass(createFormNests());
  graph.addPass(createStageRoutines({name}));
  graph.addPass(createFuseNests());
  // After fusion, so that the terms' maps go with the first half of a sum and
  // the epilogue with the second.
  graph.addPass(createSplitSums({name}));
  graph.addPass(createDropBounds());
  if (!isGpu)
    graph.addPass(createJoinGroups({name}));
  graph.addPass(createAssignLayouts({name}));
  graph.addPass(createGroupTerms({name}));
  graph.addPass(createPackOperands({name}));
  graph.addPass(createFoldCopies());
  // These are for a CPU's caches. A GPU needs the whole batch to keep busy.
  if (!isGpu) {
    graph.addPass(createPackBits());
    graph.addPass(createSliceBatches());
  }
  // Within a slice of the batch, what is still large is so for one sample.
  graph.addPass(createSliceLargeTensors({name}));
  graph.addPass(createFormBranches());
  if (!isGpu) {
    graph.addPass(createSliceBands({name}));
    graph.addPass(createChainRows({name}));
    graph.addPass(createSkewLayouts());
  }
  graph.addPass(createOrderUpdates({.merges = !isGpu}));
  if (isGpu)
    graph.addPass(createJoinRows());
  graph.addPass(createPlanMemory({.notesOwners = isGpu}));
  passes.addPass(createOutlineKernels());

  if (isGpu)
    passes.addPass(createChooseGpuTiles({name}));
  OpPassManager &kernel = passes.nest<ModuleOp>();
  if (isGpu) {
    kernel.addPass(createGenerateGpuKernels());
    kernel.addPass(createLowerGpuOps());
  } else {
    kernel.addPass(createChooseTiles({name}));
    kernel.addPass(createVectorizeKernels({name}));
  }
  kernel.addPass(createLowerKernels());
}

void dlc::registerCodegenDialects(DialectRegistry &registry) {
  registry.insert<kernel::DlckDialect, LLVM::LLVMDialect, scf::SCFDialect,
                  vector::VectorDialect>();
  registerGpuDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The machine to generate code for"),
                             llvm::cl::init("host")};
};
} // namespace

void dlc::registerCodegenPipeline() {
  registerCodegenPasses();
  registerGpuPasses();
  PassPipelineRegistration<PipelineOptions>(
      "dlc-codegen", "Turn a pinned graph into launches of LLVM kernels",
      [](OpPassManager &passes, const PipelineOptions &options) {
        buildCodegenPipeline(passes, options.target);
      });
}
