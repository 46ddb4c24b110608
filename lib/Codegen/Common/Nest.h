// A dlck.nest as plain data, for passes to edit and write back.
#ifndef DLC_CODEGEN_COMMON_NEST_H
#define DLC_CODEGEN_COMMON_NEST_H

#include "dlc/Codegen/KernelOps.h"
#include "dlc/Dialect/LinearMap.h"
#include "mlir/IR/BuiltinOps.h"

namespace dlc::kernel {

using Extents = llvm::SmallVector<int64_t, 8>;

inline mlir::ShapedType shapedType(mlir::Value value) {
  return llvm::cast<mlir::ShapedType>(value.getType());
}

inline int64_t product(llvm::ArrayRef<int64_t> extents) {
  return llvm::product_of(extents);
}

inline int64_t ceilDiv(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

inline int64_t roundUp(int64_t count, int64_t size) {
  return ceilDiv(count, size) * size;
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

  bool isPosition() const { return source.getDefiningOp<IotaOp>(); }
  bool dependsOn(size_t loop) const;
  bool operator==(const Access &) const = default;
};

struct Nest {
  Extents loops, tile, over;
  std::vector<Access> terms, inputs;
  LinearMap writes;

  static Nest of(NestOp op);
  /// Sets the operands and index maps of `op`, but not its regions.
  void storeIn(NestOp op) const;
  /// A nest with empty regions.
  NestOp create(mlir::OpBuilder &builder, mlir::Location loc,
                mlir::RankedTensorType type) const;

  /// What the maps of the terms take, and what `writes` takes.
  Extents loopsAndOver() const;
  Extents loopsAndTile() const;
  /// Where the body's value number `yield` goes, in terms of the loops alone.
  LinearMap writesOf(int64_t yield) const;
  /// Rewrites every map for `newLoops`, of which `oldLoops` is a function.
  void reindex(llvm::ArrayRef<int64_t> newLoops, const LinearMap &oldLoops);
};

/// The loops of a term's map as a kernel runs them: a `per_lane` nest spreads
/// the innermost loop of its sum over the lane loop.
LinearMap dealLanes(NestOp op);

/// Makes `region` return the one value that it takes.
void buildIdentity(mlir::Region &region, mlir::Location loc, mlir::Type scalar);

/// A nest whose result at each index of `shape` is `source[map]`.
NestOp createCopy(mlir::OpBuilder &builder, mlir::Location loc,
                  mlir::Value source, const LinearMap &map,
                  llvm::ArrayRef<int64_t> shape);

/// Whether `op` only moves the elements of one tensor.
bool isCopy(NestOp op);

/// The ops of a scalar region that are neither constants nor its end.
int64_t countArithmetic(mlir::Region &region);

/// The kernels in `module`, or `module` itself if it is one.
llvm::SmallVector<mlir::ModuleOp> kernelsOf(mlir::ModuleOp module);

/// The value that `combiner` starts from.
mlir::TypedAttr identityOf(Combiner combiner, mlir::Type scalar,
                           bool isUnsigned);

/// `a` joined with `b`, which are scalars or vectors.
mlir::Value combine(mlir::OpBuilder &builder, mlir::Location loc,
                    Combiner combiner, bool isUnsigned, mlir::Value a,
                    mlir::Value b);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_NEST_H
