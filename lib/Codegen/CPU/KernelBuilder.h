// Builds the vectors and the tile loops of one CPU kernel.
#ifndef DLC_CODEGEN_CPU_KERNELBUILDER_H
#define DLC_CODEGEN_CPU_KERNELBUILDER_H

#include "CPU/Vectors.h"
#include "Common/IndexBuilder.h"

namespace dlc::kernel {

/// One vector's worth of columns.
struct Columns {
  Index first;
  /// How many lanes are in use, if that is known. Otherwise `mask` tells.
  int64_t count = 0;
  mlir::Value mask;
  /// Where masks are slow: whether this one has all its lanes after all.
  mlir::Value isWhole;
};

/// Whole tiles of some rows or columns, or all that are left of `total`.
struct Stretch {
  Index first, length;
  Extent total;
};

/// The rows or columns of one tile.
struct Span {
  /// `number` counts the tiles of its stretch.
  Index first, number;
  int64_t size = 0;
  /// If only a run knows that some are past the end: how many are not.
  std::optional<Index> used;
};

class KernelBuilder : public IndexBuilder {
public:
  /// Starts an empty kernel function beside `source`, which it is to replace.
  KernelBuilder(mlir::func::FuncOp source, const Target &target,
                VectorLanes lanes);

  const Target &target;
  const VectorLanes lanes;
  /// A call does the pieces from the first up to the end.
  mlir::Value firstPiece, endPiece, scratch;
  /// Of a kernel whose tasks are one piece each.
  Index task() const { return firstPiece; }
  mlir::ModuleOp module() const { return kernelModule; }

  /// The same value, which LLVM can no longer take apart.
  mlir::Value opaque(mlir::Value value);

  /// For the parts of a word, `scalar` is a short vector itself.
  mlir::VectorType vectorOf(mlir::Type scalar) const;
  mlir::Value splat(mlir::TypedAttr scalar);
  /// 0, 1, 2, ... as i64.
  mlir::Value laneNumbers();

  /// Block `number` of `total`.
  Stretch blockAt(const Index &number, Extent block, Extent total);
  void forEachTile(const Stretch &stretch, int64_t size,
                   llvm::function_ref<void(const Span &)> body);
  /// The same for columns, in tiles of at most `vectors` vectors.
  void
  forEachColumnTile(const Stretch &stretch, int64_t vectors,
                    llvm::function_ref<void(llvm::ArrayRef<Columns>)> body);

private:
  /// Covers `count` columns, which only a run knows, one vector at a time.
  void forEachVector(const Index &first, const Index &count,
                     llvm::function_ref<void(llvm::ArrayRef<Columns>)> body);
  /// The lanes of a scalable vector that the kernel uses.
  mlir::Value usedLanes();

  mlir::ModuleOp kernelModule;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_KERNELBUILDER_H
