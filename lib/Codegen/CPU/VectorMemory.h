// Loads and stores of vectors, with their bounds checks and tails.
#ifndef DLC_CODEGEN_CPU_VECTORMEMORY_H
#define DLC_CODEGEN_CPU_VECTORMEMORY_H

#include "CPU/KernelBuilder.h"
#include "Common/Addresses.h"

namespace dlc::kernel {

class VectorMemory {
public:
  VectorMemory(KernelBuilder &builder, Extents extents, size_t vectorLoop)
      : b(builder), extents(extents), vectorLoop(vectorLoop) {}

  /// The elements at `point`, whose vector loop `columns` gives. Those out of
  /// bounds are `fill`, and no memory out of bounds is touched. With
  /// `isConstant`, the kernel never writes them.
  mlir::Value load(const Stream &stream, Point point, const Columns &columns,
                   mlir::TypedAttr fill, bool isConstant);
  /// A broadcast of a stream that is contiguous along the innermost loop and
  /// has no bound on it, taken from the vector in which it is number `lane`.
  mlir::Value broadcastLane(const Stream &stream, Point point, int64_t lane);
  static constexpr int64_t kTransposedRows = 4;
  /// The vector at `point`, and those whose lanes lie 1, 2 and 3 elements on.
  /// All have the same bounds, and the target has fixed vectors.
  Values loadTransposed(const Stream &stream, Point point,
                        const Columns &columns);
  /// Fetches what lies `distance` elements after each lane.
  void prefetchLanes(const Stream &stream, Point point, const Columns &columns,
                     int64_t distance);
  /// Drops the elements that are out of bounds.
  void store(const Stream &stream, Point point, const Columns &columns,
             mlir::Value vector);
  /// Stores a vector to each of `streams`.
  void storeAll(llvm::ArrayRef<Stream> streams, const Point &point,
                const Columns &columns, const Values &vectors);
  /// `dlc.read` for vectors of indices. Where the lanes are known to read
  /// neighbours, as in a row that an index picks, it needs no gather.
  mlir::Value lookUp(mlir::Value table, mlir::ValueRange indices,
                     const Columns &columns);

  /// Scratch memory has room for whole vectors of the most lanes in use.
  mlir::Value loadScratch(mlir::Value address, const Columns &columns,
                          mlir::TypedAttr fill) {
    return read(address, 1, widened(columns), fill, /*isConstant=*/false);
  }
  void storeScratch(mlir::Value address, const Columns &columns,
                    mlir::Value vector) {
    write(address, 1, widened(columns), vector);
  }

  /// Which lanes are within `bound`.
  mlir::Value maskOf(const Bound &bound, Point point, const Columns &columns);
  /// Of the first lane, in elements. `point` includes the vector loop.
  Index offsetOf(const Stream &stream, const Point &point) {
    return offsetAt(b, stream, point, vectorLoop);
  }

private:
  /// An access after its bounds are sorted by whether the lanes differ in them.
  struct Guards {
    mlir::Value allLanes;
    llvm::SmallVector<Bound, 2> perLane;
  };

  /// A vector of indices whose lanes are `first`, `first + step` and so on.
  struct Ramp {
    Index first;
    Extent step;
    /// If it is a position: as a function of the loops.
    LinearIndex position;
  };

  std::optional<Ramp> rampOf(mlir::Value indices);
  /// Null unless all lanes read one element, or neighbours within one row.
  mlir::Value lookUpRow(mlir::Value table, mlir::ValueRange indices,
                        const Columns &columns, mlir::TypedAttr zero);
  Columns widened(const Columns &columns) const {
    return b.target.scalable ? columns : Columns{columns.first, b.lanes.least};
  }
  Guards guardsOf(const Stream &stream, const Point &point);
  mlir::Value laneValues(const Index &first, Extent step);
  mlir::Value splat(Extent number);
  mlir::Value tailMask(const Columns &columns);
  mlir::Value areBelow(mlir::Value lanes, Extent limit);
  mlir::Value fullMask(const Guards &guards, const Point &point,
                       const Columns &columns);
  mlir::Value firstAndLastHold(const Guards &guards, const Point &point,
                               const Columns &columns);
  mlir::Value addressOf(const Stream &stream, const Point &point);
  mlir::Value addressOrFill(const Stream &stream, const Point &point,
                            mlir::Value isInside, mlir::TypedAttr fill);
  mlir::Value fillBuffer(mlir::TypedAttr fill, int64_t count);
  mlir::Value read(mlir::Value address, Extent step, const Columns &columns,
                   mlir::TypedAttr fill, bool isConstant);
  void write(mlir::Value address, Extent step, const Columns &columns,
             mlir::Value vector);
  mlir::Value laneAddresses(mlir::Value address, mlir::Type element,
                            mlir::Value offsets);
  mlir::TypedAttr stored(mlir::TypedAttr scalar);
  mlir::Value fromStored(mlir::Value vector, mlir::Type element);

  KernelBuilder &b;
  Extents extents;
  size_t vectorLoop;
  /// The rows of a tile, and the taps of a window, ask for the same vectors.
  llvm::DenseMap<std::tuple<mlir::Block *, mlir::Value, mlir::Value, int64_t,
                            Extent, mlir::Type>,
                 mlir::Value>
      loaded;
  llvm::DenseMap<mlir::Value, Ramp> positions;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_VECTORMEMORY_H
