// The routines whose vectors run across columns that share nothing.
#include "CPU/Generators.h"
#include "CPU/RowBuilder.h"
#include "CPU/VectorMemory.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Gives each task as many units of `elements` as are worth a task.
static KernelNeeds forEachUnit(KernelBuilder &b, const Shape &counts,
                               Extent elements,
                               function_ref<void(const Point &)> body) {
  constexpr int64_t kElementsOfTask = 8192;
  Extent units = product(counts),
         perTask = ceilDiv(kElementsOfTask, max(elements, 1));
  Index first = b.task() * perTask;
  b.loop(b.minimum(perTask, units - first), 1, [&](const Index &number) {
    body(b.delinearize(first + number, counts));
  });
  return {ceilDiv(units, perTask)};
}

/// A unit is some columns of one batch entry. Its task applies the updates to
/// them in order, so rows that repeat need no lock.
KernelNeeds kernel::emitScatter(RoutineOp op, const Target &target) {
  constexpr int64_t kColumnBlock = 256;
  ShapedType type = shapedType(op.getDest());
  Type element = scalarType(type.getElementType());
  Shape shape = shapeOf(type);
  Extent rows = shape[1], width = shape[2],
         updates = shapeOf(op.getInputs()[0])[1];
  Shape unitCounts = {shape[0], ceilDiv(width, kColumnBlock)};

  KernelBuilder b(op->getParentOfType<func::FuncOp>(), target,
                  VectorLanes(target, element));
  // The loops are the row, counted over the whole batch, and the column.
  Shape extents = {kMaxElements, width};
  VectorMemory memory(b, extents, /*vectorLoop=*/1);
  bool readsOwnRows = shapeOf(op.getInputs()[1]).size() == 2;
  Stream to{op.getDest(), element, {{width, 1}}};
  Stream from =
      readsOwnRows ? to : Stream{op.getInputs()[1], element, to.offset};
  TypedAttr zero = b.getZeroAttr(element);
  auto scatterRow = [&](const Point &unit, const Index &number) {
    Index update = unit[0] * updates + number;
    Value exists;
    auto rowIn = [&](Value numbers) {
      Value row = LLVM::LoadOp::create(
          b, b.getI64Type(),
          b.advance(b.addressOf(numbers), b.getI64Type(), update));
      exists = b.both(exists, b.compare(arith::CmpIPredicate::ult, row, rows));
      return unit[0] * rows + row;
    };
    Point place = {rowIn(op.getInputs()[0]), {}};
    Point source = {readsOwnRows ? rowIn(op.getInputs()[1]) : update, {}};
    auto apply = [&](ArrayRef<Columns> tile) {
      Value value =
          memory.load(from, source, tile.front(), zero, !readsOwnRows);
      if (std::optional<Combiner> combiner = op.getCombiner())
        value = combine(
            b, b.getLoc(), *combiner, type.getElementType().isUnsignedInteger(),
            memory.load(to, place, tile.front(), zero, false), value);
      memory.store(to, place, tile.front(), value);
    };
    b.onlyIf(exists, [&] {
      b.forEachColumnTile(b.blockAt(unit[1], kColumnBlock, width), 1, apply);
    });
  };
  // However short, a row may wait for a line of memory.
  constexpr int64_t kLeastOfRow = 32;
  return forEachUnit(b, unitCounts,
                     updates * max(min(width, kColumnBlock), kLeastOfRow),
                     [&](const Point &unit) {
                       b.loop(updates, 1, [&](const Index &number) {
                         scatterRow(unit, number);
                       });
                     });
}

/// A chain along the last axis is scalar. Those of its groups overlap in time.
static KernelNeeds emitRowPrefix(RoutineOp op, const Target &target,
                                 Extent length) {
  RowBuilder b(op, target);
  return {b.forEachRow(length, [&](const Index &row) {
    Array input = b.arrayOf(op.getInputs()[0], row * length);
    Array output = b.arrayOf(op.getDest(), row * length);
    auto load = [&](const Index &at) { return Values{b.load(input, at)}; };
    auto store = [&](const Index &at, const Values &values) {
      b.store(output, at, values.front());
    };
    PrefixWalk{b,    op,   length, {b.constant(PrefixWalk::identity(op))},
               load, store}
        .all();
  })};
}

KernelNeeds kernel::emitPrefix(RoutineOp op, const Target &target) {
  constexpr int64_t kColumnBlock = 64, kVectors = 2;
  Shape shape = aroundAxis(op.getDest(), op.getAxis());
  Extent length = shape[1], width = shape[2];
  if (op.getAxis() + 1 == shapeOf(op.getDest()).size())
    return emitRowPrefix(op, target, length);

  Type element = scalarType(elementOf(op.getDest()));
  KernelBuilder b(op->getParentOfType<func::FuncOp>(), target,
                  VectorLanes(target, element));
  // The loops are the row, counted over all outer axes, and the column.
  Shape extents = {kMaxElements, width};
  VectorMemory memory(b, extents, /*vectorLoop=*/1);
  Stream from{op.getInputs()[0], element, {{width, 1}}};
  Stream to{op.getDest(), element, {{width, 1}}};
  TypedAttr identity = PrefixWalk::identity(op);
  auto walk = [&](const Index &firstRow, ArrayRef<Columns> tile) {
    auto load = [&](const Index &at) {
      return llvm::map_to_vector<6>(tile, [&](const Columns &columns) {
        return memory.load(from, {firstRow + at, {}}, columns, identity, true);
      });
    };
    auto store = [&](const Index &at, const Values &vectors) {
      for (auto [columns, vector] : llvm::zip_equal(tile, vectors))
        memory.store(to, {firstRow + at, {}}, columns, vector);
    };
    PrefixWalk{b,    op,   length, Values(tile.size(), b.splat(identity)),
               load, store}
        .all();
  };

  return forEachUnit(
      b, {shape[0], ceilDiv(width, kColumnBlock)},
      length * min(width, kColumnBlock), [&](const Point &unit) {
        b.forEachColumnTile(
            b.blockAt(unit[1], kColumnBlock, width), kVectors,
            [&](ArrayRef<Columns> tile) { walk(unit[0] * length, tile); });
      });
}
