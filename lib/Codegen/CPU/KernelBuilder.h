// Builds the vectors and the tile loops of one CPU kernel.
#ifndef DLC_CODEGEN_CPU_KERNELBUILDER_H
#define DLC_CODEGEN_CPU_KERNELBUILDER_H

#include "Common/IndexBuilder.h"
#include "Common/Vectors.h"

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

/// The rows or columns of one tile.
struct Span {
  /// The tile's number in its block.
  Index number;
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
  mlir::Value task, scratch;
  mlir::ModuleOp module() const { return kernelModule; }

  /// The same value, which LLVM can no longer take apart.
  mlir::Value opaque(mlir::Value value);

  /// For the parts of a word, `scalar` is a short vector itself.
  mlir::VectorType vectorOf(mlir::Type scalar) const;
  mlir::Value splat(mlir::TypedAttr scalar);
  /// 0, 1, 2, ... as i64.
  mlir::Value laneNumbers();

  /// Covers one block of a range of `total` with tiles of `size`. The block
  /// starts at `first`.
  void forEachTile(const Index &first, Extent block, Extent total, int64_t size,
                   llvm::function_ref<void(const Span &)> body);
  /// The same for columns, in tiles of at most `vectors` vectors.
  void
  forEachColumnTile(const Index &first, Extent block, Extent total,
                    int64_t vectors,
                    llvm::function_ref<void(llvm::ArrayRef<Columns>)> body);

private:
  /// Of the block that starts at `first`.
  Index blockLength(const Index &first, Extent block, Extent total);
  /// Covers `count` columns, which only a run knows, one vector at a time.
  void forEachVector(const Index &first, const Index &count,
                     llvm::function_ref<void(llvm::ArrayRef<Columns>)> body);
  /// The lanes of a scalable vector that the kernel uses.
  mlir::Value usedLanes();

  mlir::ModuleOp kernelModule;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_KERNELBUILDER_H
