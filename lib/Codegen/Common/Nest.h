// A dlck.nest as plain data, for passes to edit and write back.
#ifndef DLC_CODEGEN_COMMON_NEST_H
#define DLC_CODEGEN_COMMON_NEST_H

#include "dlc/Codegen/KernelOps.h"
#include "dlc/Dialect/LinearMap.h"
#include "mlir/IR/BuiltinOps.h"

namespace dlc::kernel {

/// Axes or loops, by their numbers.
using Numbers = llvm::SmallVector<int64_t, 8>;

inline mlir::ShapedType shapedType(mlir::Value value) {
  return llvm::cast<mlir::ShapedType>(value.getType());
}

using dlc::ceilDiv, dlc::roundUp;
inline int64_t ceilDiv(std::integral auto count, std::integral auto size) {
  return (int64_t(count) + int64_t(size) - 1) / int64_t(size);
}
inline int64_t roundUp(std::integral auto count, std::integral auto size) {
  return ceilDiv(count, size) * int64_t(size);
}

struct Access {
  mlir::Value source;
  LinearMap map;
  /// The body indexes the source itself, and `map` is empty.
  bool isTable = false;
  /// If not 0, the last index of `map` wraps around at this width, and its
  /// quotient indexes `panelAxis`.
  int64_t panel = 0;
  size_t panelAxis = 0;
  /// How many neighbouring elements it reads as one word.
  int64_t group = 1;

  bool isPosition() const { return source.getDefiningOp<IotaOp>(); }
  bool dependsOn(size_t loop) const;
  bool operator==(const Access &) const = default;
};

struct Nest {
  Shape loops, tile, over;
  std::vector<Access> terms, inputs;
  LinearMap writes;

  static Nest of(NestOp op);
  /// Sets the operands and index maps of `op`, but not its regions.
  void storeIn(NestOp op) const;
  /// A nest with empty regions.
  NestOp create(mlir::OpBuilder &builder, mlir::Location loc,
                mlir::RankedTensorType type) const;

  /// What the maps of the terms take, and what `writes` takes.
  Shape loopsAndOver() const { return joined(loops, over); }
  Shape loopsAndTile() const { return joined(loops, tile); }
  /// How many values the body yields.
  int64_t yields() const { return product(tile).fixed(); }
  /// Where the body's value number `yield` goes, in terms of the loops alone.
  LinearMap writesOf(int64_t yield) const;
  /// Rewrites every map for `newLoops`, of which `oldLoops` is a function.
  void reindex(Extents newLoops, const LinearMap &oldLoops);
};

/// The loops of a term's map as a kernel runs them: a `per_lane` nest spreads
/// the innermost loop of its sum over the lane loop.
LinearMap dealLanes(NestOp op);

/// Makes `region` return the one value that it takes.
void buildIdentity(mlir::Region &region, mlir::Location loc, mlir::Type scalar);

/// A nest whose result at each index of `shape` is `source[map]`.
NestOp createCopy(mlir::OpBuilder &builder, mlir::Location loc,
                  mlir::Value source, const LinearMap &map, Extents shape);

/// What one result of `op` takes while it is computed. Narrow integers take as
/// much as f32, which they are mostly mixed with.
int64_t laneBytes(NestOp op);

/// Whether `op` only moves the elements of one tensor.
bool isCopy(NestOp op);

/// The ops of a scalar region that are neither constants nor its end.
int64_t countArithmetic(mlir::Region &region);

/// The kernels in `module`, or `module` itself if it is one.
llvm::SmallVector<mlir::ModuleOp> kernelsOf(mlir::ModuleOp module);

/// The dimensions whose sizes `kernel` takes.
llvm::SmallVector<DimAttr> sizesOf(mlir::ModuleOp kernel);

/// Null unless `op` continues, and only ops that launch nothing come between.
NestOp nextInLaunch(NestOp op);

/// In the order in which they stand, those in regions included.
llvm::SmallVector<NestOp> nestsOf(mlir::Operation *function);

/// The value that `combiner` starts from.
mlir::TypedAttr identityOf(Combiner combiner, mlir::Type scalar,
                           bool isUnsigned);

/// `a` joined with `b`, which are scalars or vectors.
mlir::Value combine(mlir::OpBuilder &builder, mlir::Location loc,
                    Combiner combiner, bool isUnsigned, mlir::Value a,
                    mlir::Value b);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_NEST_H
