// Nests whose threads share nothing.
#include "GPU/Generators.h"
#include "GPU/NestBuilder.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

class PointEmitter {
public:
  explicit PointEmitter(NestOp op)
      : op(op), model(op), b(op, model), point(model.extents.size()) {}

  Grid emit() {
    // Neighbouring threads take neighbouring steps of the vector loop.
    SmallVector<size_t> loops = model.outerLoops(/*rowLoopCount=*/0);
    loops.push_back(model.vectorLoop);
    return b.forEachThread(model.pointsOf(loops), [&](const Index &number) {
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
    auto run = [&](const Values &from) {
      return b.loop(isWhole ? Index(size) : b.minimum(size, end - start), 1,
                    from, [&](const Index &position, const Values &carried) {
                      point[model.parallelCount + loop] = start + position;
                      return chain(box, loop + 1, carried);
                    });
    };
    if (!model.hasInnerSum || loop + 1 < box.size())
      return run(sum);
    Value inner = run({b.constant(b.getI32IntegerAttr(0))}).front();
    point.back() = Index();
    Values factors = b.termValues(op.getTerm().front().back().getOperands(),
                                  point, /*mask=*/{}, inner);
    return {b.multiplyAdd(factors[0], factors[1], sum.front())};
  }

  Value step(Value sum) {
    Values term = b.termValues(productsOf(op)->getOperands(), point);
    if (op.isContraction())
      return b.multiplyAdd(term[0], term[1], sum);
    return b.join(sum, term[0]);
  }

  NestOp op;
  LoopModel model;
  NestBuilder b;
  Point point;
};

} // namespace

Grid kernel::emitPointKernel(NestOp op) { return PointEmitter(op).emit(); }
