#include "Emit/ModelPlan.h"

#include "Common/Layout.h"
#include "GPU/Passes.h"
#include "dlc/Codegen/Manifest.h"
#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/SourceName.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::emit;
using namespace dlc::kernel;

/// Linkers cannot address much more than this within one object.
constexpr size_t kMaxEmbeddedWeights = size_t{1} << 30;
constexpr int64_t kMaxShapeConstants = int64_t{1} << 26;

static llvm::XXH128_hash_t hashOf(ArrayRef<char> bytes) {
  return llvm::xxh3_128bits(
      llvm::arrayRefFromStringRef(llvm::toStringRef(bytes)));
}

static int64_t integerAttr(Operation *op, StringRef name) {
  return op->getAttrOfType<IntegerAttr>(name).getInt();
}

namespace {

/// Constants laid out in one block, equal ones once.
class ConstantPool {
public:
  int64_t size() const { return end; }

  /// Returns the offset of `value`.
  int64_t add(ElementsAttr value) {
    SmallVector<char> storage;
    ArrayRef<char> bytes = constantBytes(value, storage);
    llvm::XXH128_hash_t hash = hashOf(bytes);
    auto [known, isNew] =
        offsets.try_emplace({hash.low64, hash.high64, bytes.size()}, end);
    if (isNew) {
      constants.emplace_back(value, end);
      end += roundUp(std::ssize(bytes), kBufferAlignment);
    }
    return known->second;
  }

  /// Only now is the size known, so the bytes are copied just once.
  SmallVector<char, 0> gather() const {
    SmallVector<char, 0> block(end), storage;
    for (auto [value, offset] : constants)
      llvm::copy(constantBytes(value, storage), block.begin() + offset);
    return block;
  }

private:
  DenseMap<std::tuple<uint64_t, uint64_t, size_t>, int64_t> offsets;
  std::vector<std::pair<ElementsAttr, int64_t>> constants;
  int64_t end = 0;
};

class PlanReader {
public:
  explicit PlanReader(ModelPlan &plan) : plan(plan) {}

  VariantPlan read(const Variant &graph) {
    SymbolTable symbols(graph.graph);
    auto main = symbols.lookup<func::FuncOp>("main");
    VariantPlan variant{graph.dims};
    plan.inputCount = integerAttr(main, kInputCountAttr);
    for (BlockArgument buffer : main.getArguments().drop_back())
      variant.tensors.push_back({nameOf(main, buffer.getArgNumber()),
                                 cast<MemRefType>(buffer.getType())});
    variant.sharedBytes = tensorBytes(shapedType(main.getArguments().back()));
    SlicesAttr group;
    for (LaunchOp op : main.getOps<LaunchOp>()) {
      LaunchPlan launch{
          .kernel = addKernel(symbols.lookup<ModuleOp>(op.getKernel())),
          .owner = sourceName(op.getLoc()),
          .result = cast<MemRefType>(op.getArgs().back().getType())};
      if (op->hasAttr(kPinnedOpAttr))
        launch.pinnedOp = integerAttr(op, kPinnedOpAttr);
      if (op->hasAttr(kSliceAxisAttr))
        launch.sliceAxis = integerAttr(op, kSliceAxisAttr);
      auto slices = op->getAttrOfType<SlicesAttr>(kSlicesAttr);
      if (slices) {
        launch.slices = slices.getCount();
        launch.sliceStep = slices.getStep();
      }
      if (std::exchange(group, slices) == slices && slices)
        variant.launches.back().endsGroup = false;
      for (Value argument : op.getArgs())
        launch.arguments.push_back(locate(argument.getDefiningOp<ViewOp>()));
      variant.threadBytes = std::max(
          variant.threadBytes,
          roundUp(plan.kernels[launch.kernel].scratchBytes, kBufferAlignment));
      variant.launches.push_back(std::move(launch));
    }
    return variant;
  }

  void gatherConstants() {
    plan.weights = weights.gather();
    plan.shapeConstants = shapeConstants.gather();
  }

private:
  std::string nameOf(func::FuncOp main, size_t buffer) const {
    Attribute name = main.getArgAttr(buffer, DlcDialect::kNameAttr);
    return buffer < plan.inputCount
               ? tensorName(name, "input", buffer)
               : tensorName(name, "output", buffer - plan.inputCount);
  }

  size_t addKernel(ModuleOp module) {
    auto [known, isNew] = kernelNumbers.try_emplace(
        module->getAttr(kDigestAttr), plan.kernels.size());
    if (isNew) {
      StringRef family = module.getName().value_or("").rsplit('_').first;
      std::string name = (family + "_" + Twine(known->second)).str();
      StringRef digest = cast<StringAttr>(known->first);
      // A stored kernel must fit into any model, whatever its number there.
      std::string symbol =
          plan.options.kernelStore ? (family + "_" + digest).str() : name;
      plan.kernels.push_back(
          {name, plan.symbol("kernel." + symbol), module,
           integerAttr(module, kTasksAttr), integerAttr(module, kScratchAttr),
           module->getAttrOfType<FloatAttr>(kFlopsAttr).getValueAsDouble()});
      if (plan.options.target.isGpu())
        plan.kernels.back().threads = integerAttr(module, kThreadsAttr);
    }
    return known->second;
  }

  ArgumentPlan locate(WeightsOp constant, int64_t offset, int64_t step) {
    bool isWithCode = constant.getPerShape() && !plan.options.target.isGpu() &&
                      shapeConstants.size() + tensorBytes(constant.getType()) <=
                          kMaxShapeConstants;
    if (isWithCode)
      return {ArgumentPlan::ShapeConstants,
              shapeConstants.add(constant.getValue()) + offset, step};
    return {ArgumentPlan::Weights, weights.add(constant.getValue()) + offset,
            step};
  }

  ArgumentPlan locate(ViewOp view) {
    auto offset = int64_t(view.getOffset()), step = int64_t(view.getStep());
    if (auto constant = view.getBase().getDefiningOp<WeightsOp>())
      return locate(constant, offset, step);
    auto buffer = dyn_cast<BlockArgument>(view.getBase());
    if (!buffer)
      return {ArgumentPlan::RunArguments, offset};
    if (buffer == buffer.getOwner()->getArguments().back())
      return {ArgumentPlan::Workspace, offset, step};
    return {ArgumentPlan::FirstBuffer + buffer.getArgNumber(), offset, step};
  }

  ModelPlan &plan;
  DenseMap<Attribute, size_t> kernelNumbers;
  ConstantPool weights, shapeConstants;
};

} // namespace

ModelPlan::ModelPlan(ArrayRef<Variant> graphs, const BuildOptions &options)
    : options(options) {
  PlanReader reader(*this);
  for (const Variant &graph : graphs)
    variants.push_back(reader.read(graph));
  reader.gatherConstants();
  llvm::XXH128_hash_t hash = hashOf(weights);
  weightsHeader = {DLC_WEIGHTS_MAGIC,
                   DLC_FORMAT_VERSION,
                   weights.size(),
                   {hash.low64, hash.high64}};
  this->options.separateWeights |= weights.size() > kMaxEmbeddedWeights;
}

int64_t VariantPlan::workspaceBytes(int threads) const {
  return std::max(sharedBytes + threads * threadBytes, kBufferAlignment);
}

size_t VariantPlan::mostArguments() const {
  size_t most = 1;
  for (const LaunchPlan &launch : launches)
    most = std::max(most, launch.arguments.size());
  return most;
}

std::string ModelPlan::manifest() const {
  std::vector<std::vector<Launch>> described;
  for (const VariantPlan &variant : variants) {
    std::vector<Launch> &launches = described.emplace_back();
    for (const LaunchPlan &launch : variant.launches) {
      const KernelPlan &kernel = kernels[launch.kernel];
      launches.push_back(
          {.name = launch.owner,
           .type = spell(launch.result.getElementType()).number,
           .shape = launch.result.getShape(),
           .strides = ArrayRef(launch.result.getStridesAndOffset().first),
           .kernel = kernel.name,
           .flops = int64_t(kernel.flops * double(launch.slices)),
           .tasks = kernel.tasks,
           .op = launch.pinnedOp,
           .slices = launch.slices,
           .sliceAxis = launch.sliceAxis,
           .sliceStep = launch.sliceStep});
    }
  }
  return writeManifest(described);
}

ElementSpelling emit::spell(Type element) {
  if (element.isF32())
    return {DLC_F32, "float"};
  if (element.isF64())
    return {DLC_F64, "double"};
  if (isa<FloatType>(element))
    return {element.isF16() ? DLC_F16 : DLC_BF16, "uint16_t"};
  if (element.isInteger(1))
    return {DLC_BOOL, "uint8_t"};
  static constexpr std::array<std::array<ElementSpelling, 2>, 4> integers = {{
      {{{DLC_I8, "int8_t"}, {DLC_U8, "uint8_t"}}},
      {{{DLC_I16, "int16_t"}, {DLC_U16, "uint16_t"}}},
      {{{DLC_I32, "int32_t"}, {DLC_U32, "uint32_t"}}},
      {{{DLC_I64, "int64_t"}, {DLC_U64, "uint64_t"}}},
  }};
  return integers[llvm::Log2_64(elementBytes(element))]
                 [element.isUnsignedInteger()];
}
