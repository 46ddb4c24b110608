// Each strategy gives the tiles for the nests that it suits, or nothing.
//
// The register tile and the order of the work shape the code, so they are
// chosen for typical sizes. Blocks and tasks are extents, which follow the
// run's sizes.
#include "CPU/Products.h"
#include "CPU/Workload.h"
#include "Common/Factors.h"
#include "dlc/Codegen/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace dlc {
#define GEN_PASS_DEF_CHOOSETILES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Sweep: the first changes no code, and twice the second gains 2% on
/// MobileNetV2.
constexpr int64_t kShortChain = 64, kTilesInLongLine = 8;
/// Each row may need an address register.
constexpr int64_t kMaxRows = 8;
/// Bounds the partial sums that a thread keeps. Sweep: twice as many cost
/// MobileNetV2 5%.
constexpr int64_t kMaxRowBlock = 192;
/// Hardware prefetchers follow a few streams, each within a page.
constexpr int64_t kPageBytes = 4096, kSlabTerms = 8, kSlabPages = 4,
                  kBandRows = 4;
/// Sweep: half of `kFewRows` costs ResNet-18 6%, and the others stay within 2%.
constexpr int64_t kFewTasks = 8, kFewRows = 64, kStripColumns = 64;

struct RegisterTile {
  int64_t rowLoops, rows, vectors;
};

/// As in TilesAttr.
struct Tiling {
  RegisterTile tile;
  Sweep sweep;
  Extent rowBlock, columnBlock;
  std::optional<int64_t> unroll;
};

using Strategy = std::optional<Tiling> (*)(const Workload &);

/// The size, a multiple of `step`, that cuts `count` into even blocks of about
/// `limit` at most.
Extent evenBlock(Extent count, Extent limit, int64_t step) {
  Extent steps = max(ceilDiv(count, step), 1);
  Extent most = max(floorDiv(limit, step), 1);
  return min(max(ceilDiv(steps, ceilDiv(steps, most)), 1), most) * step;
}

/// The tile height, up to `limit`, that takes the fewest cycles over all the
/// rows, given that the last tile may be too low to fill the pipes.
int64_t bestRows(Extent rowCount, int64_t vectors, int64_t limit) {
  int64_t count = std::max<int64_t>(rowCount.highest(), 1);
  int64_t best = std::clamp<int64_t>(limit, 1, count);
  if (!rowCount.isFixed())
    return best;
  auto cycles = [&](int64_t height) {
    return height == 0 ? 0
                       : std::max({height * vectors, height + vectors,
                                   kChainsToFillPipes + 1});
  };
  auto total = [&](int64_t height) {
    return count / height * cycles(height) + cycles(count % height);
  };
  // A lower tile loads more, so it must win by a margin.
  for (int64_t height = best - 1; height > 0; --height)
    if (total(height) * 50 < total(best) * 49)
      best = height;
  return best;
}

int64_t vectorsUpTo(const Workload &work, int64_t limit) {
  return std::clamp<int64_t>(work.columnVectors.highest(), 1, limit);
}

/// Blocks of about one task, which go through whole rows of tiles.
Tiling byRows(const Workload &work, RegisterTile tile,
              Extent maxColumns = kMaxElements) {
  const LoopModel &model = work.model;
  Sweep sweep = Sweep::Rows;
  // Threads share out the columns of a product with few rows. What reads it
  // should do the same, and so find its data in its own core's cache.
  int64_t points = model.pointsOf(model.outerLoops(0)).highest();
  if (!work.isOuterProduct() && !work.isWide() && points > 1 &&
      points <= kFewRows && model.columns().lowest() >= 4 * kStripColumns) {
    sweep = Sweep::Strips;
    maxColumns = kStripColumns;
  }
  int64_t lanes = work.lanes.least;
  Extent vectors =
      max(floorDiv(work.taskWork(tile.rowLoops), work.vectorWork()), 1);
  Extent columnBlock = evenBlock(
      model.columns(), min(floorDiv(vectors, tile.rows) * lanes, maxColumns),
      tile.vectors * work.lanes.most);
  return {tile, sweep,
          evenBlock(work.rowCount(tile.rowLoops),
                    floorDiv(vectors, ceilDiv(columnBlock, lanes)), tile.rows),
          columnBlock};
}

/// Long chains of arithmetic need other vectors to overlap with. A body with
/// many values has that within itself, and no registers to spare.
int64_t mapVectors(const Workload &work) {
  bool isShort = countArithmetic(work.op.getBody()) <= 64;
  return vectorsUpTo(work, work.isWide() ? 1 : isShort ? 4 : 2);
}

/// A small matrix is in cache anyway. Packed panel by panel, each panel is then
/// read by the thread that wrote it.
std::optional<Tiling> packLargeMatrix(const Workload &work) {
  const LoopModel &model = work.model;
  if (!work.isPacking() ||
      (product(model.extents) * elementBytes(model.inputs.front().element))
              .typical() <= work.target.l2Bytes / 4)
    return std::nullopt;
  int64_t vectors = mapVectors(work);
  return {{{1, 1, vectors},
           Sweep::Bands,
           kBandRows,
           roundUp(model.columns().highest(), vectors * work.lanes.most)}};
}

/// A tile reads whole lines of the source, and turns them in registers.
std::optional<Tiling> transposition(const Workload &work) {
  constexpr int64_t kRows = 16, kMaxBodyOps = 24, kMinElements = 1024;
  const LoopModel &model = work.model;
  if (!model.transposed || work.target.scalable || work.isWide() ||
      !work.op.getTile().empty() || work.lanes.least < 4 ||
      elementBytes(model.inputs[model.transposed->input].element) != 4 ||
      countArithmetic(work.op.getBody()) > kMaxBodyOps ||
      product(model.extents).typical() < kMinElements)
    return std::nullopt;
  int64_t loops = model.transposed->loops;
  // Each row of each other input is one more stream for the prefetchers.
  bool isAlone = model.inputs.size() == 1;
  int64_t rows =
      std::min(isAlone ? kRows : kRows / 2, work.rowCount(loops).fixed());
  return byRows(work, {loops, rows, 1}, isAlone ? kStripColumns : kMaxElements);
}

std::optional<Tiling> map(const Workload &work) {
  if (work.op.isReduction())
    return std::nullopt;
  return byRows(work, {work.allRowLoops, 1, mapVectors(work)});
}

/// Depthwise convolutions, pooling and reductions load a vector for each sum.
std::optional<Tiling> streams(const Workload &work) {
  if (work.isOuterProduct())
    return std::nullopt;
  // Within one line of a map, neighbouring windows share their loads.
  bool hasWindow = work.model.over().size() > 1 || work.op.isContraction();
  int64_t rowLoops =
      hasWindow ? std::min<int64_t>(work.allRowLoops, 1) : work.allRowLoops;
  Extent rowCount = work.rowCount(rowLoops);
  int64_t vectors = vectorsUpTo(
      work, hasWindow && rowCount != 1 ? 2 : kChainsToFillPipes / 2);
  return byRows(work,
                {rowLoops,
                 bestRows(rowCount, vectors, kChainsToFillPipes / vectors),
                 vectors});
}

/// What a product of words needs besides: x86 without VNNI a row of products,
/// and Arm without I8MM a row of sums and a vector of signs.
int64_t stepRegisters(const Workload &work, int64_t vectors) {
  std::optional<Dot> dot = work.op.getDot();
  if (needsCorrection(work.target, dot))
    return vectors + 1;
  return dot && work.target.dots == Target::Pairs
             ? std::max<int64_t>(vectors, 2)
             : 0;
}

/// The tile of all the strategies that follow.
RegisterTile outerProductTile(const Workload &work) {
  const Target &target = work.target;
  int64_t vectors = vectorsUpTo(work, target.tileVectors);
  for (const Stream &term : work.model.terms)
    if (term.panel != 0 && !target.scalable)
      vectors = term.panel / work.lanes.least;
  // Besides the sums, the registers hold one row's vectors and a broadcast, or
  // else a vector for each row to broadcast from.
  int64_t spare =
      target.vectorRegisters - vectors - 1 - stepRegisters(work, vectors);
  int64_t limit =
      std::min(spare / (vectors + target.multipliesByLane), kMaxRows);
  // Blocks of weights meet the few rows of a batch that decodes, mostly 2^n.
  if (work.model.hasInnerSum && limit > 2)
    limit -= limit % 2;

  // Rows that span lines each need an address of their own, which costs as much
  // as a short chain. Where lines are long, tiles stay within them.
  int64_t rowLoops = work.allRowLoops;
  if (rowLoops > 1 && work.termCount().highest() < kShortChain &&
      work.rowCount(1).typical() >= kTilesInLongLine * limit)
    rowLoops = 1;
  int64_t rows = bestRows(work.rowCount(rowLoops), vectors, limit);
  while (rows * vectors * 2 <= kChainsToFillPipes &&
         vectors < work.columnVectors.highest())
    vectors *= 2;
  return {rowLoops, rows, vectors};
}

/// Small weights stay in cache anyway, and then it is better to read and write
/// whole rows.
std::optional<Tiling> smallWeights(const Workload &work) {
  const LoopModel &model = work.model;
  RegisterTile tile = outerProductTile(work);
  // Threads can then share out the panels of the larger operand, so that none
  // of them passes from one core to another.
  int64_t rowCount = work.rowCount(tile.rowLoops).typical();
  bool isOneRowOfPanels =
      model.outerLoops(tile.rowLoops).empty() && rowCount > tile.rows &&
      rowCount <= std::min(model.columns().typical(), kMaxRowBlock);
  // Only a sweep of panels fetches ahead, which many small matrices need if
  // each meets few rows.
  bool isStreamed =
      rowCount <= kFewRows &&
      llvm::any_of(model.terms, [&](const Stream &term) {
        return term.panel != 0 && tensorBytes(term.source.getType()).typical() >
                                      work.target.l2Bytes;
      });
  if (model.blocksPerResult() != 1 || isOneRowOfPanels || isStreamed ||
      (model.columns() * work.termCount() * work.termBytes()).typical() >
          work.target.l2Bytes / 4)
    return std::nullopt;
  return byRows(work, tile);
}

/// Between short chains, the sums are better kept close at hand.
std::optional<Tiling> shortChains(const Workload &work) {
  const Target &target = work.target;
  RegisterTile tile = outerProductTile(work);
  if (work.model.blocksPerResult() == 1 ||
      product(work.model.block).typical() >= kShortChain ||
      (work.termCount() * tile.vectors * target.vectorBytes).typical() >
          target.l2Bytes / 4)
    return std::nullopt;
  return byRows(work, tile,
                floorDiv(target.l1Bytes / 2 / work.termBytes(),
                         max(work.termCount(), 1)));
}

/// A few rows times a wide matrix that was not worth packing.
std::optional<Tiling> matrixReadOnce(const Workload &work) {
  const LoopModel &model = work.model;
  RegisterTile tile = outerProductTile(work);
  if (!areFixed(model.extents) ||
      work.rowCount(tile.rowLoops).fixed() > tile.rows ||
      work.target.scalable || model.lastLanes || model.over().size() != 1 ||
      !surely::multipleOf(model.over().front(), kSlabTerms) ||
      !surely::multipleOf(model.block.front(), kSlabTerms) ||
      model.columns().fixed() * work.termBytes() < kPageBytes / 4 ||
      llvm::any_of(model.terms, [&](const Stream &term) {
        return term.panel != 0 || term.isStridedAlong(model.vectorLoop);
      }))
    return std::nullopt;
  // If parts of the sum make the tasks, each can read whole rows.
  int64_t pages = model.partBlocks != 0 ? kSlabPages : 1;
  Extent columnBlock =
      evenBlock(model.columns(), pages * kPageBytes / work.termBytes(),
                tile.vectors * work.lanes.most);
  bool isLong = columnBlock.fixed() * work.termBytes() > 2 * kPageBytes;
  return {{tile, Sweep::Slabs, tile.rows, columnBlock,
           isLong ? kSlabTerms / 2 : kSlabTerms}};
}

/// The rows' operands stay in L2 while every panel passes over them.
std::optional<Tiling> panels(const Workload &work) {
  RegisterTile tile = outerProductTile(work);
  Extent cachedRows = floorDiv(work.target.l2Bytes / 2 / work.termBytes(),
                               max(work.model.over().back(), 1));
  // Few, very long sums must still make enough tasks.
  Extent taskRows =
      floorDiv(4 * kMaxTaskWork, tile.vectors * work.vectorWork());
  Extent limit =
      min(max(min(cachedRows, taskRows), 4 * tile.rows), kMaxRowBlock);
  // Where not even a tile's rows stay, a taller block at least reads the panels
  // less often.
  if (surely::below(cachedRows, tile.rows)) {
    Extent panels = ceilDiv(work.columnVectors, tile.vectors);
    limit =
        max(limit,
            min(floorDiv(work.rowCount(tile.rowLoops) * panels, 2 * kFewTasks),
                kMaxRowBlock));
  }
  return {{tile, Sweep::Panels,
           evenBlock(work.rowCount(tile.rowLoops), limit, tile.rows),
           tile.vectors * work.lanes.most}};
}

/// Weights that take long to decode are decoded once for many rows.
std::optional<Tiling> decodedPanels(const Workload &work) {
  constexpr int64_t kMinRows = 16, kManyRows = 64, kMaxBoxTerms = 256;
  const LoopModel &model = work.model;
  int64_t rows = work.rowCount(work.allRowLoops).typical();
  // With AVX-512, even one conversion takes the place of a multiply-add: 16-bit
  // MiniLM gains 15% on Ice Lake.
  int64_t minOps = work.target.x86Level == 4 && rows >= kManyRows ? 1 : 3;
  if (model.hasInnerSum ||
      !work.op.getBody().getArgument(0).getType().isF32() ||
      product(model.block).highest() * productsInStep(work.op) > kMaxBoxTerms ||
      rows < kMinRows)
    return std::nullopt;
  TermSlice weights(productsOf(work.op)->getOperand(1));
  auto isWork = [](Operation *op) {
    return !isa<arith::ConstantOp, arith::BitcastOp>(op);
  };
  auto differsByRow = [&](unsigned term) {
    return llvm::any_of(model.rowCandidates, [&](size_t loop) {
      return model.terms[term].dependsOn(loop);
    });
  };
  if (llvm::count_if(weights.ops, isWork) < minOps ||
      llvm::any_of(weights.terms, differsByRow))
    return std::nullopt;
  std::optional<Tiling> tiling = panels(work);
  tiling->sweep = Sweep::Decoded;
  return tiling;
}

/// The first that suits a nest is taken. The last suits whatever is left.
constexpr std::array<Strategy, 9> kStrategies = {
    packLargeMatrix, transposition,  map,
    streams,         decodedPanels,  smallWeights,
    shortChains,     matrixReadOnce, panels};

/// The units of a task. Two threads would take as long over three tasks as over
/// four, which a recurrent layer's small product pays in every step.
Extent unitsOfTask(const Workload &work, const Tiling &tiling) {
  const LoopModel &model = work.model;
  Extent rows = work.rowCount(tiling.tile.rowLoops);
  Extent unitWork =
      work.unitWork(tiling.tile.rowLoops, tiling.rowBlock, tiling.columnBlock);
  Extent wanted =
      max(floorDiv(work.taskWork(tiling.tile.rowLoops), max(unitWork, 1)), 1);
  if (!wanted.isFixed() || !areFixed(model.extents))
    return wanted;
  Extent units = model.pointsOf(model.outerLoops(tiling.tile.rowLoops)) *
                 ceilDiv(rows, tiling.rowBlock) *
                 ceilDiv(model.columns(), tiling.columnBlock);
  int64_t tasks = ceilDiv(units, wanted).fixed();
  return tasks > 1 && tasks < kFewTasks ? ceilDiv(units, roundUp(tasks, 2))
                                        : wanted;
}

TilesAttr chooseTiles(const Workload &work) {
  std::optional<Tiling> tiling;
  for (const Strategy *next = kStrategies.begin(); !tiling; ++next)
    tiling = (*next)(work);
  auto [tile, sweep, rowBlock, columnBlock, unroll] = *tiling;

  bool isLongStep = !work.op.isReduction() || work.model.hasInnerSum ||
                    (opsInStep(work.op) - 1) * tile.rows * tile.vectors > 32;
  return TilesAttr::get(work.op.getContext(), tile.rows, tile.vectors,
                        tile.rowLoops, rowBlock, columnBlock,
                        unitsOfTask(work, *tiling), sweep,
                        unroll.value_or(isLongStep ? 1 : 4));
}

struct ChooseTiles : dlc::impl::ChooseTilesBase<ChooseTiles> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    getOperation().walk([&](NestOp op) {
      if (op.getDest())
        op.setTilesAttr(chooseTiles(Workload(op, *target)));
    });
  }
};

} // namespace
