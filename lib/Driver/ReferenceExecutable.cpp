#include "dlc/Driver/ReferenceExecutable.h"

#include "dlc/Codegen/Manifest.h"
#include "dlc/Dialect/PinnedOps.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Driver/CachedSource.h"
#include "dlc/Reference/Interpreter.h"
#include "dlc/Runtime/Machine.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace dlc {
namespace {

Block &bodyOf(ModuleOp graph) {
  return graph.lookupSymbol<func::FuncOp>("main").front();
}

BasicLaunch<Extent> describeLaunch(Operation &op, int64_t position) {
  Type type = op.getResult(0).getType();
  Shape shape = shapeOf(type);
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
          position};
}

/// Of a graph whose extents are fixed.
VariantDescription describeWithMemory(ModuleOp graph) {
  VariantDescription variant = describeGraph(graph);
  runtime::MemoryNeed &memory = variant.memory;
  for (const TensorDescription &input : variant.inputs)
    memory.inputs += input.bytes();
  for (const TensorDescription &output : variant.outputs)
    memory.outputs += output.bytes();
  DenseSet<Operation *> skipped = reference::opsNotChosen(bodyOf(graph));
  for (Operation &op : bodyOf(graph).without_terminator()) {
    if (skipped.contains(&op))
      continue;
    uint64_t bytes = tensorBytes(op.getResult(0).getType()).fixed();
    // The interpreter has no plan, but it needs at least its largest result.
    if (isa<ConstantOp>(op))
      memory.weights += bytes;
    else
      memory.workspace = std::max(memory.workspace, bytes);
  }
  return variant;
}

class ReferenceExecutable : public Executable {
public:
  Status open(const std::string &path, const RunSettings &settings) {
    if (llvm::Error error = loadMlirGraph(*context, path).moveInto(graph))
      return {DLC_BAD_FILE, toString(std::move(error))};
    limits = runtime::MemoryLimits::read(settings.memoryLimit);
    dims = inputDims(graph->lookupSymbol<func::FuncOp>("main")).takeVector();
    std::vector<std::string> dimNames;
    for (DimAttr dim : dims)
      dimNames.push_back(dim.getName().str());
    std::vector<BasicLaunch<Extent>> launches;
    for (auto [position, op] :
         llvm::enumerate(bodyOf(*graph).without_terminator()))
      if (!isa<ConstantOp>(op))
        launches.push_back(describeLaunch(op, int64_t(position)));
    description = {
        kReferenceTarget.str(),
        writeManifest(VariantLaunches{launches}, dimNames),
        1,
        dimNames,
        {dims.empty() ? describeWithMemory(*graph) : describeGraph(*graph)}};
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
    sized = describeWithMemory(*fixedAt(sizes));
    sized.dims.assign(sizes.begin(), sizes.end());
    return {};
  }

  Status prepare(const VariantDescription &sized) override {
    runtime::Message error;
    dlc_status status = limits.admit(sized.memory.total(), error);
    return {status, error.text()};
  }

  Status run(const Call &call) override {
    OwningOpRef<ModuleOp> fixed = fixedAt(call.variant->dims);
    DenseMap<Operation *, int64_t> launches;
    for (Operation &op : bodyOf(*fixed))
      if (!isa<ConstantOp>(op))
        launches.try_emplace(&op, launches.size());
    size_t inputCount = call.variant->inputs.size();
    SmallVector<const void *> inputs(call.buffers, call.buffers + inputCount);
    auto shapes = reference::interpret(
        *fixed, inputs,
        {call.buffers + inputCount, call.variant->outputs.size()},
        {call.seed, call.step, call.firstSample},
        [&](Operation *op, ArrayRef<char> result) {
          if (call.observe)
            call.observe(launches.at(op), result.data());
        });
    if (!shapes)
      return {DLC_OUT_OF_MEMORY, toString(shapes.takeError())};
    return {};
  }

private:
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
    Requirements requirements(graph->lookupSymbol<func::FuncOp>("main"));
    for (RequirementAttr requirement : requirements.list())
      if (requirement.getValue().substitute(sizeIn(sizes)).fixed() < 0)
        return requirement.getMessage().str();
    return "";
  }

  /// A copy, which shares the constants' bytes.
  OwningOpRef<ModuleOp> fixedAt(std::span<const int64_t> sizes) {
    OwningOpRef<ModuleOp> fixed = graph->clone();
    if (!dims.empty())
      substituteDims(*fixed, sizeIn(sizes));
    return fixed;
  }

  std::unique_ptr<MLIRContext> context = createContext();
  OwningOpRef<ModuleOp> graph;
  SmallVector<DimAttr, 0> dims;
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
