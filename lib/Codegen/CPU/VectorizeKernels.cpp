#include "CPU/Generators.h"
#include "CPU/TileEmitter.h"
#include "CPU/Workload.h"
#include "dlc/Codegen/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace dlc {
#define GEN_PASS_DEF_VECTORIZEKERNELS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// The loops around the register tiles of a nest, as its `tiles` describe them.
class NestEmitter {
public:
  NestEmitter(NestOp op, const Target &target)
      : tiles(op.getTilesAttr()), model(op),
        b(op->getParentOfType<func::FuncOp>(), target, VectorLanes(target, op)),
        tileEmitter(b, op, model),
        rowLoops(model.rowLoops(tiles.getRowLoops())),
        outerLoops(model.outerLoops(tiles.getRowLoops())),
        rowCount(model.pointsOf(rowLoops)), readsCache(op.getTermsInside()) {}

  KernelNeeds emit() {
    Shape unitCounts = extentsOf(outerLoops);
    size_t rowDigit = tiles.getSweep() == Sweep::Bands ? outerLoops.size() - 1
                                                       : outerLoops.size();
    unitCounts.insert(unitCounts.begin() + rowDigit,
                      blocksOf(rowCount, tiles.getRowBlock()));
    size_t columnDigit =
        tiles.getSweep() == Sweep::Strips ? 0 : unitCounts.size();
    unitCounts.insert(unitCounts.begin() + columnDigit,
                      blocksOf(model.columns(), tiles.getColumnBlock()));
    Extent units = product(unitCounts), perTask = tiles.getTaskUnits();
    Index first = Index(b.task) * perTask;
    Index count = surely::multipleOf(units, perTask)
                      ? Index(perTask)
                      : b.minimum(perTask, Index(units) - first);
    b.loop(count, 1, [&](const Index &unit) {
      Point digits = b.delinearize(first + unit, unitCounts);
      firstColumn = digits[columnDigit] * tiles.getColumnBlock();
      digits.erase(digits.begin() + columnDigit);
      firstRow = digits[rowDigit] * tiles.getRowBlock();
      digits.erase(digits.begin() + rowDigit);
      origin.assign(model.extents.size(), Index());
      for (auto [loop, digit] : llvm::zip_equal(outerLoops, digits))
        origin[loop] = digit;
      emitUnit();
    });
    return {ceilDiv(units, perTask), tileEmitter.scratchBytes()};
  }

private:
  /// A fixed 1 spares the kernel a division.
  static Extent blocksOf(Extent count, Extent block) {
    return count.lowest() > 0 && surely::atLeast(block, count)
               ? 1
               : ceilDiv(count, block);
  }

  Shape extentsOf(ArrayRef<size_t> loops) const {
    return llvm::map_to_vector(
        loops, [&](size_t loop) { return model.extents[loop]; });
  }

  void emitUnit() {
    switch (tiles.getSweep()) {
    case Sweep::Rows:
    case Sweep::Bands:
    case Sweep::Strips:
      return forEachRowTile([&](Tile tile) { sweepRow(std::move(tile)); });
    case Sweep::Slabs:
      return forEachRowTile([&](Tile tile) { sweepSlabs(std::move(tile)); });
    case Sweep::Panels:
    case Sweep::Decoded:
      return sweepPanels();
    }
  }

  void sweepRow(Tile tile) {
    tile.number = Index();
    forEachColumnTile([&](ArrayRef<Columns> columns) {
      tile.columns = columns;
      forEachBlock(
          [&](const BlockPosition &block) { tileEmitter.emit(tile, block); });
    });
  }

  void sweepSlabs(Tile tile) {
    forEachBlock([&](const BlockPosition &block) {
      Extent size = model.block.front();
      Index terms = b.minimum(size, Index(model.over().front()) -
                                        (block.first + block.number) * size);
      b.loop(terms, tiles.getUnroll(), [&](const Index &first) {
        forEachColumnTile([&](ArrayRef<Columns> columns) {
          tile.columns = columns;
          tile.number = b.quotient(columns.front().first - firstColumn,
                                   tiles.getVectors() * b.lanes.least);
          tileEmitter.emitSlab(tile, block, first, terms);
        });
      });
    });
  }

  void sweepPanels() {
    forEachColumnTile([&](ArrayRef<Columns> columns) {
      forEachBlock([&](const BlockPosition &block) {
        if (tiles.getSweep() == Sweep::Decoded)
          tileEmitter.decode(
              {[&](const Index &) { return origin; }, 1, columns}, block);
        forEachRowTile([&](Tile tile) {
          tile.columns = columns;
          tileEmitter.emit(tile, block);
        });
      });
    });
  }

  void forEachRowTile(function_ref<void(Tile)> body) {
    auto emitTile = [&](const Span &rows) {
      Index top = firstRow + rows.number * tiles.getRows();
      auto pointOfRow = [&](const Index &row) {
        return rows.used ? pointOf(top + b.minimum(row, *rows.used - 1))
                         : pointBelow(top, row);
      };
      body({pointOfRow, rows.size, {}, rows.number, rows.used});
    };
    // A lower tile than this would leave the pipes idle, and be no faster.
    int64_t low = ceilDiv(kChainsToFillPipes, tiles.getVectors());
    // But a cache is mostly read for the few heads of one token.
    if (readsCache)
      low = std::clamp<int64_t>(tiles.getRows() / 2, 1, low);
    b.forEachTile(
        firstRow, tiles.getRowBlock(), rowCount, tiles.getRows(),
        [&](const Span &rows) {
          if (!rows.used || 2 * low > rows.size)
            return emitTile(rows);
          b.choose(
              b.compare(arith::CmpIPredicate::sle, *rows.used, low),
              [&] { return emitTile({rows.number, low, rows.used}), Values(); },
              [&] { return emitTile(rows), Values(); });
        });
  }

  Point pointBelow(const Index &top, const Index &row) {
    if (!row.isFixed() || rowLoops.empty() ||
        areFixed(extentsOf(rowLoops).drop_front()))
      return pointOf(top + row);
    Point point = pointOf(top);
    for (int64_t i = 0; i < row.constant.fixed(); ++i)
      stepRow(point);
    return point;
  }

  /// Carrying is much cheaper than dividing by a size that only the run knows.
  void stepRow(Point &point) {
    Index carry = 1;
    for (size_t loop : llvm::reverse(rowLoops.drop_front())) {
      Index next = point[loop] + carry;
      Value wraps =
          b.compare(arith::CmpIPredicate::eq, next, model.extents[loop]);
      point[loop] = b.select(wraps, 0, next);
      carry = b.pure<arith::ExtUIOp>(b.indexType, wraps);
    }
    point[rowLoops.front()] += carry;
  }

  Point pointOf(const Index &row) {
    Point point = origin;
    for (auto [loop, digit] :
         llvm::zip_equal(rowLoops, b.delinearize(row, extentsOf(rowLoops))))
      point[loop] = digit;
    return point;
  }

  void forEachColumnTile(function_ref<void(ArrayRef<Columns>)> body) {
    b.forEachColumnTile(firstColumn, tiles.getColumnBlock(), model.columns(),
                        tiles.getVectors(), body);
  }

  void forEachBlock(function_ref<void(const BlockPosition &)> body) {
    Index first, count = product(model.blockCounts());
    if (model.partBlocks != 0) {
      first = origin.front() * model.partBlocks;
      count = b.minimum(model.partBlocks, count - first);
    }
    b.loop(count, 1,
           [&](const Index &number) { body({number, first, count}); });
  }

  TilesAttr tiles;
  LoopModel model;
  KernelBuilder b;
  TileEmitter tileEmitter;
  ArrayRef<size_t> rowLoops;
  SmallVector<size_t> outerLoops;
  Extent rowCount;
  bool readsCache;

  /// Of the unit being built.
  Point origin;
  Index firstRow, firstColumn;
};

KernelNeeds emit(Operation *op, const Target &target) {
  auto routine = dyn_cast<RoutineOp>(op);
  if (!routine)
    return NestEmitter(cast<NestOp>(op), target).emit();
  switch (routine.getKind()) {
  case Routine::Scatter:
    return emitScatter(routine, target);
  case Routine::Sort:
    return emitSort(routine, target);
  case Routine::Suppress:
    return emitSuppress(routine, target);
  default:
    return emitPrefix(routine, target);
  }
}

struct VectorizeKernels : dlc::impl::VectorizeKernelsBase<VectorizeKernels> {
  using Base::Base;

  void vectorize(ModuleOp kernel, const Target &target) {
    auto source = *kernel.getOps<func::FuncOp>().begin();
    Operation *op = source.front().getTerminator()->getPrevNode();
    auto nest = dyn_cast<NestOp>(op);
    if (nest && !nest.getTiles()) {
      nest.emitOpError("has no tiles; run --dlc-choose-tiles first");
      return signalPassFailure();
    }
    KernelNeeds needs = emit(op, target);
    source.erase();
    Builder builder(kernel);
    kernel->setAttr(kTasksAttr, ExtentAttr::get(&getContext(), needs.tasks));
    kernel->setAttr(kScratchAttr,
                    builder.getI64IntegerAttr(needs.scratchBytes));
  }

  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    for (ModuleOp kernel : kernelsOf(getOperation()))
      if (!kernel->hasAttr(kTasksAttr))
        vectorize(kernel, *target);
  }
};

} // namespace
