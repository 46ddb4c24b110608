// Gemm and convolution as tiles of a matrix product.
//
// A block walks the terms in steps of `depth`. While its threads multiply one
// step out of shared memory, the next is on its way into the other half. One
// barrier a step is then enough. The copy is asynchronous, unless an operand
// must pass through registers to be turned or decoded.
//
// A box is padded to whole steps. Both factors of a padded term are zero, which
// leaves a sum as it is but for the sign of a zero.
#include "GPU/Epilogue.h"
#include "GPU/Generators.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// One operand. In shared memory it is a line of `size` elements for each term.
struct Side {
  const MatrixProduct::Factor &factor;
  SmallVector<size_t> loops;
  /// The rows or columns of the block's tile and of a thread's.
  int64_t size, threadSize;
  /// Where the tile starts in the matrix, and a thread's first run in the tile.
  Index first, threadFirst;
  /// Where its lines start in a half of shared memory.
  int64_t sharedOffset = 0;
  /// Global memory is read in runs of `run` elements, along the terms or not.
  int64_t run = 1;
  bool runsAlongTerms = false;

  bool isCopiedDirectly() const {
    return isa<BlockArgument>(factor.value) &&
           !(run == kWide && runsAlongTerms);
  }
  /// The padding spreads the stores of a run of terms over the banks.
  int64_t pitch() const { return size + kWide; }
  /// A thread's runs are far apart, so that a warp reads neighbours.
  int64_t runSpacing() const { return size / threadSize * kWide; }
};

/// A run of terms that is on its way to shared memory through registers.
struct Fetched {
  Values values;
  Index sharedOffset;
  int64_t pitch;
  Value mask;
};

class TiledEmitter {
public:
  TiledEmitter(NestOp op, const GpuTile &tile)
      : b(op), model(b.model), matrices(*MatrixProduct::of(op, model)),
        tile(tile), origin(model.extents.size()),
        sides{{{matrices.left, matrices.rowLoops, tile.rows, tile.threadRows},
               {matrices.right,
                {model.vectorLoop},
                tile.columns,
                tile.threadColumns}}},
        boxCounts(model.blockCounts()) {}

  Grid emit() {
    Extent blocks = placeBlock();
    placeThread();
    for (Side &side : sides) {
      chooseRuns(side);
      side.sharedOffset = halfSize;
      halfSize += side.pitch() * tile.depth;
    }
    shared = b.sharedArray(2 * halfSize);
    currentHalf = LLVM::AllocaOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                         b.indexType, b.value(1));
    Index firstBox = origin.front() * model.partBlocks;
    publish(fetch(firstBox, 0, 0), 0);
    Values sums = b.joinBoxes(firstBox, product(boxCounts),
                              tile.threadRows * tile.threadColumns,
                              [&](const Index &box) { return sumBox(box); });
    emitEpilogue(b, origin, runsOf(sides[0]), runsOf(sides[1]), sums);
    return {blocks, tile.threads()};
  }

private:
  Extent placeBlock() {
    Shape counts = {model.pointsOf(matrices.batchLoops)};
    for (const Side &side : sides)
      counts.push_back(ceilDiv(model.pointsOf(side.loops), side.size));
    Point digits = b.delinearize(b.block, counts);
    b.place(origin, matrices.batchLoops, digits[0]);
    for (auto [side, digit] : llvm::zip(sides, llvm::drop_begin(digits)))
      side.first = digit * side.size;
    return product(counts);
  }

  /// A warp is 4 threads by 8, so each of its reads of shared memory is at most
  /// 128 bytes, which is one pass over the banks.
  void placeThread() {
    constexpr int64_t kWarpRows = 4, kWarpColumns = 8;
    Point digits = b.delinearize(
        b.thread, {tile.rows / tile.threadRows / kWarpRows,
                   tile.columns / tile.threadColumns / kWarpColumns, kWarpRows,
                   kWarpColumns});
    sides[0].threadFirst = (digits[0] * kWarpRows + digits[2]) * kWide;
    sides[1].threadFirst = (digits[1] * kWarpColumns + digits[3]) * kWide;
  }

  void chooseRuns(Side &side) {
    size_t lastTerm = model.extents.size() - 1;
    bool isWideAcross = side.factor.isWideAlong(model, side.loops.back());
    bool isWideAlongTerms = side.factor.isWideAlong(model, lastTerm);
    side.run = isWideAcross || isWideAlongTerms ? kWide : 1;
    side.runsAlongTerms =
        !isWideAcross &&
        side.factor.streams.front()->offset.steps[lastTerm] == 1;
  }

  OwnedRuns runsOf(const Side &side) const {
    return {side.loops, side.first + side.threadFirst, side.threadSize,
            side.runSpacing(),
            !surely::multipleOf(model.pointsOf(side.loops), side.size)};
  }

  /// The outermost loop along which a box has several terms.
  size_t leadLoop() const {
    size_t loop = 0;
    while (loop + 1 < model.block.size() && model.block[loop] == 1)
      ++loop;
    return loop;
  }

  /// The terms of the box that ends the lead loop.
  Extent lastBoxTerms() const {
    size_t lead = leadLoop();
    return (model.over()[lead] - (boxCounts[lead] - 1) * model.block[lead]) *
           product(model.block.drop_front(lead + 1));
  }

  Index stepsIn(const Index &box) {
    Extent whole = ceilDiv(product(model.block), tile.depth);
    size_t lead = leadLoop();
    if (model.hasWholeBoxes(lead))
      return whole;
    return b.select(
        b.isBelow(b.delinearize(box, boxCounts)[lead], boxCounts[lead] - 1),
        whole, ceilDiv(lastBoxTerms(), tile.depth));
  }

  /// Moves `point` to a term of a step, and returns whether there is one.
  Value placeTerm(Point &point, const Index &box, const Index &step,
                  const Index &term) {
    Point within;
    Shape block = model.block;
    if (surely::multipleOf(block.back(), tile.depth)) {
      // The divisions are then the same for every thread.
      block.back() = floorDiv(block.back(), tile.depth);
      within = b.delinearize(step, block);
      within.back() = within.back() * tile.depth + term;
    } else {
      within = b.delinearize(step * tile.depth + term, block);
    }
    Extent boxTerms = product(model.block);
    Value exists = surely::multipleOf(boxTerms, tile.depth)
                       ? Value()
                       : b.isBelow(step * tile.depth + term, boxTerms);
    for (auto [loop, digit, size, extent] : llvm::enumerate(
             b.delinearize(box, boxCounts), model.block, model.over())) {
      Index &position = point[model.parallelCount + loop];
      position = digit * size + within[loop];
      bool endsWithStep =
          loop == leadLoop() && surely::multipleOf(lastBoxTerms(), tile.depth);
      if (!model.hasWholeBoxes(loop) && !endsWithStep)
        exists = b.both(exists, b.isBelow(position, extent));
    }
    return exists;
  }

  /// Rows and columns past the end repeat the last, which spares a mask.
  void placeAcross(Point &point, const Side &side, const Index &across) {
    Extent count = model.pointsOf(side.loops);
    int64_t run = side.runsAlongTerms ? 1 : side.run;
    Index index = side.first + across;
    if (!surely::multipleOf(count, side.size))
      index = b.minimum(index, roundUp(count, run) - run);
    b.place(point, side.loops, index);
  }

  /// Shared memory holds a word of integers as an f32 with its bits.
  Value asType(Type type, Value value) {
    return value.getType() == type ? value
                                   : arith::BitcastOp::create(b, type, value);
  }

  Value fetchOne(const Side &side, const Point &point, Value mask) {
    Value value = b.termValues(side.factor.value, point, mask).front();
    if (mask && !isa<BlockArgument>(side.factor.value))
      value = arith::SelectOp::create(
          b, mask, value, b.constant(b.getZeroAttr(value.getType())));
    return asType(b.getF32Type(), value);
  }

  /// The thread's share of both operands for one step, on its way to `half`.
  SmallVector<Fetched> fetch(const Index &box, const Index &step,
                             const Index &half) {
    SmallVector<Fetched> runs;
    for (const Side &side : sides) {
      int64_t length = side.runsAlongTerms ? tile.depth : side.size;
      int64_t lines = side.size * tile.depth / length;
      int64_t linesAtOnce = tile.threads() * side.run / length;
      Point own = b.delinearize(b.thread, {linesAtOnce, length / side.run});
      Value hasRun = linesAtOnce > lines ? b.isBelow(own[0], lines) : Value();
      for (int64_t line = 0; line < lines; line += linesAtOnce) {
        Index term = own[0] + line, across = own[1] * side.run;
        if (side.runsAlongTerms)
          std::swap(term, across);
        Point point = origin;
        placeAcross(point, side, across);
        Value mask = b.both(hasRun, placeTerm(point, box, step, term));
        const Stream &stream = *side.factor.streams.front();
        Index offset = term * side.pitch() + across + side.sharedOffset;
        if (side.isCopiedDirectly())
          b.onlyIf(hasRun, [&] {
            b.copyToShared(sharedAt(half + offset), stream, point, side.run,
                           mask);
          });
        else
          runs.push_back({side.run == 1 ? Values{fetchOne(side, point, mask)}
                                        : b.loadWide(stream, point, mask),
                          offset, side.pitch(), hasRun});
      }
    }
    return runs;
  }

  Value sharedAt(const Index &offset) {
    return b.advance(shared, b.getF32Type(), offset);
  }

  /// Makes `half` the current one, with `runs` and the other threads' in it.
  void publish(ArrayRef<Fetched> runs, const Index &half) {
    for (const Fetched &run : runs)
      for (auto [i, value] : llvm::enumerate(run.values))
        b.storeAt(sharedAt(half + run.sharedOffset + int64_t(i) * run.pitch),
                  value, run.mask);
    if (llvm::any_of(sides, std::mem_fn(&Side::isCopiedDirectly)))
      b.awaitCopies();
    b.storeAt(currentHalf, b.value(half));
    b.barrier();
  }

  Values multiply(const Index &half, Values sums) {
    for (int64_t term = 0; term < tile.depth; ++term) {
      std::array<Values, 2> factors;
      for (auto [side, values] : llvm::zip_equal(sides, factors))
        for (int64_t run = 0; run < side.threadSize / kWide; ++run)
          values.append(b.loadWideAt(
              sharedAt(half + side.threadFirst + side.sharedOffset +
                       term * side.pitch() + run * side.runSpacing())));
      Value *sum = sums.begin();
      for (Value left : factors[0])
        for (Value right : factors[1]) {
          Values pair{asType(sum->getType(), left),
                      asType(sum->getType(), right)};
          *sum = b.multiplyAdd(pair[matrices.isSwapped],
                               pair[!matrices.isSwapped], *sum);
          ++sum;
        }
    }
    return sums;
  }

  Values sumBox(const Index &box) {
    Values zeros(tile.threadRows * tile.threadColumns,
                 b.constant(b.identity()));
    if (product(boxCounts) == 1 &&
        surely::atMost(product(model.block), tile.depth))
      return multiply(0, zeros);
    Index steps = stepsIn(box);
    // The very last step fetches one again, which spares every step a branch.
    Index boxAfter = b.minimum(box + 1, product(boxCounts) - 1);
    return b.loop(steps, 1, zeros, [&](const Index &step, Values sums) {
      Value continues = b.compare(arith::CmpIPredicate::ult, step + 1, steps);
      Index nextBox = b.select(continues, box, boxAfter);
      Index half = b.loadAt(currentHalf, b.getZeroAttr(b.indexType));
      SmallVector<Fetched> next = fetch(
          nextBox, b.select(continues, step + 1, 0), Index(halfSize) - half);
      sums = multiply(half, std::move(sums));
      publish(next, Index(halfSize) - half);
      return sums;
    });
  }

  NestBuilder b;
  const LoopModel &model;
  MatrixProduct matrices;
  GpuTile tile;
  /// Has the block's place in the batch.
  Point origin;
  std::array<Side, 2> sides;
  Shape boxCounts;

  Value shared;
  int64_t halfSize = 0;
  /// A variable: 0 or `halfSize`.
  Value currentHalf;
};

} // namespace

Grid kernel::emitTiledKernel(NestOp op, const GpuTile &tile) {
  return TiledEmitter(op, tile).emit();
}
