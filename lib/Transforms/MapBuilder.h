// Builds `dlc.map` ops, and the small tensors that they are built from.
#ifndef DLC_LIB_TRANSFORMS_MAPBUILDER_H
#define DLC_LIB_TRANSFORMS_MAPBUILDER_H

#include "Scalar.h"

#include "dlc/Dialect/LinearMap.h"
#include "dlc/Dialect/PinnedOps.h"

namespace dlc {

/// Collects the inputs and the body of one map:
///   MapBuilder map(builder, type);
///   Value y = map.yield(map.read(x) * 2.0 + map.readAlong(bias, 1));
class MapBuilder {
public:
  /// One loop for each axis of the result.
  MapBuilder(Emitter &builder, mlir::RankedTensorType result);
  MapBuilder(Emitter &builder, mlir::RankedTensorType result, Extents loops,
             llvm::ArrayRef<int64_t> tile, LinearMap writes);

  /// A point of `loops` yields a `tile` of adjacent elements on the last axes,
  /// and the points lie `strides` apart there.
  static MapBuilder interleaving(Emitter &builder,
                                 mlir::RankedTensorType result, Extents loops,
                                 llvm::ArrayRef<int64_t> tile,
                                 llvm::ArrayRef<int64_t> strides);

  Scalar read(mlir::Value tensor, const LinearMap &at);
  /// Broadcasts `tensor` over the loops as NumPy would.
  Scalar read(mlir::Value tensor);
  /// Reads a vector at the position of one loop.
  Scalar readAlong(mlir::Value vector, size_t loop);
  /// Reads at computed i64 indices; out of bounds that gives zero.
  Scalar lookUp(mlir::Value table, llvm::ArrayRef<Scalar> indices);
  Scalar index(size_t loop);
  Scalar constant(mlir::Type element, Scalar number);
  /// As an i64.
  Scalar extent(Extent value);

  /// Creates the op, with one value for each point of the tile.
  mlir::Value yield(llvm::ArrayRef<Scalar> values);

private:
  Emitter &outside;
  mlir::RankedTensorType resultType;
  Shape loops;
  llvm::SmallVector<int64_t> tile;
  LinearMap writes;
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  Emitter inside;
  llvm::SmallVector<mlir::Value> inputs, tables;
  llvm::SmallVector<mlir::Attribute> reads;
};

/// Lines the axes of `shape` up with the last of `loops`, as NumPy does.
LinearMap broadcastMap(Extents shape, Extents loops);

/// Takes `rank` loops and one more for each of `strides`. Each of the last axes
/// is its loop times the stride, plus that further loop.
LinearMap interleavingMap(size_t rank, llvm::ArrayRef<int64_t> strides);

/// The map whose axes are the given loops.
LinearMap pickLoops(size_t loopCount, llvm::ArrayRef<int64_t> loops);

/// A tensor with every element `number`.
mlir::Value splat(Emitter &builder, mlir::RankedTensorType type, double number);

mlir::Value reshape(Emitter &builder, mlir::Value tensor, Extents shape);

/// `value` as an i64 scalar, which is a constant if it can be.
mlir::Value extentValue(Emitter &builder, Extent value);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_MAPBUILDER_H
