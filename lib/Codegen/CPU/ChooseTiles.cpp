#include "Common/LoopModel.h"
#include "Common/Vectors.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_CHOOSETILES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Two pipes with a latency of four cycles need this many independent chains.
constexpr int64_t kChainsToFillPipes = 8;
constexpr int64_t kShortChain = 64;
/// Each row may need an address register.
constexpr int64_t kMaxRows = 8;
/// Bounds the partial sums that a thread keeps.
constexpr int64_t kMaxRowBlock = 192;
/// In vector instructions: a task outweighs the cost of claiming it, yet the
/// threads of a run finish close together.
constexpr int64_t kMinTaskWork = int64_t{1} << 13;
constexpr int64_t kMaxTaskWork = int64_t{1} << 19;
constexpr int64_t kTasksPerKernel = 64;
/// Less work than this is done before another thread has fetched its operands.
constexpr int64_t kMinSharedWork = int64_t{1} << 16;
/// Hardware prefetchers follow a few streams, each within a page.
constexpr int64_t kPageBytes = 4096, kSlabTerms = 8, kSlabPages = 4,
                  kBandRows = 4;
constexpr int64_t kFewRows = 64, kStripColumns = 64;

/// The size, a multiple of `step`, that cuts `count` into even blocks of about
/// `limit` at most.
int64_t evenBlock(int64_t count, int64_t limit, int64_t step) {
  int64_t steps = ceilDiv(count, step);
  int64_t blocks = ceilDiv(steps, std::max<int64_t>(limit / step, 1));
  return ceilDiv(steps, blocks) * step;
}

class TileChooser {
public:
  TileChooser(NestOp op, const Target &target)
      : op(op), model(op), target(target), lanes(target, op),
        columnVectors(ceilDiv(model.columns(), lanes.least)),
        rowLoops(std::ssize(model.rowCandidates)) {}

  TilesAttr choose() {
    if (!op.isReduction())
      tileMap();
    else if (isOuterProduct())
      tileOuterProduct();
    else
      tileStreams();
    if (sweep == Sweep::Rows && followsSplitColumns()) {
      sweep = Sweep::Strips;
      maxColumns = kStripColumns;
    }
    chooseBlocks();
    int64_t unitWork =
        vectorWork() * std::min(rowBlock, rowCount()) *
        ceilDiv(std::min(columnBlock, model.columns()), lanes.least);
    return TilesAttr::get(op.getContext(), rows, vectors, rowLoops, rowBlock,
                          columnBlock,
                          std::max<int64_t>(taskWork() / unitWork, 1), sweep,
                          /*unroll=*/op.isReduction() ? unroll() : 1);
  }

private:
  int64_t rowCount() const { return model.pointsOf(model.rowLoops(rowLoops)); }
  int64_t termCount() const {
    return std::min(product(model.over()),
                    model.blocksPerResult() * product(model.block));
  }
  int64_t termBytes() {
    return elementBytes(op.getBody().getArgument(0).getType());
  }

  /// The instructions that one vector of results takes.
  int64_t vectorWork() {
    int64_t work = countArithmetic(op.getBody()) +
                   2 * std::ssize(model.inputs) + 2 * std::ssize(model.stores);
    if (op.isReduction())
      work += termCount() * (countArithmetic(op.getTerm()) + 1);
    return std::min(work, kMaxTaskWork);
  }

  int64_t taskWork() {
    int64_t results =
        product(ArrayRef(model.extents).take_front(model.parallelCount));
    int64_t vectorCount = ceilDiv(results, lanes.least);
    if (op.isContraction() && rowCount() > 1 &&
        vectorCount < kMinSharedWork / vectorWork())
      return 2 * kMinSharedWork;
    // Packing is worth sharing sooner, since its readers are shared.
    return std::clamp(ceilDiv(vectorCount, kTasksPerKernel) * vectorWork(),
                      kMinTaskWork / (isPacking() ? 4 : 1), kMaxTaskWork);
  }

  /// Whether a tile is broadcasts of one operand times vectors of the other.
  bool isOuterProduct() {
    return op.isContraction() &&
           llvm::any_of(model.terms, [&](const Stream &term) {
             return !term.dependsOn(model.vectorLoop);
           });
  }

  bool isWide() const {
    return model.inputs.size() > 8 || model.stores.size() > 4;
  }

  /// Threads share out the columns of a product with few rows. What reads it
  /// should do the same, and so find its data in its own core's cache.
  bool followsSplitColumns() {
    int64_t points = model.pointsOf(model.outerLoops(/*rowLoopCount=*/0));
    return !isOuterProduct() && !isWide() && points > 1 && points <= kFewRows &&
           model.columns() >= 4 * kStripColumns;
  }

  void tileMap() {
    // Long chains of arithmetic need other vectors to overlap with. A body with
    // many values has that within itself, and no registers to spare.
    int64_t size = countArithmetic(op.getBody());

    vectors = std::min<int64_t>(isWide()     ? 1
                                : size <= 64 ? 4
                                             : 2,
                                columnVectors);
    // A small matrix is in cache anyway. Packed panel by panel, each panel is
    // then read by the thread that wrote it.
    if (isPacking() &&
        product(model.extents) * elementBytes(model.inputs.front().element) >
            target.l2Bytes / 4) {
      rowLoops = 1;
      sweep = Sweep::Bands;
    }
  }

  /// Whether this copies short pieces of long rows, one piece of every row
  /// after the other.
  bool isPacking() {
    if (!isCopy(op) || model.rowCandidates.size() < 2 ||
        model.columns() > target.tileVectors * 2 * lanes.most)
      return false;
    ArrayRef<int64_t> steps = model.inputs.front().offset.steps;
    ArrayRef<size_t> loops = model.rowLoops(2);
    return steps[model.vectorLoop] == 1 && steps[loops[0]] < steps[loops[1]];
  }

  /// The tile height, up to `limit`, that takes the fewest cycles over all the
  /// rows, given that the last tile may be too low to fill the pipes.
  int64_t bestRows(int64_t limit) const {
    auto cycles = [&](int64_t height) {
      return height == 0 ? 0
                         : std::max({height * vectors, height + vectors,
                                     kChainsToFillPipes + 1});
    };
    int64_t count = rowCount(), best = std::clamp<int64_t>(limit, 1, count);
    auto total = [&](int64_t height) {
      return count / height * cycles(height) + cycles(count % height);
    };
    // A lower tile loads more, so it must win by a margin.
    for (int64_t height = best - 1; height > 0; --height)
      if (total(height) * 50 < total(best) * 49)
        best = height;
    return best;
  }

  void tileOuterProduct() {
    vectors = std::min<int64_t>(target.tileVectors, columnVectors);
    for (const Stream &term : model.terms)
      if (term.panel != 0 && !target.scalable)
        vectors = term.panel / lanes.least;
    // Besides the sums, the registers hold one row's vectors and a broadcast,
    // or else a vector for each row to broadcast from.
    int64_t spare = target.vectorRegisters - vectors - 1;
    rows = bestRows(
        std::min(spare / (vectors + target.multipliesByLane), kMaxRows));
    while (rows * vectors * 2 <= kChainsToFillPipes && vectors < columnVectors)
      vectors *= 2;
    // Small weights stay in cache anyway, and then it is better to read and
    // write whole rows.
    if (model.blocksPerResult() == 1 && !isOneRowOfPanels() &&
        model.columns() * termCount() * termBytes() <= target.l2Bytes / 4)
      return;
    // Between short chains, the sums are better kept close at hand.
    if (model.blocksPerResult() > 1 && product(model.block) < kShortChain &&
        termCount() * vectors * target.vectorBytes <= target.l2Bytes / 4) {
      maxColumns = target.l1Bytes / 2 / (termCount() * termBytes());
      return;
    }
    sweep = readsMatrixOnce() ? Sweep::Slabs : Sweep::Panels;
  }

  /// Whether threads can share out the panels of the larger operand, so that
  /// none of them passes from one core to another.
  bool isOneRowOfPanels() const {
    return model.outerLoops(rowLoops).empty() && rowCount() > rows &&
           rowCount() <= std::min(model.columns(), kMaxRowBlock);
  }

  /// Whether this is a few rows times a wide matrix that was not worth packing.
  bool readsMatrixOnce() {
    return rowCount() <= rows && !target.scalable && !model.lastLanes &&
           model.over().size() == 1 && model.over().front() % kSlabTerms == 0 &&
           model.block.front() % kSlabTerms == 0 &&
           model.columns() * termBytes() >= kPageBytes / 4 &&
           llvm::all_of(model.terms, [&](const Stream &term) {
             return term.panel == 0 &&
                    uint64_t(term.offset.steps[model.vectorLoop]) <= 1;
           });
  }

  /// Depthwise convolutions, pooling and reductions load a vector for each sum.
  void tileStreams() {
    // Within one line of a map, neighbouring windows share their loads.
    bool hasWindow = model.over().size() > 1 || op.isContraction();
    if (hasWindow)
      rowLoops = std::min<int64_t>(rowLoops, 1);
    vectors =
        std::min(columnVectors,
                 hasWindow && rowCount() > 1 ? 2 : kChainsToFillPipes / 2);
    rows = bestRows(kChainsToFillPipes / vectors);
  }

  void chooseBlocks() {
    int64_t width = vectors * lanes.most;
    if (sweep == Sweep::Slabs) {
      rowBlock = rows;
      // If parts of the sum make the tasks, each can read whole rows.
      int64_t pages = model.partBlocks != 0 ? kSlabPages : 1;
      columnBlock =
          evenBlock(model.columns(), pages * kPageBytes / termBytes(), width);
      return;
    }
    if (sweep == Sweep::Bands) {
      rowBlock = kBandRows;
      columnBlock = roundUp(model.columns(), width);
      return;
    }
    if (sweep == Sweep::Panels) {
      // The rows' operands stay in L2 while every panel passes over them.
      int64_t rowBytes = model.over().back() * termBytes();
      columnBlock = width;
      // Few, very long sums must still make enough tasks.
      int64_t taskRows = 4 * kMaxTaskWork / (vectors * vectorWork());
      rowBlock = evenBlock(
          rowCount(),
          std::clamp(std::min(target.l2Bytes / 2 / rowBytes, taskRows),
                     4 * rows, kMaxRowBlock),
          rows);
      return;
    }
    int64_t vectorsPerTask = std::max<int64_t>(taskWork() / vectorWork(), 1);
    columnBlock = evenBlock(
        model.columns(),
        std::min(vectorsPerTask / rows * lanes.least, maxColumns), width);
    rowBlock = evenBlock(
        rowCount(), vectorsPerTask / ceilDiv(columnBlock, lanes.least), rows);
  }

  int64_t unroll() {
    if (sweep == Sweep::Slabs)
      return columnBlock * termBytes() > 2 * kPageBytes ? kSlabTerms / 2
                                                        : kSlabTerms;
    return countArithmetic(op.getTerm()) * rows * vectors > 32 ? 1 : 4;
  }

  NestOp op;
  LoopModel model;
  const Target &target;
  VectorLanes lanes;
  int64_t columnVectors;

  int64_t rowLoops, rows = 1, vectors = 1, rowBlock = 1, columnBlock = 1;
  int64_t maxColumns = kMaxElements;
  Sweep sweep = Sweep::Rows;
};

struct ChooseTiles : dlc::impl::ChooseTilesBase<ChooseTiles> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    getOperation().walk([&](NestOp op) {
      if (op.getDest())
        op.setTilesAttr(TileChooser(op, *target).choose());
    });
  }
};

} // namespace
