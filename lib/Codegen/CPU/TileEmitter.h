// The register tile: the one piece of code behind every gemm, convolution,
// reduction and map.
#ifndef DLC_CODEGEN_CPU_TILEEMITTER_H
#define DLC_CODEGEN_CPU_TILEEMITTER_H

#include "CPU/VectorMemory.h"
#include "Common/Factors.h"

namespace dlc::kernel {

struct Tile {
  /// The point of the row that is so many below the tile's first.
  std::function<Point(const Index &)> pointOfRow;
  int64_t rows = 0;
  llvm::ArrayRef<Columns> columns;
  /// Its place among the tiles whose sums are open at the same time.
  Index number;
  /// If only a run knows how many of the rows exist. The others repeat the
  /// last, and are not stored.
  std::optional<Index> usedRows;
};

/// Which of a result's boxes is being summed.
struct BlockPosition {
  Index number;
  /// Of the boxes that the result joins: the first one's number, and how many.
  Index first, count;
};

class TileEmitter {
public:
  TileEmitter(KernelBuilder &builder, NestOp op, const LoopModel &model);

  /// Adds one box to the tile's sums, and after the last one stores the tile.
  /// For a map, just that.
  void emit(const Tile &tile, const BlockPosition &block);

  /// The same for the `unroll` terms from `first` on, of a box that has
  /// `terms`. Between slabs the chains wait in scratch memory.
  void emitSlab(const Tile &tile, const BlockPosition &block,
                const Index &first, const Index &terms);

  /// Decodes the right factors of one box, for all the tiles of these columns.
  void decode(const Tile &tile, const BlockPosition &block);

  int64_t scratchBytes() const { return scratchUsed; }

private:
  /// The loops of one chain, as they are being built.
  struct Chain {
    const Tile &tile;
    std::vector<Point> rowPoints;
    /// For each loop of the sum: the box's start and length, and the position
    /// within it.
    Point start, length, position;
    /// Where steps come a vector at a time, this one's place in its vector.
    std::optional<int64_t> lane;
  };

  Chain startChain(const Tile &tile, const BlockPosition &block);
  Values emitLoop(Chain &chain, size_t loop, Values sums);
  Values sumFrom(mlir::TypedAttr start, const Tile &tile,
                 llvm::function_ref<Values(Values)> run);
  Values emitInnerSum(Chain &chain, Values sums);
  Values emitInnermost(Chain &chain, Values sums);
  Values emitStep(const Chain &chain, Values sums, bool isRagged = false);
  mlir::Value spreadOverGroups(mlir::Value channels, const Index &step);
  mlir::Value addProduct(mlir::Value sum, mlir::Value lhs, mlir::Value rhs);
  Values evaluate(const Chain &chain, llvm::ArrayRef<Stream> terms,
                  const TermSlice &slice, mlir::ValueRange wanted,
                  const Point &point, const Columns &columns,
                  mlir::IRMapping &vectors);
  Point pointOf(const Chain &chain, size_t row) const;
  bool isRunOfBroadcasts(const Stream &term) const;
  void prefetchNextBlock(const Chain &chain, Extent steps);

  bool isUnrolled(const Chain &chain, size_t loop) const;

  /// They lie at the start of scratch memory.
  int64_t decodedElements() const;
  mlir::Value decodedAt(const Chain &chain, size_t pair, size_t vector);

  void joinBlock(const Tile &tile, const BlockPosition &block, Values sums);
  mlir::Value slot(const Tile &tile, const Index &level, const Index &vector);
  Values loadSlots(const Tile &tile, const Index &level, const Index &first,
                   int64_t count);
  void storeSlots(const Tile &tile, const Index &level, const Values &sums);

  void prefetchNextRows(const Point &point, const Columns &columns);
  void finish(const Tile &tile, const Values &sums);
  void finishRows(const Tile &tile, const Index &first, int64_t count,
                  llvm::ArrayRef<mlir::Value> sums);
  void finishTransposing(const Tile &tile, size_t input);
  /// `transposed` is the vector of the model's transposed input, if at hand.
  Values bodyArguments(const Point &point, const Columns &columns,
                       mlir::Value sum, mlir::Value transposed = {});

  KernelBuilder &b;
  NestOp op;
  const LoopModel &model;
  TilesAttr tiles;
  VectorMemory memory;
  mlir::TypedAttr identity;
  /// The tiles whose partial sums are alive at once, and a bound for that.
  Extent openTiles;
  int64_t tilesInFlight;
  int64_t scratchUsed = 0;
  bool hasRowOfZeros = false;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_TILEEMITTER_H
