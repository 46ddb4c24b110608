// Nests whose threads share nothing.
#include "GPU/Generators.h"
#include "GPU/PointWork.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// More values than this, each four times over, would not fit the registers.
constexpr size_t kMostWideStreams = 8;
constexpr int64_t kMostWideLevels = 4;

PointWork::PointWork(NestBuilder &b, int64_t fewestForWide)
    : b(b), model(b.model), point(model.extents.size()) {
  for (size_t loop = model.keptLoops; loop < model.parallelCount; ++loop)
    if (loop != model.vectorLoop)
      loops.push_back(loop);
  if (model.vectorLoop >= model.keptLoops)
    loops.push_back(model.vectorLoop);
  for (size_t loop : loops)
    counts.push_back(model.extents[loop]);

  auto streams =
      llvm::concat<const Stream>(model.terms, model.inputs, model.stores);
  auto isWide = [&](const Stream &stream) {
    return isWideAlong(stream, model, model.vectorLoop);
  };
  if (model.vectorLoop >= model.keptLoops && !b.op.getPerLane() &&
      surely::multipleOf(model.columns(), kWide) &&
      count().typical() >= fewestForWide &&
      llvm::range_size(streams) <= kMostWideStreams &&
      model.treeLevels() <= kMostWideLevels && llvm::any_of(streams, isWide)) {
    width = kWide;
    counts.back() = floorDiv(counts.back(), kWide);
  }
}

void PointWork::placeRow(const Index &row) {
  b.place(point, llvm::to_vector(llvm::seq(model.keptLoops)), row);
}

void PointWork::placeWithinRow(const Index &number) {
  for (auto [loop, digit] :
       llvm::zip_equal(loops, b.delinearize(number, counts)))
    point[loop] = loop == model.vectorLoop ? digit * width : digit;
}

Values PointWork::sums() {
  if (!b.op.isReduction())
    return {};
  Shape boxes = model.blockCounts();
  Index first = point.front() * model.partBlocks;
  return b.joinBoxes(first, product(boxes), width, [&](const Index &box) {
    return chain(b.delinearize(box, boxes), 0,
                 Values(width, b.constant(b.identity())));
  });
}

/// All the loads go first, since a store may overwrite an input.
void PointWork::finish(const Values &sums) {
  SmallVector<Values> arguments(width), results(model.stores.size());
  for (auto [each, sum] : llvm::zip(arguments, sums))
    each.push_back(sum);
  for (const Stream &input : model.inputs)
    for (auto [each, value] :
         llvm::zip_equal(arguments, b.loadRun(input, point, width)))
      each.push_back(value);
  for (const Values &each : arguments)
    for (auto [run, value] :
         llvm::zip_equal(results, b.evaluate(b.op.getBody(), each)))
      run.push_back(value);
  for (auto [store, run] : llvm::zip_equal(model.stores, results))
    b.storeRun(store, point, run);
}

/// Continues `sums` over the loops of `box` from `loop` inward.
Values PointWork::chain(const Point &box, size_t loop, const Values &sums) {
  if (loop == box.size())
    return step(sums);
  Extent size = model.block[loop];
  Index start = box[loop] * size, end = model.over()[loop];
  if (model.lastLanes && loop + 1 == box.size())
    end = b.select(holdsAt(b, *model.lastLanes, point), end, end - 1);
  bool isWhole = end.isConstant() && model.hasWholeBoxes(loop);
  auto run = [&](const Values &from) {
    return b.loop(isWhole ? Index(size) : b.minimum(size, end - start), 1, from,
                  [&](const Index &position, const Values &carried) {
                    point[model.parallelCount + loop] = start + position;
                    return chain(box, loop + 1, carried);
                  });
  };
  if (!model.hasInnerSum || loop + 1 < box.size())
    return run(sums);
  Values inner = run(Values(width, b.constant(b.getI32IntegerAttr(0)))), next;
  point.back() = Index();
  for (auto [sum, factors] : llvm::zip_equal(
           sums, b.termRuns(b.op.getTerm().front().back().getOperands(), point,
                            width, inner)))
    next.push_back(b.multiplyAdd(factors[0], factors[1], sum));
  return next;
}

Values PointWork::step(Values sums) {
  for (auto [sum, term] : llvm::zip_equal(
           sums, b.termRuns(productsOf(b.op)->getOperands(), point, width)))
    sum = b.op.isContraction() ? b.multiplyAdd(term[0], term[1], sum)
                               : b.join(sum, term[0]);
  return sums;
}

Grid kernel::emitPointKernel(NestOp op) {
  // A quarter of them is still a block for each multiprocessor.
  constexpr int64_t kFewestForWide = 1 << 16;
  NestBuilder b(op);
  PointWork work(b, kFewestForWide);
  return b.forEachThread(work.count(), [&](const Index &number) {
    work.placeWithinRow(number);
    work.finish(work.sums());
  });
}
