// Tests each candidate of `dlc.suppress` against vectors of the kept boxes.
#include "CPU/Generators.h"
#include "CPU/RowBuilder.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;
using enum arith::CmpIPredicate;

/// The kept boxes lie in one array for each end.
constexpr int64_t kEnds = std::tuple_size_v<Box>;

static Extent arrayBytes(RoutineOp op) {
  return roundUp(shapeOf(op.getOutput()).back(), kRowLanes) *
         elementBytes(elementOf(op.getInputs()[0]));
}

Extent kernel::suppressScratchBytes(RoutineOp op) {
  return RowBuilder::scratchBytes(op, kEnds * arrayBytes(op));
}

namespace {

class SuppressEmitter {
public:
  SuppressEmitter(RoutineOp op, const Target &target)
      : op(op), b(op, target), boxCount(shapeOf(op.getInputs()[0])[1]),
        shape(shapeOf(op.getInputs()[1])), most(shapeOf(op.getDest())[2]),
        threshold(b.broadcast(b.load(b.arrayOf(op.getInputs()[2]), 0))) {}

  KernelNeeds emit() {
    return {b.forEachRow(shape[2], [&](const Index &row) { emitRow(row); })};
  }

private:
  void emitRow(const Index &row) {
    boxes = b.arrayOf(op.getInputs()[0],
                      b.quotient(row, max(shape[1], 1)) * boxCount * kEnds);
    output = b.arrayOf(op.getDest(), row * most);
    Array candidates = b.arrayOf(op.getInputs()[1], row * shape[2]);
    auto hasWork = [&](const Values &state) {
      return b.both(b.compare(slt, state[0], shape[2]),
                    b.compare(slt, state[1], most));
    };
    auto step = [&](const Values &state) -> Values {
      Index box = b.loadIndex(candidates, state[0]);
      Values count = b.choose(
          b.compare(ult, box, boxCount),
          [&] { return Values{b.value(consider(box, state[1]))}; },
          [&] { return Values{state[1]}; });
      return {b.value(Index(state[0]) + 1), count[0]};
    };
    Index count = b.loopWhile({b.value(0), b.value(0)}, hasWork, step)[1];
    b.loop(most - count, 1,
           [&](const Index &slot) { b.storeIndex(output, count + slot, -1); });
  }

  Array kept(int64_t end) {
    return b.scratchArray(boxes.element, end, kEnds, arrayBytes(op));
  }

  /// Returns the new count. A box that is dropped lies just past the end.
  Index consider(const Index &number, const Index &count) {
    Box box, ends;
    for (int64_t end : llvm::seq(kEnds)) {
      ends[end] = b.load(boxes, number * kEnds + end);
      box[end] = b.broadcast(ends[end]);
    }
    // The search goes on from far past the end once it has found a box.
    auto test = [&](const Values &state) -> Values {
      Index at = state[0];
      Box others;
      for (int64_t end : llvm::seq(kEnds))
        others[end] = b.loadVector(kept(end), at);
      Value next = b.value(at + kRowLanes);
      return b.choose(
          b.compare(eq, b.bitsOf(mayOverlap(b, box, others)), 0),
          [&] { return Values{next}; },
          [&]() -> Values {
            // Loading again keeps the division out of the common path.
            for (int64_t end : llvm::seq(kEnds))
              others[end] = b.loadVector(kept(end), at);
            Value hits = b.bitsOf(b.both(overlaps(b, box, others, threshold),
                                         b.firstLanes(count - at)));
            return {
                b.value(b.select(b.compare(eq, hits, 0), next, kUnbounded))};
          });
    };
    Value last = b.loopWhile(
        b.value(0),
        [&](const Values &state) { return b.compare(slt, state[0], count); },
        test)[0];
    for (int64_t end : llvm::seq(kEnds))
      b.store(kept(end), count, ends[end]);
    b.storeIndex(output, count, number);
    return b.select(b.compare(eq, last, kUnbounded), count, count + 1);
  }

  RoutineOp op;
  RowBuilder b;
  Extent boxCount;
  Shape shape;
  Extent most;
  Value threshold;

  /// Of the row being built.
  Array boxes, output;
};

} // namespace

KernelNeeds kernel::emitSuppress(RoutineOp op, const Target &target) {
  return SuppressEmitter(op, target).emit();
}
