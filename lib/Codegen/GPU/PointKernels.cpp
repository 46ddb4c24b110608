// Kernels whose threads share nothing.
#include "GPU/Generators.h"
#include "GPU/NestBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Gives each of `count` numbers to a thread of its own.
Grid forEachThread(ThreadBuilder &b, Extent count,
                   function_ref<void(const Index &)> body) {
  constexpr int64_t kWarp = 32, kMaxThreads = 128;
  int64_t threads =
      std::clamp(roundUp(count.highest(), kWarp), kWarp, kMaxThreads);
  Index number = b.block * threads + b.thread;
  b.onlyIf(surely::multipleOf(count, threads) ? Value()
                                              : b.isBelow(number, count),
           [&] { body(number); });
  return {ceilDiv(count, threads), threads};
}

class PointEmitter {
public:
  explicit PointEmitter(NestOp op)
      : op(op), model(op), b(op, model), point(model.extents.size()) {}

  Grid emit() {
    // Neighbouring threads take neighbouring steps of the vector loop.
    SmallVector<size_t> loops = model.outerLoops(/*rowLoopCount=*/0);
    loops.push_back(model.vectorLoop);
    return forEachThread(b, model.pointsOf(loops), [&](const Index &number) {
      b.place(point, loops, number);
      Values arguments = op.isReduction() ? sum() : Values();
      for (const Stream &input : model.inputs)
        arguments.push_back(b.load(input, point));
      for (auto [store, value] :
           llvm::zip_equal(model.stores, b.evaluate(op.getBody(), arguments)))
        b.store(store, point, value);
    });
  }

private:
  Values sum() {
    Shape counts = model.blockCounts();
    Index first = point.front() * model.partBlocks;
    return b.joinBoxes(first, product(counts), 1, [&](const Index &box) {
      return chain(b.delinearize(box, counts), 0, {b.constant(b.identity())});
    });
  }

  /// Continues `sum` over the loops of `box` from `loop` inward.
  Values chain(const Point &box, size_t loop, const Values &sum) {
    if (loop == box.size())
      return {step(sum.front())};
    Extent size = model.block[loop];
    Index start = box[loop] * size, end = model.over()[loop];
    if (model.lastLanes && loop + 1 == box.size())
      end = b.select(
          b.isBelow(b.at(model.lastLanes->index, point), model.lastLanes->size),
          end, end - 1);
    bool isWhole = end.isConstant() && model.hasWholeBoxes(loop);
    return b.loop(isWhole ? Index(size) : b.minimum(size, end - start), 1, sum,
                  [&](const Index &position, const Values &carried) {
                    point[model.parallelCount + loop] = start + position;
                    return chain(box, loop + 1, carried);
                  });
  }

  Value step(Value sum) {
    TypedAttr identity = b.identity();
    Values loads;
    for (const Stream &term : model.terms)
      loads.push_back(
          b.load(term, point, /*mask=*/{},
                 term.element == identity.getType() ? identity : TypedAttr()));
    Values term = b.evaluate(op.getTerm(), loads);
    if (op.isContraction())
      return math::FmaOp::create(b, term[0], term[1], sum);
    return b.join(sum, term[0]);
  }

  NestOp op;
  LoopModel model;
  NestBuilder b;
  Point point;
};

} // namespace

Grid kernel::emitPointKernel(NestOp op) { return PointEmitter(op).emit(); }

/// A thread owns one column of one batch entry and applies the updates to it in
/// order, so rows that repeat need no atomic.
Grid kernel::emitScatterKernel(ScatterOp op) {
  ShapedType type = shapedType(op.getDest());
  Type element = scalarType(type.getElementType());
  Shape shape = shapeOf(type);
  Extent batch = shape[0], rows = shape[1], width = shape[2];
  Extent updates = shapeOf(op.getRows())[1];

  ThreadBuilder b(op, /*indexBits=*/64);
  TypedAttr zero = b.getZeroAttr(element);
  return forEachThread(b, batch * width, [&](const Index &number) {
    Point owned = b.delinearize(number, {batch, width});
    auto addressIn = [&](Value buffer, const Index &row) {
      return b.advance(b.addressOf(buffer), element, row * width + owned[1]);
    };
    b.loop(updates, 1, [&](const Index &position) {
      Index update = owned[0] * updates + position;
      Value row =
          b.loadAt(b.advance(b.addressOf(op.getRows()), b.getI64Type(), update),
                   b.getI64IntegerAttr(0));
      b.onlyIf(b.isBelow(row, rows), [&] {
        Value place = addressIn(op.getDest(), owned[0] * rows + row);
        Value value = b.loadAt(addressIn(op.getUpdates(), update), zero);
        if (std::optional<Combiner> combiner = op.getCombiner())
          value = combine(b, b.getLoc(), *combiner,
                          type.getElementType().isUnsignedInteger(),
                          b.loadAt(place, zero), value);
        b.storeAt(place, value);
      });
    });
  });
}
