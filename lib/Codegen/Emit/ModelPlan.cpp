#include "Emit/ModelPlan.h"

#include "Common/Layout.h"
#include "Common/Regions.h"
#include "GPU/Passes.h"
#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Runtime/State.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/xxhash.h"

#include <set>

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

/// The arguments that follow the inputs may have dimensions of their own.
static SmallVector<DimAttr> dimsOfInputs(func::FuncOp main) {
  llvm::SetVector<DimAttr> dims;
  for (Type input :
       main.getArgumentTypes().take_front(integerAttr(main, kInputCountAttr)))
    for (Extent extent : shapeOf(input))
      if (DimAttr dim = extent.asDim())
        dims.insert(dim);
  return dims.takeVector();
}

static Extent extentAttr(Operation *op, StringRef name) {
  return op->getAttrOfType<ExtentAttr>(name).getValue();
}

namespace {

/// Constants laid out in one block, equal ones once.
class ConstantPool {
public:
  int64_t size() const { return end; }

  /// Returns the offset of `value`.
  int64_t add(ElementsAttr value) {
    if (auto seen = placed.find(value); seen != placed.end())
      return seen->second;
    SmallVector<char> storage;
    ArrayRef<char> bytes = constantBytes(value, storage);
    llvm::XXH128_hash_t hash = hashOf(bytes);
    auto [known, isNew] =
        offsets.try_emplace({hash.low64, hash.high64, bytes.size()}, end);
    if (isNew) {
      constants.emplace_back(value, end);
      end += roundUp(std::ssize(bytes), kBufferAlignment);
    }
    return placed[value] = known->second;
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
  DenseMap<Attribute, int64_t> placed;
  std::vector<std::pair<ElementsAttr, int64_t>> constants;
  int64_t end = 0;
};

class PlanReader {
public:
  explicit PlanReader(ModelPlan &plan) : plan(plan) {}

  VariantPlan read(const Variant &graph) {
    SymbolTable symbols(graph.graph);
    auto main = symbols.lookup<func::FuncOp>("main");
    VariantPlan variant{main, Capacities(main), sizesOf(main, graph)};
    plan.inputCount = integerAttr(main, kInputCountAttr);
    for (BlockArgument buffer : main.getArguments().drop_back())
      variant.tensors.push_back({nameOf(main, buffer.getArgNumber()),
                                 cast<MemRefType>(buffer.getType()),
                                 variant.capacities.of(shapeOf(buffer))});
    variant.sharedBytes = tensorBytes(shapedType(main.getArguments().back()));
    groupWeights(variant);
    Requirements requirements(main);
    weightsRead.clear();
    main.walk([&](LaunchOp op) {
      auto module = symbols.lookup<ModuleOp>(op.getKernel());
      LaunchPlan launch{op, addKernel(module)};
      DenseMap<DimAttr, Extent> sizes;
      for (auto [dim, size] :
           llvm::zip_equal(kernel::sizesOf(module), op.getSizes())) {
        launch.arguments.push_back({ENTRY_NOTHING, size});
        sizes[dim] = size;
      }
      for (Value argument : op.getArgs())
        launch.arguments.push_back(locate(argument.getDefiningOp<ViewOp>()));
      const KernelPlan &kernel = plan.kernels[launch.kernel];
      auto sizeOf = [&](DimAttr dim) { return sizes.at(dim); };
      launch.tasks = kernel.tasks.substitute(sizeOf);
      launch.pieces = kernel.pieces.substitute(sizeOf);
      launch.flops = kernel.flops.substitute(sizeOf);
      variant.scratchBytes = std::max(
          variant.scratchBytes, roundUp(kernel.scratchBytes, kBufferAlignment));
      if (plan.options.target.isGpu())
        requirements.atLeast(kMaxBlocks, variant.capacities.of(launch.tasks),
                             op.getLoc(),
                             "would need more than 2^31 blocks of GPU threads");
      variant.launches.push_back(std::move(launch));
    });
    planSlices(variant);
    for (auto &[loop, slices] : variant.slices)
      slices.offset =
          locate(cast<ForSlicesOp>(loop).getRoom().getDefiningOp<ViewOp>())
              .offset;
    main.walk([&](MeasureOp op) {
      if (Value count = op.getCount())
        variant.counts[op] = locate(count.getDefiningOp<ViewOp>());
    });
    llvm::append_range(variant.requirements, requirements.list());
    for (auto [constant, isRead] : weightsRead)
      variant.weightsBytes += variant.capacities.of(isRead) * constant.second;
    return variant;
  }

  void gatherConstants() {
    plan.weights = weights.gather();
    plan.shapeConstants = shapeConstants.gather();
  }

private:
  /// Weights that only some sizes read lie together, after the others. The
  /// system maps a file in pieces of up to 2 MiB, and should map few that a run
  /// skips.
  void groupWeights(const VariantPlan &variant) {
    llvm::MapVector<Extent, SmallVector<WeightsOp>> groups;
    groups[1];
    variant.main->walk([&](WeightsOp op) {
      groups[variant.capacities.of(oneIfRun(op))].push_back(op);
    });
    for (const SmallVector<WeightsOp> &group : groups.values())
      for (WeightsOp op : group)
        if (!op.getPerShape() || plan.options.target.isGpu())
          weights.add(op.getValue());
  }

  Shape sizesOf(func::FuncOp main, const Variant &graph) const {
    Shape sizes(graph.dims);
    sizes.resize(plan.options.dimNames.size());
    // A variant that needs fewer bounds than others still takes them all.
    for (DimAttr dim :
         llvm::concat<DimAttr>(dimsOfInputs(main), plan.bounds, boundsOf(main)))
      sizes[llvm::find(plan.options.dimNames, dim.getName().getValue()) -
            plan.options.dimNames.begin()] = dim;
    return sizes;
  }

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
      plan.kernels.push_back({name, plan.symbol("kernel." + symbol), module,
                              extentAttr(module, kTasksAttr),
                              extentAttr(module, kFlopsAttr),
                              integerAttr(module, kScratchAttr)});
      KernelPlan &kernel = plan.kernels.back();
      if (plan.options.target.isGpu()) {
        kernel.threads = integerAttr(module, kThreadsAttr);
        if (module->hasAttr(kCoalescedAttr))
          kernel.coalesced = integerAttr(module, kCoalescedAttr);
      } else {
        kernel.pieces = extentAttr(module, kPiecesAttr);
        kernel.fewestPieces = integerAttr(module, kFewestPiecesAttr);
      }
    }
    return known->second;
  }

  ArgumentPlan locate(WeightsOp constant, Extent offset) {
    int64_t bytes = tensorBytes(constant.getType()).fixed();
    if (constant.getPerShape() && !plan.options.target.isGpu() &&
        shapeConstants.size() + bytes <= kMaxShapeConstants)
      return {ENTRY_SHAPE_CONSTANTS,
              shapeConstants.add(constant.getValue()) + offset};
    int64_t start = weights.add(constant.getValue());
    Extent &isRead = weightsRead[{start, roundUp(bytes, kBufferAlignment)}];
    isRead = max(isRead, oneIfRun(constant));
    return {ENTRY_WEIGHTS, start + offset, start, bytes};
  }

  ArgumentPlan locate(ViewOp view) {
    Extent offset = view.getOffset();
    if (auto constant = view.getBase().getDefiningOp<WeightsOp>())
      return locate(constant, offset);
    if (auto room = view.getBase().getDefiningOp<ViewOp>())
      return {ENTRY_WORKSPACE,
              baseOfRoom(cast<ForSlicesOp>(room->getNextNode())) + offset};
    auto buffer = dyn_cast<BlockArgument>(view.getBase());
    if (!buffer)
      return {ENTRY_RUN_ARGUMENTS, offset};
    Shape owner = view.getOwner().value_or(Shape{0, 0});
    if (buffer == buffer.getOwner()->getArguments().back())
      return {ENTRY_WORKSPACE, offset, owner[0], owner[1]};
    return {ENTRY_FIRST_BUFFER + buffer.getArgNumber(), offset};
  }

  ModelPlan &plan;
  DenseMap<Attribute, size_t> kernelNumbers;
  ConstantPool weights, shapeConstants;
  /// By a constant's start and size: 1 at the sizes where the variant reads it.
  llvm::MapVector<std::pair<int64_t, int64_t>, Extent> weightsRead;
};

} // namespace

ModelPlan::ModelPlan(ArrayRef<Variant> graphs, const BuildOptions &options)
    : options(options) {
  std::vector<std::string> &names = this->options.dimNames;
  for (Variant graph : graphs) {
    auto main = graph.graph.lookupSymbol<func::FuncOp>("main");
    for (DimAttr dim : dimsOfInputs(main))
      if (!llvm::is_contained(names, dim.getName().getValue()))
        names.push_back(dim.getName().str());
    for (DimAttr bound : boundsOf(main))
      if (boundNumber(bound) < 0)
        bounds.push_back(bound);
  }
  for (DimAttr bound : bounds)
    names.push_back(bound.getName().str());

  PlanReader reader(*this);
  for (const Variant &graph : graphs)
    variants.push_back(reader.read(graph));
  reader.gatherConstants();
  const VariantPlan &first = variants.front();
  ArrayRef<TensorPlan> inputs = ArrayRef(first.tensors).take_front(inputCount);
  for (unsigned output = inputCount; output < first.tensors.size(); ++output) {
    auto name =
        func::FuncOp(first.main)
            .getArgAttrOfType<StringAttr>(output, DlcDialect::kUpdatesAttr);
    updates.push_back(name ? llvm::find_if(inputs,
                                           [&](const TensorPlan &input) {
                                             return input.name ==
                                                    name.getValue();
                                           }) -
                                 inputs.begin()
                           : -1);
  }
  llvm::XXH128_hash_t hash = hashOf(weights);
  weightsHeader = {DLC_WEIGHTS_MAGIC,
                   DLC_FORMAT_VERSION,
                   weights.size(),
                   {hash.low64, hash.high64}};
  this->options.separateWeights |= weights.size() > kMaxEmbeddedWeights;
}

uint64_t ModelPlan::version() const {
  if (options.target.isGpu())
    return DLC_IN_PLACE_GPU_VERSION;
  if (llvm::any_of(updates, [](int64_t input) { return input >= 0; }))
    return DLC_UPDATES_VERSION;
  uint64_t needed = bounds.empty() ? DLC_FORMAT_VERSION : DLC_FLOW_VERSION;
  for (const VariantPlan &variant : variants) {
    if (!areFixed(variant.sizes))
      needed = std::max<uint64_t>(needed, DLC_RANGES_VERSION);
    variant.main->walk([&](Operation *op) {
      if (isa<MeasureOp, RequireOp, LoopOp>(op))
        needed = DLC_FLOW_VERSION;
    });
  }
  return needed;
}

bool ModelPlan::measures() const {
  return !bounds.empty() || llvm::any_of(variants, [](const VariantPlan &each) {
    return llvm::any_of(each.tensors, [](const TensorPlan &tensor) {
      return tensor.capacity != shapeOf(tensor.type);
    });
  });
}

size_t ModelPlan::stateCount() const {
  ArrayRef<TensorPlan> tensors = variants.front().tensors;
  return countState(
      inputCount, tensors.size() - inputCount,
      [&](size_t input) { return tensors[input].name; },
      [&](size_t output) { return tensors[inputCount + output].name; },
      [&](size_t output, size_t input) {
        return updates[output] == int64_t(input);
      });
}

int64_t ModelPlan::boundNumber(DimAttr bound) const {
  const auto *found = llvm::find_if(bounds, [&](DimAttr each) {
    return bound && each.getName() == bound.getName();
  });
  return found == bounds.end() ? -1 : found - bounds.begin();
}

std::string ModelPlan::rangeRefusal(size_t dim) const {
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>>
      choices;
  for (const VariantPlan &variant : variants)
    choices.insert(rangeText(variant.sizes[dim]));
  return llvm::formatv("the dimension '{0}' must be {1}", options.dimNames[dim],
                       llvm::join(choices, " or "));
}

std::string emit::rangeText(Extent size) {
  return size.isFixed()
             ? llvm::formatv("{0}", size).str()
             : llvm::formatv("{0}..{1}", size.lowest(), size.highest()).str();
}

ElementSpelling emit::spell(Type element) {
  auto code = dlc_element_type(elementCode(element));
  if (element.isF32() || element.isF64())
    return {code, element.isF32() ? "float" : "double"};
  static constexpr std::array<std::array<const char *, 2>, 4> integers = {
      {{"uint8_t", "int8_t"},
       {"uint16_t", "int16_t"},
       {"uint32_t", "int32_t"},
       {"uint64_t", "int64_t"}}};
  bool isSigned =
      element.isSignlessInteger() && element.getIntOrFloatBitWidth() >= 8;
  return {code, integers[llvm::Log2_64(elementBytes(element))][isSigned]};
}
