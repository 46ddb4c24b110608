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
      : tiles(op.getTilesAttr()), work(op, target), model(work.model),
        b(op->getParentOfType<func::FuncOp>(), target, work.lanes),
        tileEmitter(b, op, model),
        rowLoops(model.rowLoops(tiles.getRowLoops())),
        outerLoops(model.outerLoops(tiles.getRowLoops())),
        rowCount(model.pointsOf(rowLoops)) {}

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
    Cut cut = chooseCut();
    Index first = b.quotient(b.firstPiece, cut.pieces);
    Index end = b.minimum(
        b.quotient(Index(b.endPiece) + cut.pieces - 1, cut.pieces), units);
    b.loop(end - first, 1, [&](const Index &unit) {
      Point digits = b.delinearize(first + unit, unitCounts);
      columnStretch = b.blockAt(digits[columnDigit], tiles.getColumnBlock(),
                                model.columns());
      digits.erase(digits.begin() + columnDigit);
      rowStretch = b.blockAt(digits[rowDigit], tiles.getRowBlock(), rowCount);
      digits.erase(digits.begin() + rowDigit);
      origin.assign(model.extents.size(), Index());
      for (auto [loop, digit] : llvm::zip_equal(outerLoops, digits))
        origin[loop] = digit;
      keepOwnPieces(cut, first + unit);
      emitUnit();
    });
    return {ceilDiv(units, perTask), tileEmitter.scratchBytes(),
            min(perTask, units) * cut.pieces, fewestPieces(cut)};
  }

private:
  /// A unit falls into `pieces` of `size` rows or columns, which is one tile's.
  struct Cut {
    bool isOfRows;
    int64_t size;
    Extent pieces;
  };

  Cut chooseCut() const {
    int64_t height = tiles.getRows(), width = tiles.getVectors() * b.lanes.most;
    Cut rows{true, height, ceilDiv(tiles.getRowBlock(), height)};
    Cut columns{false, width, ceilDiv(tiles.getColumnBlock(), width)};
    return rows.pieces.typical() >= columns.pieces.typical() ? rows : columns;
  }

  int64_t fewestPieces(const Cut &cut) const {
    int64_t unitWork = work.unitWork(tiles.getRowLoops(), tiles.getRowBlock(),
                                     tiles.getColumnBlock())
                           .typical();
    return ceilDiv(work.leastTaskWork(tiles.getRowLoops()).typical(),
                   std::max<int64_t>(unitWork / cut.pieces.typical(), 1));
  }

  /// A call may start and end within a unit.
  void keepOwnPieces(const Cut &cut, const Index &unit) {
    if (cut.pieces == 1)
      return;
    Stretch &stretch = cut.isOfRows ? rowStretch : columnStretch;
    Index first = b.firstPiece, before = unit * cut.pieces;
    Index skipped = b.value(first - b.minimum(first, before));
    Index end =
        b.minimum((Index(b.endPiece) - before) * cut.size, stretch.length);
    // LLVM would carry these formulas into every address, and compile slowly.
    Index tile = b.quotient(stretch.first, cut.size) + skipped;
    stretch.first = Index(b.opaque(b.value(tile))) * cut.size;
    stretch.length =
        b.opaque(b.value(end - b.minimum(skipped * cut.size, end)));
  }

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
          tile.number = b.quotient(columns.front().first - columnStretch.first,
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
      auto pointOfRow = [&](const Index &row) {
        return rows.used ? pointOf(rows.first + b.minimum(row, *rows.used - 1))
                         : pointBelow(rows.first, row);
      };
      body({pointOfRow, rows.size, {}, rows.number, rows.used});
    };
    // A lower tile than this would leave the pipes idle, and be no faster.
    int64_t low = ceilDiv(kChainsToFillPipes, tiles.getVectors());
    // But a cache is mostly read for the few heads of one token.
    if (work.readsCache())
      low = std::clamp<int64_t>(tiles.getRows() / 2, 1, low);
    b.forEachTile(rowStretch, tiles.getRows(), [&](const Span &rows) {
      if (!rows.used || 2 * low > rows.size)
        return emitTile(rows);
      b.choose(
          b.compare(arith::CmpIPredicate::sle, *rows.used, low),
          [&] {
            return emitTile({rows.first, rows.number, low, rows.used}),
                   Values();
          },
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
    b.forEachColumnTile(columnStretch, tiles.getVectors(), body);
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
  Workload work;
  const LoopModel &model;
  KernelBuilder b;
  TileEmitter tileEmitter;
  ArrayRef<size_t> rowLoops;
  SmallVector<size_t> outerLoops;
  Extent rowCount;

  /// Of the unit being built.
  Point origin;
  Stretch rowStretch, columnStretch;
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
    kernel->setAttr(kPiecesAttr, ExtentAttr::get(&getContext(), needs.pieces));
    kernel->setAttr(kFewestPiecesAttr,
                    builder.getI64IntegerAttr(needs.fewestPieces));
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
