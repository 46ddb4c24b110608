#include "Common/Policy.h"
#include "Common/Regions.h"
#include "GPU/Passes.h"
#include "GPU/Tiling.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_CHOOSEGPUTILES
#include "dlc/Codegen/GpuPasses.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

constexpr std::array<GpuTile, 7> kTiles = {{{128, 128, 8, 8},
                                            {128, 64, 8, 8},
                                            {64, 64, 8, 4},
                                            {128, 32, 8, 4},
                                            {64, 32, 4, 4},
                                            {32, 32, 4, 4},
                                            {16, 32, 4, 4}}};

/// Shared memory delivers an operand in the time of about two multiply-adds,
/// and global memory in that of about eight. These come from the bandwidths
/// that NVIDIA publishes, not from timings.
double costOfTile(const GpuTile &tile) {
  constexpr int64_t kSharedCost = 2, kGlobalCost = 8;
  return double(tile.rows * tile.columns +
                kSharedCost * tile.threads() *
                    (tile.threadRows + tile.threadColumns) +
                kGlobalCost * (tile.rows + tile.columns));
}

/// A longer step spends less on its barrier, but pads a short box more, and has
/// twice the loads in flight, which is too many if they are narrow.
int64_t chooseDepth(const MatrixProduct &matrices, const LoopModel &model) {
  constexpr int64_t kShort = 8, kLong = 16;
  auto isWide = [&](const MatrixProduct::Factor &factor,
                    ArrayRef<size_t> loops) {
    return factor.isWideAlong(model, loops.back()) ||
           factor.isWideAlong(model, model.extents.size() - 1);
  };
  return isWide(matrices.left, matrices.rowLoops) &&
                 isWide(matrices.right, model.vectorLoop) &&
                 surely::multipleOf(ceilDiv(product(model.block), kShort), 2)
             ? kLong
             : kShort;
}

bool isAskedFor(const GpuTile &tile, const Target &target) {
  return tile.rows == target.tileRows && tile.columns == target.tileColumns;
}

std::optional<GpuTile> chooseTile(NestOp op, const Target &target) {
  LoopModel model(op);
  std::optional<MatrixProduct> matrices = MatrixProduct::of(op, model);
  if (!matrices)
    return std::nullopt;
  Extent rows = model.pointsOf(matrices->rowLoops);
  if (std::min(rows.typical(), model.columns().typical()) < kMinTileSide)
    return std::nullopt;
  std::optional<GpuTile> best;
  // A tile that was asked for comes first, then one that leaves no
  // multiprocessor idle.
  std::tuple<bool, bool, double> bestRank;
  for (GpuTile tile : kTiles) {
    if (tile.threadRows * tile.threadColumns * (model.treeLevels() + 1) >
        kMaxSumRegisters)
      continue;
    tile.depth = chooseDepth(*matrices, model);
    Extent blocks = model.pointsOf(matrices->batchLoops) *
                    ceilDiv(rows, tile.rows) *
                    ceilDiv(model.columns(), tile.columns);
    double cost = double(ceilDiv(blocks, target.multiprocessors).typical()) *
                  costOfTile(tile);
    std::tuple rank(!isAskedFor(tile, target),
                    blocks.typical() < target.multiprocessors, cost);
    if (!best || rank < bestRank) {
      best = tile;
      bestRank = rank;
    }
  }
  return best;
}

/// Every buffer starts on a cache line, so only a view's offset matters.
void markAlignedBuffers(ModuleOp kernel, ArrayRef<LaunchOp> launches,
                        const DenseSet<DimAttr> &places) {
  auto function = *kernel.getOps<func::FuncOp>().begin();
  Builder builder(kernel);
  std::string digest = kernel->getAttrOfType<StringAttr>(kDigestAttr).str();
  for (unsigned buffer : llvm::seq(function.getNumArguments())) {
    bool isAligned = llvm::all_of(launches, [&](LaunchOp launch) {
      auto view = launch.getArgs()[buffer].getDefiningOp<ViewOp>();
      // A place in the workspace lies on a cache line.
      return surely::multipleOf(view.getOffset().substitute([&](DimAttr dim) {
        return places.contains(dim) ? Extent(0) : dim;
      }),
                                kWideBytes);
    });
    if (isAligned)
      function.setArgAttr(buffer, kAlignedAttr, builder.getUnitAttr());
    digest += isAligned ? '1' : '0';
  }
  // Another variant of the model may place the same kernel's buffers otherwise.
  kernel->setAttr(kDigestAttr, builder.getStringAttr(digest));
}

struct ChooseGpuTiles : dlc::impl::ChooseGpuTilesBase<ChooseGpuTiles> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    if (!target->isGpu()) {
      getOperation().emitError() << target->name << " is not a GPU";
      return signalPassFailure();
    }
    if (target->tileRows != 0 &&
        llvm::none_of(kTiles, [&](const GpuTile &tile) {
          return isAskedFor(tile, *target);
        })) {
      InFlightDiagnostic error =
          getOperation().emitError("the tiles of a GPU are ");
      llvm::interleaveComma(kTiles, error, [&](const GpuTile &tile) {
        error << tile.rows << "x" << tile.columns;
      });
      return signalPassFailure();
    }
    DenseMap<StringAttr, SmallVector<LaunchOp>> launches;
    getOperation().walk([&](LaunchOp launch) {
      launches[launch.getKernelAttr().getAttr()].push_back(launch);
    });
    DenseSet<DimAttr> places;
    getOperation().walk([&](DefineOp define) {
      if (define.getDim().getName().getValue().starts_with(kOffsetStem))
        places.insert(define.getDim());
    });
    for (ModuleOp kernel : kernelsOf(getOperation())) {
      markAlignedBuffers(kernel, launches[kernel.getSymNameAttr()], places);
      kernel.walk([&](NestOp op) {
        if (std::optional<GpuTile> tile = chooseTile(op, *target))
          op->setAttr(
              kGpuTileAttr,
              DenseI64ArrayAttr::get(
                  &getContext(), {tile->rows, tile->columns, tile->threadRows,
                                  tile->threadColumns, tile->depth}));
      });
    }
  }
};

} // namespace
