#include "Common/Regions.h"

#include "dlc/Dialect/Sizes.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

SmallVector<ForSlicesOp> kernel::loopsAround(Operation *op) {
  SmallVector<ForSlicesOp> loops;
  for (auto loop = op->getParentOfType<ForSlicesOp>(); loop;
       loop = loop->getParentOfType<ForSlicesOp>())
    loops.push_back(loop);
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

DenseMap<Operation *, OpOperand *> kernel::opsOfAlternatives(Block &block) {
  DenseMap<Operation *, OpOperand *> served;
  for (Operation &op : llvm::reverse(block)) {
    auto alternatives = llvm::map_to_vector(op.getUses(), [&](OpOperand &use) {
      return isa<ChooseOp>(use.getOwner()) ? &use
                                           : served.lookup(use.getOwner());
    });
    if (!alternatives.empty() && alternatives.front() &&
        llvm::all_equal(alternatives))
      served[&op] = alternatives.front();
  }
  return served;
}

Definitions::Definitions(func::FuncOp function, Block &block)
    : function(function), block(block) {
  for (DefineOp define : block.getOps<DefineOp>())
    record(define);
}

void Definitions::record(DefineOp define) {
  last = define;
  names[define.getValue()] = define.getDim();
  typicalValues.insert({define.getDim(), typical(define.getValue())});
}

int64_t Definitions::typical(Extent extent) const {
  return extent
      .substitute([&](DimAttr dim) {
        return typicalValues.contains(dim) ? Extent(typicalValues.at(dim))
                                           : dim;
      })
      .typical();
}

Extent Definitions::name(StringRef stem, Extent value) {
  if (value.isFixed() || value.asDim())
    return value;
  if (DimAttr known = names.lookup(value))
    return known;
  llvm::SetVector<DimAttr> dims, given = inputDims(function);
  value.collectDims(dims);
  if (!llvm::all_of(dims, [&](DimAttr dim) {
        return given.contains(dim) || typicalValues.contains(dim);
      }))
    return value;
  DimAttr dim = newDim(function, stem + Twine(names.size()),
                       std::max<int64_t>(value.lowest(), 0),
                       std::max<int64_t>(value.highest(), 0));
  OpBuilder builder(function.getContext());
  builder.setInsertionPointToStart(&block);
  if (last)
    builder.setInsertionPointAfter(last);
  record(DefineOp::create(builder, function.getLoc(), dim, value));
  return dim;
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
