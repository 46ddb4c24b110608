#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/NetworkOps.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Dialect/SortOps.h"
#include "dlc/Dialect/SourceName.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace dlc;

SmallVector<Block *> dlc::tensorBlocks(Operation *root) {
  SmallVector<Block *> blocks;
  auto add = [&](Operation *parent) {
    for (Region &region : parent->getRegions())
      llvm::append_range(blocks, llvm::make_pointer_range(region));
  };
  add(root);
  for (size_t next = 0; next < blocks.size(); ++next)
    for (Operation &op : *blocks[next])
      if (isa<SwitchOp, LoopOp>(op))
        add(&op);
  return blocks;
}

static SmallVector<DimAttr> dimsMeasuredIn(Region &region) {
  return llvm::map_to_vector(region.getOps<MeasureOp>(),
                             [](MeasureOp op) { return op.getDim(); });
}

SmallVector<DimAttr> dlc::dimsGivenBy(Operation *op) {
  SmallVector<DimAttr> dims;
  if (auto measure = dyn_cast<MeasureOp>(op)) {
    dims.push_back(measure.getDim());
  } else if (auto loop = dyn_cast<LoopOp>(op)) {
    dims.push_back(loop.getIndex());
    for (Extent size : loop.getSizes())
      dims.push_back(size.asDim());
  } else if (isa<SwitchOp>(op)) {
    dims = dimsMeasuredIn(op->getRegion(0));
    for (Region &region : op->getRegions().drop_front())
      llvm::erase_if(dims, [own = dimsMeasuredIn(region)](DimAttr dim) {
        return !llvm::is_contained(own, dim);
      });
  }
  return dims;
}

SmallVector<DimAttr> dlc::boundsOf(func::FuncOp function) {
  SmallVector<DimAttr> bounds;
  if (Attribute list = function->getAttr(DlcDialect::kBoundsAttr))
    for (Extent bound : extentsIn(list))
      if (!bound.isFixed())
        bounds.push_back(bound.asDim());
  return bounds;
}

DimAttr dlc::boundOf(Operation *op) {
  auto loop = dyn_cast<LoopOp>(op);
  DimAttr limit =
      (loop ? loop.getRoom().value_or(0) : cast<MeasureOp>(op).getAtMost())
          .asDim();
  return llvm::is_contained(boundsOf(op->getParentOfType<func::FuncOp>()),
                            limit)
             ? limit
             : nullptr;
}

std::string dlc::refusalOf(Operation *op) {
  std::string node = sourceName(op->getLoc());
  DimAttr bound = boundOf(op);
  if (auto loop = dyn_cast<LoopOp>(op))
    return bound ? llvm::formatv("node '{0}' takes more iterations than the "
                                 "bound '{1}'",
                                 node, bound.getName().getValue())
                       .str()
                 : llvm::formatv("node '{0}' takes more than {1} iterations",
                                 node, loop.getRoom().value_or(0));
  auto measure = cast<MeasureOp>(op);
  return llvm::formatv("node '{0}' needs a size that is not from {1} to {2}",
                       node, measure.getDim().getLowest(),
                       bound ? "the bound '" + bound.getName().str() + "'"
                             : llvm::formatv("{0}", measure.getAtMost()).str());
}

std::optional<unsigned> dlc::updatedInput(func::FuncOp function,
                                          unsigned result) {
  Attribute name = function.getResultAttr(result, DlcDialect::kUpdatesAttr);
  for (unsigned input = 0; name && input < function.getNumArguments(); ++input)
    if (function.getArgAttr(input, DlcDialect::kNameAttr) == name)
      return input;
  return std::nullopt;
}

/// Whether `op` needs version 5.
static bool isNarrowArithmetic(Operation *op) {
  auto isNewType = [](Type type) {
    Type element = getElementTypeOrSelf(type);
    return isStorageOnly(element) &&
           (elementBytes(element) == 1 || type.isF16());
  };
  return isa<QuantizeOp, DequantizeOp>(op) ||
         (isa<ContractOp, GemmOp, ConvOp>(op) &&
          !tensorType(op->getResult(0)).getElementType().isFloat()) ||
         llvm::any_of(op->getOperandTypes(), isNewType) ||
         llvm::any_of(op->getResultTypes(), isNewType);
}

int64_t dlc::versionNeeded(func::FuncOp function) {
  Block &body = function.front();
  if (function
          .walk([](Operation *op) {
            return isNarrowArithmetic(op) ? WalkResult::interrupt()
                                          : WalkResult::advance();
          })
          .wasInterrupted())
    return 5;
  auto updates = [&](unsigned result) {
    return function.getResultAttr(result, DlcDialect::kUpdatesAttr);
  };
  auto findNewOp = [](Operation *op) {
    auto scatter = dyn_cast<ScatterRowsOp>(op);
    return isa<CustomGradientOp>(op) || (scatter && scatter.readsOwnRows())
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (llvm::any_of(llvm::seq(function.getNumResults()), updates) ||
      function.walk(findNewOp).wasInterrupted())
    return 4;
  if (llvm::any_of(
          body, [](Operation &op) { return isProgramOp(&op) || isRowOp(&op); }))
    return 3;
  return !inputDims(function).empty() ||
                 llvm::any_of(body, llvm::IsaPred<ExtentOp, ChooseOp>)
             ? 2
             : 1;
}

LoopOp dlc::withResultTypes(LoopOp loop, TypeRange types) {
  OperationState state(loop.getLoc(), loop->getName(), loop->getOperands(),
                       types, loop->getAttrs());
  state.addRegion()->takeBody(loop.getRegion());
  return cast<LoopOp>(OpBuilder(loop).create(state));
}

static Operation *withoutUnusedRows(LoopOp loop) {
  llvm::BitVector unused;
  SmallVector<Value> kept;
  for (OpResult result : loop.getResults()) {
    unused.push_back(!loop.isCarried(result.getResultNumber()) &&
                     result.use_empty());
    if (!unused.back())
      kept.push_back(result);
  }
  if (unused.none())
    return loop;
  loop.getBody()->getTerminator()->eraseOperands(unused);
  LoopOp shorter = withResultTypes(loop, ValueRange(kept).getTypes());
  for (auto [old, result] : llvm::zip_equal(kept, shorter.getResults()))
    old.replaceAllUsesWith(result);
  loop.erase();
  return shorter;
}

/// `needed` holds the dimensions that later ops use. It is null if no op gives
/// any.
static void eraseUnused(Block &block, llvm::SetVector<DimAttr> *needed) {
  for (Operation *next = block.empty() ? nullptr : &block.back(); next;) {
    Operation *op = std::exchange(next, next->getPrevNode());
    if (isa<MeasureOp, SwitchOp, LoopOp>(op)
            ? op->use_empty() &&
                  llvm::none_of(dimsGivenBy(op),
                                [&](DimAttr dim) { return needed->count(dim); })
            : isOpTriviallyDead(op)) {
      op->erase();
    } else if (isa<SwitchOp, LoopOp>(op)) {
      if (auto loop = dyn_cast<LoopOp>(op))
        op = withoutUnusedRows(loop);
      needed->insert_range(ownDimsOf(op));
      for (Region &region : op->getRegions())
        eraseUnused(region.front(), needed);
    } else if (needed) {
      needed->insert_range(dimsOf(op));
    }
  }
}

void dlc::eraseUnusedOps(Block &body) {
  llvm::SetVector<DimAttr> needed;
  eraseUnused(body, llvm::any_of(llvm::make_pointer_range(body), isProgramOp)
                        ? &needed
                        : nullptr);
}
