// What the manifest says of each launch of a plan.
#include "Common/Layout.h"
#include "Common/Regions.h"
#include "Emit/ModelPlan.h"
#include "dlc/Codegen/Manifest.h"
#include "dlc/Dialect/SourceName.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::emit;
using namespace dlc::kernel;

static BasicLaunch<Extent> describe(const LaunchPlan &launch,
                                    const KernelPlan &kernel) {
  LaunchOp op = launch.op;
  auto full = [&](Extent extent) { return atFullSlices(extent, op); };
  auto allFull = [&](Extents extents) {
    auto each = llvm::map_range(extents, full);
    return std::vector<Extent>(each.begin(), each.end());
  };
  BasicLaunch<Extent> described{
      .name = sourceName(op.getLoc()),
      .type = spell(shapedType(launch.result()).getElementType()).number,
      .shape = allFull(shapeOf(launch.result())),
      .strides = allFull(stridesOf(launch.result())),
      .kernel = kernel.name,
      .flops = launch.flops * oneIfRun(op),
      .tasks = full(launch.tasks) * oneIfRun(op),
      .threads = kernel.threads,
      .coalesced = kernel.coalesced};
  if (auto position = op->getAttrOfType<IntegerAttr>(kPinnedOpAttr))
    described.op = position.getInt();

  for (ForSlicesOp loop : loopsAround(op)) {
    described.slices = full(described.slices * loop.getSliceCount());
    described.flops = flopsOfAllSlices(described.flops, loop);
  }
  if (Attribute slicing = op->getAttr(kSlicingAttr);
      slicing && described.op >= 0)
    for (Shape left = extentsIn(slicing); !left.empty();
         left = left.drop_front(4))
      described.slicing.push_back(
          {left[0].fixed(), full(left[1]), full(left[2]), full(left[3])});
  return described;
}

/// Leaves only what is known before a run. A launch of which that is not
/// all, or that a loop repeats, completes no op.
static void coverData(BasicLaunch<Extent> &launch, Operation *op,
                      Capacities &capacities) {
  auto cover = [&](Extent &extent) {
    launch.isExact &= capacities.isKnownBeforeRun(extent);
    extent = capacities.of(extent);
  };
  for (auto loop = op->getParentOfType<LoopOp>(); loop;
       loop = loop->getParentOfType<LoopOp>()) {
    launch.op = -1;
    if (loop.getCondition() || loop.getTotal().highest() > kMaxElements) {
      launch.isExact = false;
      continue;
    }
    Extent count = atFullSlices(max(loop.getTotal(), 0), loop);
    launch.slices *= count;
    launch.flops *= count;
  }
  llvm::for_each(launch.shape, cover);
  llvm::for_each(launch.strides, cover);
  for (Extent *extent : {&launch.flops, &launch.tasks, &launch.slices})
    cover(*extent);
  if (!launch.isExact)
    launch.op = -1;
  if (launch.op < 0)
    launch.slicing.clear();
}

std::string ModelPlan::manifest() const {
  std::vector<VariantLaunches> described;
  for (const VariantPlan &variant : variants) {
    auto &[launches, definitions] = described.emplace_back();
    for (const LaunchPlan &launch : variant.launches)
      coverData(launches.emplace_back(describe(launch, kernels[launch.kernel])),
                launch.op, variant.capacities);
    for (const SlicesPlan &loop : variant.slices.values()) {
      int64_t &count = launches[loop.firstLaunch].sideBySide;
      count = std::max(count, int64_t(loop.launchCount));
    }
    for (DefineOp define : func::FuncOp(variant.main).getOps<DefineOp>())
      definitions[define.getDim()] = define.getValue();
  }
  return writeManifest(described, options.dimNames);
}
