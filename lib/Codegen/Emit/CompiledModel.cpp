#include "dlc/Codegen/CompiledModel.h"

#include "Emit/CHeader.h"
#include "Emit/EntryModule.h"
#include "Emit/HeaderCheck.h"
#include "Emit/Linker.h"
#include "Emit/MemoryPlan.h"
#include "Emit/Ptx.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/ConstantSweeper.h"
#include "dlc/Dialect/Dialect.h"
#include "dlc/Support/Diagnostics.h"
#include "dlc/Support/Error.h"
#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Linker/Linker.h"

using namespace dlc;
using namespace dlc::emit;
using llvm::ArrayRef, llvm::Error, llvm::Expected, llvm::raw_ostream,
    llvm::StringRef;

struct CompiledModel::State {
  ModelPlan plan;
  mlir::MLIRContext *context;
  std::vector<Program> programs;
  /// The kernels, then the entry. Empty until `compile`.
  std::vector<MachineCode> objects;
  Footprint footprint;
  /// A GPU's kernels, which then have no objects.
  std::string ptx;

  bool isGpu() const { return plan.options.target.isGpu(); }

  MachineCode compileKernel(const KernelPlan &kernel) const {
    KernelStore *store = plan.options.kernelStore;
    if (std::optional<MachineCode> known =
            store ? store->find(kernel.symbol) : std::nullopt)
      return std::move(*known);
    Backend backend(plan.options.target);
    MachineCode code = backend.compile(*backend.translate(kernel));
    if (store)
      store->keep(kernel.symbol, code);
    return code;
  }

  std::unique_ptr<llvm::Module> entryModule(Backend &backend) const {
    std::unique_ptr<llvm::Module> entry =
        buildEntryModule(backend, plan, programs, footprint, ptx);
    exportCheckedNames(plan, *entry);
    return entry;
  }

  MachineCode compileEntry() const {
    Backend backend(plan.options.target);
    return backend.compile(*entryModule(backend));
  }

  void compile() {
    if (!objects.empty())
      return;
    if (isGpu())
      ptx = generatePtx(plan, context);
    else
      objects.resize(plan.kernels.size());
    // The entry states its own size, which the stated numbers do not change.
    MachineCode draft;
    mlir::parallelFor(context, 0, objects.size() + 1, [&](size_t job) {
      if (job == 0)
        draft = compileEntry();
      else
        objects[job - 1] = compileKernel(plan.kernels[job - 1]);
    });
    for (const MachineCode &kernel : objects) {
      footprint.codeBytes += kernel.loadedBytes;
      footprint.stackBytes = std::max(footprint.stackBytes, kernel.stackBytes);
    }
    footprint.codeBytes += draft.loadedBytes;
    int64_t arrayBytes = 0;
    for (const Program &program : programs)
      arrayBytes = std::max(arrayBytes, program.stackBytes(isGpu()));
    footprint.stackBytes += draft.stackBytes + arrayBytes;
    objects.push_back(compileEntry());
  }

  /// All the code, for people to read. It refers to the weights by a symbol.
  std::unique_ptr<llvm::Module> wholeModule(Backend &backend) {
    compile();
    std::unique_ptr<llvm::Module> whole =
        isGpu() ? backend.createModule(plan.options.prefix)
                : entryModule(backend);
    llvm::Linker linker(*whole);
    for (const KernelPlan &kernel : plan.kernels)
      linker.linkInModule(backend.translate(kernel));
    return whole;
  }
};

static bool isIdentifier(StringRef name) {
  return !name.empty() && !llvm::isDigit(name.front()) &&
         llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

namespace {
/// Several passes each copy all the weights.
struct SweepAfterPasses : mlir::PassInstrumentation {
  void runBeforePass(mlir::Pass *, mlir::Operation *op) override {
    if (isOnlyFunction(op))
      sweeper.ownThoseOf(op);
  }
  void runAfterPass(mlir::Pass *, mlir::Operation *op) override {
    if (isOnlyFunction(op))
      sweeper.sweep(op->getParentOp());
  }
  static bool isOnlyFunction(mlir::Operation *op) {
    auto function = llvm::dyn_cast<mlir::func::FuncOp>(op);
    return function &&
           llvm::hasSingleElement(op->getBlock()->getOps<mlir::func::FuncOp>());
  }

  ConstantSweeper sweeper;
};
} // namespace

static Error generateKernels(mlir::ModuleOp graph, const Target &target) {
  FirstError firstError(*graph.getContext());
  if (!graph.lookupSymbol<mlir::func::FuncOp>("main"))
    return userError("the graph has no function @main");
  mlir::PassManager passes(graph.getContext());
  buildCodegenPipeline(passes, target.spelling());
  passes.addInstrumentation(std::make_unique<SweepAfterPasses>());
  return mlir::failed(passes.run(graph)) ? firstError.take("")
                                         : Error::success();
}

static bool hasIntegerProducts(const Variant &variant) {
  return variant.graph
      ->walk([](ContractOp op) {
        return op.getType().getElementType().isFloat()
                   ? mlir::WalkResult::advance()
                   : mlir::WalkResult::interrupt();
      })
      .wasInterrupted();
}

Expected<CompiledModel> CompiledModel::build(ArrayRef<Variant> variants,
                                             const BuildOptions &given) {
  BuildOptions options = given;
  // Only products of integers use an extension, so other models need none.
  if (llvm::none_of(variants, hasIntegerProducts))
    options.target = options.target.base();
  if (!isIdentifier(options.prefix))
    return userError("the name '{0}' is not a C identifier", options.prefix);
  for (const Variant &variant : variants)
    if (Error error = generateKernels(variant.graph, options.target))
      return error;
  auto state = std::make_unique<State>(ModelPlan(variants, options),
                                       variants.front().graph->getContext());
  for (const VariantPlan &variant : state->plan.variants) {
    if (!std::ranges::equal(variant.tensors,
                            state->plan.variants.front().tensors, {},
                            &TensorPlan::name, &TensorPlan::name))
      return userError("the variants would keep their state in different "
                       "forms; compile each by itself, or give one range");
    if (Error error = Program::of(state->plan, variant)
                          .moveInto(state->programs.emplace_back()))
      return error;
  }
  return CompiledModel(std::move(state));
}

CompiledModel::CompiledModel(std::unique_ptr<State> state)
    : state(std::move(state)) {}
CompiledModel::CompiledModel(CompiledModel &&) noexcept = default;
CompiledModel::~CompiledModel() = default;

bool CompiledModel::hasSeparateWeights() const {
  return state->plan.options.separateWeights;
}

const dlc_weights_header &CompiledModel::weightsHeader() const {
  return state->plan.weightsHeader;
}

Expected<MemoryReport> CompiledModel::memoryReport(int threads) {
  state->compile();
  return reportRanges(state->plan, state->programs, state->footprint, threads);
}

Expected<MemoryReport>
CompiledModel::memoryReport(int threads,
                            const std::map<std::string, int64_t> &sizes) {
  state->compile();
  return reportSizes(state->plan, state->programs, state->footprint, threads,
                     sizes);
}

Expected<std::string> CompiledModel::linkObject() {
  state->compile();
  return link(state->plan, state->objects, LinkKind::Object);
}

Expected<std::string> CompiledModel::linkSharedObject() {
  state->compile();
  return link(state->plan, state->objects, LinkKind::SharedObject);
}

std::string CompiledModel::generateLLVM() {
  Backend backend(state->plan.options.target, Backend::ForKernels);
  return llvm::formatv("{0}", *state->wholeModule(backend));
}

std::string CompiledModel::generateAssembly() {
  if (state->isGpu()) {
    state->compile();
    return state->ptx;
  }
  Backend backend(state->plan.options.target);
  MachineCode code = backend.compile(*state->wholeModule(backend),
                                     llvm::CodeGenFileType::AssemblyFile);
  return llvm::toStringRef(code.file).str();
}

void CompiledModel::printHeader(raw_ostream &out) const {
  emit::printHeader(state->plan, out);
}

void CompiledModel::printWeights(raw_ostream &out) const {
  const dlc_weights_header &header = weightsHeader();
  out.write(reinterpret_cast<const char *>(&header), sizeof header);
  out.write_zeros(DLC_WEIGHTS_OFFSET - sizeof header);
  out << llvm::toStringRef(state->plan.weights);
}
