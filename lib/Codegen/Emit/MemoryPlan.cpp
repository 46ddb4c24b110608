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
        measure(variant.capacities.of(kernel::oneIfRun(launch.op))) == 0)
      continue;
    auto full = [&](Extent extent) {
      return measure(
          variant.capacities.of(kernel::atFullSlices(extent, launch.op)));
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

static MemoryReport emptyReport(const ModelPlan &plan,
                                const Footprint &footprint, int threads) {
  return {{.weights = plan.weights.size(),
           .code = uint64_t(footprint.codeBytes),
           .stack = uint64_t(threads * footprint.stackBytes)},
          threads};
}

/// Raises each line of `report` to what `variant` needs.
static void cover(MemoryReport &report, const ModelPlan &plan,
                  const VariantPlan &variant, int64_t sharedBytes,
                  int64_t threadBytes, int64_t arenaBytes, Measure measure,
                  Measure measureBuffers) {
  Extent inputs, outputs;
  for (auto [index, tensor] :
       llvm::enumerate(ArrayRef(variant.tensors).drop_back(plan.stateCount())))
    (index < plan.inputCount ? inputs : outputs) += tensor.bytes();
  if (plan.options.target.isGpu())
    report.device =
        std::max<uint64_t>(report.device, report.weights + arenaBytes);
  report.inputs = std::max<uint64_t>(report.inputs, measure(inputs));
  report.outputs = std::max<uint64_t>(report.outputs, measure(outputs));
  uint64_t workspace = std::max(sharedBytes + report.threads * threadBytes,
                                kernel::kBufferAlignment);
  if (workspace > report.workspace) {
    report.workspace = workspace;
    report.largestBuffers = largestBuffers(variant, measureBuffers);
  }
}

namespace {

/// The values of a variant's extents at one set of sizes.
class Evaluator {
public:
  Evaluator(const VariantPlan &variant, function_ref<int64_t(DimAttr)> sizeOf) {
    for (Extent size : variant.sizes)
      if (!size.isFixed())
        values[size.asDim()] = sizeOf(size.asDim());
    for (auto define : func::FuncOp(variant.main).getOps<kernel::DefineOp>())
      values.insert({define.getDim(), (*this)(define.getValue())});
  }

  int64_t operator()(Extent extent) const {
    return extent.substitute([&](DimAttr dim) { return values.at(dim); })
        .fixed();
  }

private:
  DenseMap<DimAttr, int64_t> values;
};

} // namespace

MemoryReport emit::reportRanges(const ModelPlan &plan,
                                ArrayRef<Program> programs,
                                const Footprint &footprint, int threads) {
  MemoryReport report = emptyReport(plan, footprint, threads);
  for (auto [variant, program] : llvm::zip_equal(plan.variants, programs))
    cover(
        report, plan, variant, program.mostSharedBytes, program.mostThreadBytes,
        program.mostArenaBytes, [](Extent extent) { return extent.highest(); },
        Evaluator(variant, [](DimAttr dim) { return dim.getHighest(); }));
  return report;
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
emit::reportSizes(const ModelPlan &plan, ArrayRef<Program> programs,
                  const Footprint &footprint, int threads,
                  const std::map<std::string, int64_t> &given) {
  std::map<std::string, int64_t> sizes = given;
  for (DimAttr bound : plan.bounds)
    sizes.try_emplace(bound.getName().str(), bound.getHighest());
  const VariantPlan *variant = nullptr;
  if (llvm::Error error = findVariant(plan, sizes).moveInto(variant))
    return error;
  Evaluator measure(*variant,
                    [&](DimAttr dim) { return sizes.at(dim.getName().str()); });
  for (RequirementAttr requirement : variant->requirements)
    if (measure(requirement.getValue()) < 0)
      return userError("{0}", requirement.getMessage().getValue());

  MemoryReport report = emptyReport(plan, footprint, threads);
  cover(report, plan, *variant, measure(variant->sharedBytes),
        programs[variant - plan.variants.data()].ownBytes +
            measure(variant->shareBytes),
        measure(DeviceArena(plan, *variant).bytes), measure, measure);
  if (plan.version() >= DLC_RANGES_VERSION)
    report.weights = measure(variant->weightsBytes);
  return report;
}
