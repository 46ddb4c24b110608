#include "dlc/Driver/ReferenceExecutable.h"

#include "dlc/Codegen/Manifest.h"
#include "dlc/Dialect/Capacities.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Driver/CachedSource.h"
#include "dlc/Reference/Interpreter.h"
#include "dlc/Runtime/Machine.h"
#include "dlc/Transforms/State.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace dlc {
namespace {

/// Whether the interpreter tells its observer of this op of `@main`.
bool isLaunch(Operation &op) {
  return !isa<ConstantOp, func::ReturnOp>(op) && !isProgramOp(&op);
}

BasicLaunch<Extent> describeLaunch(Operation &op, int64_t position,
                                   Capacities &capacities) {
  Type type = op.getResult(0).getType();
  Shape shape = capacities.of(shapeOf(type));
  bool isExact = shape == shapeOf(type);
  std::vector<Extent> strides;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    strides.push_back(product(shape.drop_front(axis + 1)));
  return {sourceName(op.getLoc()),
          describeTensor("", type).type,
          {shape.begin(), shape.end()},
          strides,
          op.getName().getStringRef().str(),
          0,
          1,
          isExact ? position : -1,
          1,
          {},
          isExact};
}

/// The interpreter has no plan, but it needs at least its largest result.
void countMemory(Block &block, const reference::Sizes &sizes,
                 function_ref<int64_t(Extent)> capacityOf,
                 runtime::MemoryNeed &memory) {
  DenseSet<Operation *> skipped = reference::opsNotChosen(block, sizes);
  for (Operation &op : block) {
    if (skipped.contains(&op))
      continue;
    for (Type type : op.getResultTypes()) {
      uint64_t bytes = capacityOf(tensorBytes(type));
      if (isa<ConstantOp>(op))
        memory.weights += bytes;
      else
        memory.workspace = std::max(memory.workspace, bytes);
    }
    if (isProgramOp(&op))
      for (Region &region : op.getRegions())
        countMemory(region.front(), sizes, capacityOf, memory);
  }
}

class ReferenceExecutable : public Executable {
public:
  Status open(const std::string &path, const RunSettings &settings) {
    if (llvm::Error error = loadMlirGraph(*context, path).moveInto(graph))
      return {DLC_BAD_FILE, toString(std::move(error))};
    limits = runtime::MemoryLimits::read(settings.memoryLimit);
    main = graph->lookupSymbol<func::FuncOp>("main");
    dims = inputDims(main).takeVector();
    bounds = boundsOf(main);
    capacities.emplace(main);
    std::vector<std::string> dimNames;
    for (DimAttr dim : dims)
      dimNames.push_back(dim.getName().str());
    std::vector<BasicLaunch<Extent>> launches;
    for (auto [position, op] : llvm::enumerate(main.front()))
      if (isLaunch(op)) {
        launchNumbers[&op] = std::ssize(launches);
        launches.push_back(describeLaunch(op, int64_t(position), *capacities));
      }
    bool measures =
        !bounds.empty() || llvm::any_of(main.getResultTypes(), [&](Type type) {
          return capacities->of(shapeOf(type)) != shapeOf(type);
        });
    description = {kReferenceTarget.str(),
                   writeManifest(VariantLaunches{launches}, dimNames),
                   1,
                   dimNames,
                   {dims.empty() ? describeAt({}) : describeGraph(*graph)},
                   bounds.size(),
                   measures,
                   stateCount(main)};
    return {};
  }

  Status atSizes(std::span<const int64_t> sizes,
                 VariantDescription &sized) override {
    if (std::string refusal = refusalOf(sizes); !refusal.empty()) {
      std::vector<std::string> named;
      for (auto [name, size] : llvm::zip_equal(description.dimNames, sizes))
        named.push_back(name + "=" + std::to_string(size));
      return {DLC_UNSUPPORTED_SHAPE,
              "cannot run at " + llvm::join(named, ", ") + ": " + refusal};
    }
    sized = describeAt(sizes);
    return {};
  }

  Status prepare(const VariantDescription &sized) override {
    runtime::Message error;
    dlc_status status = limits.admit(sized.memory.total(), error);
    return {status, error.text()};
  }

  Status run(const Call &call) override {
    size_t inputCount = call.variant->inputs.size();
    SmallVector<const void *> inputs(call.buffers, call.buffers + inputCount);
    auto shapes = reference::interpret(
        *graph, inputs,
        {call.buffers + inputCount, call.variant->outputs.size()},
        {call.seed, call.step, call.firstSample},
        [&](Operation *op, ArrayRef<char> result) {
          if (call.observe)
            call.observe(launchNumbers.at(op), result.data());
        },
        byDim(call.variant->dims));
    Status status;
    Outcome outcome;
    for (size_t i = 0; shapes && i < shapes->size(); ++i)
      outcome.shapes.emplace_back((*shapes)[i].begin(), (*shapes)[i].end());
    llvm::handleAllErrors(
        shapes.takeError(),
        [&](const reference::Refused &refused) {
          status = explain(refused, *call.variant, outcome);
        },
        [&](const llvm::ErrorInfoBase &other) {
          status = {DLC_OUT_OF_MEMORY, other.message()};
        });
    if (call.outcome)
      *call.outcome = std::move(outcome);
    return status;
  }

private:
  /// In the words of the runtime library.
  Status explain(const reference::Refused &refused,
                 const VariantDescription &sized, Outcome &outcome) const {
    if (!refused.bound)
      return {DLC_UNSUPPORTED_SHAPE, refused.text};
    outcome.bound = llvm::find(bounds, refused.bound) - bounds.begin();
    outcome.needed = refused.needed;
    size_t dim = description.firstBound() + outcome.bound;
    return {
        DLC_BOUND_PASSED,
        llvm::formatv("{0}; the bound '{1}' is {2}, but must be {3} or more",
                      refused.text, description.dimNames[dim], sized.dims[dim],
                      refused.needed)};
  }

  reference::Sizes byDim(std::span<const int64_t> sizes) const {
    reference::Sizes known;
    for (auto [dim, size] : llvm::zip_equal(dims, sizes))
      known[dim] = size;
    return known;
  }

  auto sizeIn(std::span<const int64_t> sizes) const {
    return [this, sizes](DimAttr dim) -> Extent {
      return sizes[llvm::find(dims, dim) - dims.begin()];
    };
  }

  /// Empty if the graph can run at `sizes`.
  std::string refusalOf(std::span<const int64_t> sizes) {
    for (auto [dim, size] : llvm::zip_equal(dims, sizes))
      if (size < dim.getLowest() || size > dim.getHighest())
        return llvm::formatv("the dimension '{0}' must be {1}",
                             dim.getName().getValue(),
                             rangeText({dim.getLowest(), dim.getHighest()}));
    Requirements requirements(main);
    for (RequirementAttr requirement : requirements.list())
      if (requirement.getValue().substitute(sizeIn(sizes)).fixed() < 0)
        return requirement.getMessage().str();
    return "";
  }

  VariantDescription describeAt(std::span<const int64_t> sizes) {
    auto capacityOf = [&](Extent extent) {
      return capacities->of(extent).substitute(sizeIn(sizes)).fixed();
    };
    VariantDescription sized = describeGraph(*graph);
    sized.dims.assign(sizes.begin(), sizes.end());
    sized.ranges.clear();
    auto resize = [&](std::vector<TensorDescription> &tensors, TypeRange types,
                      uint64_t &bytes) {
      for (auto [tensor, type] : llvm::zip_equal(tensors, types)) {
        llvm::transform(shapeOf(type), tensor.shape.begin(), capacityOf);
        bytes += tensor.bytes();
      }
    };
    resize(sized.inputs, main.getArgumentTypes(), sized.memory.inputs);
    resize(sized.outputs, main.getResultTypes(), sized.memory.outputs);
    for (const TensorDescription &next :
         ArrayRef(sized.outputs).take_back(stateCount(main)))
      sized.memory.outputs -= next.bytes();
    countMemory(main.front(), byDim(sizes), capacityOf, sized.memory);
    return sized;
  }

  std::unique_ptr<MLIRContext> context = createContext();
  OwningOpRef<ModuleOp> graph;
  func::FuncOp main;
  /// The bounds are the last of `dims`.
  SmallVector<DimAttr> dims, bounds;
  std::optional<Capacities> capacities;
  DenseMap<Operation *, int64_t> launchNumbers;
  runtime::MemoryLimits limits;
};

} // namespace

Status openReference(const std::string &path, const RunSettings &settings,
                     std::unique_ptr<Executable> &executable) {
  auto reference = std::make_unique<ReferenceExecutable>();
  Status status = reference->open(path, settings);
  if (!status.failed())
    executable = std::move(reference);
  return status;
}

} // namespace dlc
