#include "Emit/Backend.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace dlc;
using namespace dlc::emit;

/// The generator has already unrolled, vectorized and hoisted, so the standard
/// pipelines would mostly cost time. They would also turn loops into libc
/// calls.
constexpr StringLiteral kKernelPipeline =
    "function(instsimplify,simplifycfg,early-cse,"
    "loop-mssa(loop-rotate,licm),instcombine<no-verify-fixpoint>,simplifycfg)";

namespace {

/// LLVM tells the size of a frame only as a warning that it is too large.
struct FrameCounter : DiagnosticHandler {
  explicit FrameCounter(int64_t &bytes) : bytes(bytes) {}
  bool handleDiagnostics(const DiagnosticInfo &info) override {
    const auto *frame = dyn_cast<DiagnosticInfoStackSize>(&info);
    if (frame)
      bytes += int64_t(frame->getStackSize());
    return frame;
  }
  int64_t &bytes;
};

} // namespace

Backend::Backend(const dlc::Target &target, Purpose purpose) : target(target) {
  [[maybe_unused]] static const bool isInitialized = [] {
    InitializeAllTargetInfos();
    InitializeAllTargets();
    InitializeAllTargetMCs();
    InitializeAllAsmPrinters();
    InitializeAllAsmParsers();
    return true;
  }();
  bool isPtx = target.isGpu() && purpose == ForKernels;
  Triple triple(isPtx ? "nvptx64-nvidia-cuda" : target.triple());
  std::string error;
  const llvm::Target *backend = TargetRegistry::lookupTarget(triple, error);
  if (!backend)
    reportFatalUsageError(StringRef(error));
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  // A CPU is set on each kernel, since the entry must run on any.
  machine.reset(backend->createTargetMachine(
      triple, isPtx ? target.cpu : "", isPtx ? target.features : "", options,
      Reloc::PIC_, std::nullopt, CodeGenOptLevel::Default));
}

Backend::~Backend() = default;

std::unique_ptr<Module> Backend::createModule(StringRef name) {
  auto module = std::make_unique<Module>(name, llvmContext);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  return module;
}

std::unique_ptr<Module> Backend::translate(const KernelPlan &kernel) {
  std::unique_ptr<Module> module =
      mlir::translateModuleToLLVMIR(kernel.module, llvmContext, kernel.name);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  Function *function = module->getFunction("kernel");
  if (target.isGpu()) {
    prepareForGpu(*function, kernel);
    return module;
  }
  function->setName(kernel.symbol);
  function->setVisibility(GlobalValue::HiddenVisibility);
  function->setDoesNotThrow();
  function->addFnAttr(Attribute::NoInline);
  // Every byte of the frame is then counted.
  function->addFnAttr(Attribute::NoRedZone);
  function->addFnAttr("target-cpu", target.cpu);
  function->addFnAttr("target-features", target.features);
  if (target.usesSve) {
    constexpr unsigned kGranuleBytes = 16, kMaxScale = 16;
    unsigned scale = target.vectorBytes / kGranuleBytes;
    function->addFnAttr(Attribute::getWithVScaleRangeArgs(
        llvmContext, scale, target.scalable ? kMaxScale : scale));
  }
  optimize(*module, kKernelPipeline);
  return module;
}

void Backend::prepareForGpu(Function &function, const KernelPlan &kernel) {
  function.setName(kernel.name);
  function.setCallingConv(CallingConv::PTX_Kernel);
  function.setConvergent();
  function.addFnAttr("nvvm.reqntid", std::to_string(kernel.threads));
  // Otherwise ptxas may spill registers to fit more blocks on a multiprocessor.
  function.addFnAttr("nvvm.minctasm", "1");
  optimize(*function.getParent(),
           ("function(mem2reg,nvvm-intr-range)," + kKernelPipeline).str());
}

void Backend::optimize(Module &module, StringRef pipeline) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine.get());
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

static int64_t loadedBytes(ArrayRef<char> file) {
  auto object = cantFail(object::ObjectFile::createELFObjectFile(
      MemoryBufferRef(toStringRef(file), "object")));
  int64_t bytes = 0;
  for (object::ELFSectionRef section : object->sections())
    if (section.getFlags() & ELF::SHF_ALLOC)
      bytes += int64_t(alignTo(section.getSize(), section.getAlignment()));
  return bytes;
}

MachineCode Backend::compile(Module &module, CodeGenFileType type) {
  // A call also pushes its return address and aligns the stack.
  constexpr int64_t kCallBytes = 16;
  MachineCode code;
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("warn-stack-size", "0");
    code.stackBytes += kCallBytes;
  }
  llvmContext.setDiagnosticHandler(
      std::make_unique<FrameCounter>(code.stackBytes));
  {
    raw_svector_ostream stream(code.file);
    legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, stream, nullptr, type);
    passes.run(module);
  }
  llvmContext.setDiagnosticHandler(std::make_unique<DiagnosticHandler>());
  if (type == CodeGenFileType::ObjectFile)
    code.loadedBytes = loadedBytes(code.file);
  return code;
}
