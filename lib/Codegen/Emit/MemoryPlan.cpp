#include "Emit/MemoryPlan.h"

#include "Common/Layout.h"
#include "Common/Regions.h"
#include "Emit/DeviceArena.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Support/Error.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::emit;

using Measure = function_ref<int64_t(Extent)>;

static std::vector<MemoryReport::Buffer>
largestBuffers(const VariantPlan &variant, Measure measure) {
  constexpr size_t kListed = 10;
  std::vector<MemoryReport::Buffer> buffers;
  for (const LaunchPlan &launch : variant.launches) {
    if (launch.arguments.back().space != ENTRY_WORKSPACE ||
        measure(kernel::oneIfRun(launch.op)) == 0)
      continue;
    auto full = [&](Extent extent) {
      return measure(kernel::atFullSlices(extent, launch.op));
    };
    std::string type;
    for (Extent extent : shapeOf(launch.result()))
      type += std::to_string(full(extent)) + "x";
    type += llvm::formatv("{0}",
                          kernel::shapedType(launch.result()).getElementType());
    buffers.push_back({sourceName(launch.op->getLoc()), type,
                       full(tensorBytes(launch.result().getType()))});
  }
  llvm::sort(buffers, [](auto &a, auto &b) { return a.bytes > b.bytes; });
  buffers.resize(std::min(buffers.size(), kListed));
  return buffers;
}

static MemoryReport report(const ModelPlan &plan,
                           ArrayRef<VariantPlan> variants,
                           const Footprint &footprint, int threads,
                           Measure measure) {
  MemoryReport report{{.weights = plan.weights.size(),
                       .code = uint64_t(footprint.codeBytes),
                       .stack = uint64_t(threads * footprint.stackBytes)},
                      threads};
  for (const VariantPlan &variant : variants) {
    Extent inputs, outputs;
    for (auto [index, tensor] : llvm::enumerate(variant.tensors))
      (index < plan.inputCount ? inputs : outputs) += tensorBytes(tensor.type);
    if (plan.options.target.isGpu())
      report.device = std::max<uint64_t>(
          report.device, report.weights + measure(DeviceArena(variant).bytes));
    report.inputs = std::max<uint64_t>(report.inputs, measure(inputs));
    report.outputs = std::max<uint64_t>(report.outputs, measure(outputs));
    if (uint64_t bytes = measure(variant.workspaceBytes(threads));
        bytes > report.workspace) {
      report.workspace = bytes;
      report.largestBuffers = largestBuffers(variant, measure);
    }
  }
  return report;
}

MemoryReport emit::reportRanges(const ModelPlan &plan,
                                const Footprint &footprint, int threads) {
  return report(plan, plan.variants, footprint, threads,
                [](Extent extent) { return extent.highest(); });
}

/// As `find_variant` in the entry.
static llvm::Expected<const VariantPlan *>
findVariant(const ModelPlan &plan,
            const std::map<std::string, int64_t> &sizes) {
  ArrayRef<std::string> names = plan.options.dimNames;
  for (const std::string &name : llvm::make_first_range(sizes))
    if (!llvm::is_contained(names, name))
      return userError("the model has no dimension '{0}'", name);
  SmallVector<const VariantPlan *> left(
      llvm::make_pointer_range(plan.variants));
  for (auto [dim, name] : llvm::enumerate(names)) {
    auto given = sizes.find(name);
    Extent first = left.front()->sizes[dim];
    if (given == sizes.end() &&
        llvm::any_of(left, [&](const VariantPlan *each) {
          return each->sizes[dim] != first || !first.isFixed();
        }))
      return userError("the dimension '{0}' needs a size", name);
    llvm::erase_if(left, [&](const VariantPlan *each) {
      return given != sizes.end() &&
             (given->second < each->sizes[dim].lowest() ||
              given->second > each->sizes[dim].highest());
    });
    if (left.empty())
      return userError("{0}", plan.rangeRefusal(dim));
  }
  return left.front();
}

llvm::Expected<MemoryReport>
emit::reportSizes(const ModelPlan &plan, const Footprint &footprint,
                  int threads, const std::map<std::string, int64_t> &sizes) {
  const VariantPlan *variant = nullptr;
  if (llvm::Error error = findVariant(plan, sizes).moveInto(variant))
    return error;
  DenseMap<DimAttr, int64_t> values;
  auto measure = [&](Extent extent) {
    return extent.substitute([&](DimAttr dim) { return values.at(dim); })
        .fixed();
  };
  for (auto [name, size] :
       llvm::zip_equal(plan.options.dimNames, variant->sizes))
    if (!size.isFixed())
      values[size.asDim()] = sizes.at(name);
  for (auto define : func::FuncOp(variant->main).getOps<kernel::DefineOp>())
    values.insert({define.getDim(), measure(define.getValue())});
  for (RequirementAttr requirement : variant->requirements)
    if (measure(requirement.getValue()) < 0)
      return userError("{0}", requirement.getMessage().getValue());

  MemoryReport exact = report(plan, *variant, footprint, threads, measure);
  if (plan.hasRanges())
    exact.weights = measure(variant->weightsBytes);
  return exact;
}
