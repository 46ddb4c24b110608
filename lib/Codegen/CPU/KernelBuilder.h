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

  mlir::VectorType vectorOf(mlir::Type scalar) const;
  mlir::Value splat(mlir::TypedAttr scalar);
  /// 0, 1, 2, ... as i64.
  mlir::Value laneNumbers();

  /// Covers one block of a range of `total` with tiles of `size`. The block
  /// starts at `first`, and `body` gets a tile's number in it and its size.
  void forEachTile(const Index &first, int64_t block, int64_t total,
                   int64_t size, llvm::function_ref<void(Index, int64_t)> body);
  /// The same for columns, in tiles of at most `vectors` vectors.
  void
  forEachColumnTile(const Index &first, int64_t block, int64_t total,
                    int64_t vectors,
                    llvm::function_ref<void(llvm::ArrayRef<Columns>)> body);

private:
  /// The lanes of a scalable vector that the kernel uses.
  mlir::Value usedLanes();

  mlir::ModuleOp kernelModule;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_KERNELBUILDER_H
