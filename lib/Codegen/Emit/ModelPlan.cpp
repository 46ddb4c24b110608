#include "Emit/ModelPlan.h"

#include "Common/Layout.h"
#include "GPU/Passes.h"
#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/SourceName.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::emit;
using namespace dlc::kernel;

/// Linkers cannot address much more than this within one object.
constexpr size_t kMaxEmbeddedWeights = size_t{1} << 30;

static llvm::XXH128_hash_t hashOf(ArrayRef<char> bytes) {
  return llvm::xxh3_128bits(
      llvm::arrayRefFromStringRef(llvm::toStringRef(bytes)));
}

static int64_t integerAttr(Operation *op, StringRef name) {
  return op->getAttrOfType<IntegerAttr>(name).getInt();
}

namespace {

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
      if (op->hasAttr(kSampleAxisAttr))
        launch.sampleAxis = integerAttr(op, kSampleAxisAttr);
      auto slices = op->getAttrOfType<SlicesAttr>(kSlicesAttr);
      launch.slices = slices ? slices.getCount() : 1;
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

  /// Only now is the size known, so the bytes are copied just once.
  void gatherWeights() {
    plan.weights.resize(weightBytes);
    SmallVector<char> storage;
    for (auto [value, offset] : constants)
      llvm::copy(constantBytes(value, storage), plan.weights.begin() + offset);
  }

private:
  std::string nameOf(func::FuncOp main, size_t buffer) const {
    if (auto name =
            main.getArgAttrOfType<StringAttr>(buffer, DlcDialect::kNameAttr))
      return name.str();
    return buffer < plan.inputCount
               ? "input" + std::to_string(buffer)
               : "output" + std::to_string(buffer - plan.inputCount);
  }

  size_t addKernel(ModuleOp module) {
    auto [known, isNew] = kernelNumbers.try_emplace(
        module->getAttr(kDigestAttr), plan.kernels.size());
    if (isNew) {
      StringRef family = module.getName().value_or("").rsplit('_').first;
      std::string name = (family + "_" + Twine(known->second)).str();
      plan.kernels.push_back(
          {name, plan.symbol("kernel." + name), module,
           integerAttr(module, kTasksAttr), integerAttr(module, kScratchAttr),
           module->getAttrOfType<FloatAttr>(kFlopsAttr).getValueAsDouble()});
      if (plan.options.target.isGpu())
        plan.kernels.back().threads = integerAttr(module, kThreadsAttr);
    }
    return known->second;
  }

  int64_t addConstant(ElementsAttr value) {
    SmallVector<char> storage;
    ArrayRef<char> bytes = constantBytes(value, storage);
    llvm::XXH128_hash_t hash = hashOf(bytes);
    auto [known, isNew] = offsets.try_emplace(
        {hash.low64, hash.high64, bytes.size()}, weightBytes);
    if (isNew) {
      constants.emplace_back(value, weightBytes);
      weightBytes += roundUp(std::ssize(bytes), kBufferAlignment);
    }
    return known->second;
  }

  ArgumentPlan locate(ViewOp view) {
    auto offset = int64_t(view.getOffset()), step = int64_t(view.getStep());
    if (auto constant = view.getBase().getDefiningOp<WeightsOp>())
      return {ArgumentPlan::Weights, addConstant(constant.getValue()) + offset};
    auto buffer = dyn_cast<BlockArgument>(view.getBase());
    if (!buffer)
      return {ArgumentPlan::RunArguments, offset};
    if (buffer == buffer.getOwner()->getArguments().back())
      return {ArgumentPlan::Workspace, offset, step};
    return {ArgumentPlan::FirstBuffer + buffer.getArgNumber(), offset, step};
  }

  ModelPlan &plan;
  DenseMap<Attribute, size_t> kernelNumbers;
  DenseMap<std::tuple<uint64_t, uint64_t, size_t>, int64_t> offsets;
  std::vector<std::pair<ElementsAttr, int64_t>> constants;
  int64_t weightBytes = 0;
};

} // namespace

ModelPlan::ModelPlan(ArrayRef<Variant> graphs, const BuildOptions &options)
    : options(options) {
  PlanReader reader(*this);
  for (const Variant &graph : graphs)
    variants.push_back(reader.read(graph));
  reader.gatherWeights();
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

std::string ModelPlan::manifest() const {
  using llvm::json::Array, llvm::json::Object;
  Array described;
  for (const VariantPlan &variant : variants) {
    Array launches;
    for (const LaunchPlan &launch : variant.launches) {
      const KernelPlan &kernel = kernels[launch.kernel];
      launches.push_back(Object{
          {"name", llvm::json::isUTF8(launch.owner)
                       ? launch.owner
                       : llvm::json::fixUTF8(launch.owner)},
          {"kernel", kernel.name},
          {"flops", kernel.flops * double(launch.slices)},
          {"slices", launch.slices},
          {"sample_axis", launch.sampleAxis},
          {"tasks", kernel.tasks},
          {"op", launch.pinnedOp},
          {"type",
           static_cast<int64_t>(spell(launch.result.getElementType()).number)},
          {"shape", Array(launch.result.getShape())},
          {"strides", Array(launch.result.getStridesAndOffset().first)}});
    }
    described.push_back(Object{{"launches", std::move(launches)}});
  }
  return llvm::formatv(
      "{0}", llvm::json::Value(Object{{"variants", std::move(described)}}));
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
