#include "Common/Regions.h"

#include "dlc/Dialect/Sizes.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

SmallVector<ForSlicesOp> kernel::loopsAround(Operation *op) {
  SmallVector<ForSlicesOp> loops;
  for (auto loop = op->getParentOfType<ForSlicesOp>(); loop;
       loop = loop->getParentOfType<ForSlicesOp>())
    loops.insert(loops.begin(), loop);
  return loops;
}

Extent kernel::oneIfRun(Operation *op) {
  Extent runs = 1;
  for (; op; op = op->getParentOp())
    if (auto branch = dyn_cast_if_present<SwitchOp>(op->getParentOp())) {
      unsigned number = op->getParentRegion()->getRegionNumber();
      runs = min(runs, min(oneIfAtLeast(branch.getWhich(), number),
                           oneIfAtLeast(number, branch.getWhich())));
    }
  return runs;
}

DimAttr kernel::newDim(func::FuncOp function, const Twine &stem, int64_t lowest,
                       int64_t highest) {
  llvm::SetVector<DimAttr> given = inputDims(function);
  std::string name = stem.str();
  while (
      llvm::any_of(given, [&](DimAttr dim) { return dim.getName() == name; }))
    name += "_";
  return DimAttr::get(function.getContext(),
                      StringAttr::get(function.getContext(), name), lowest,
                      highest);
}
