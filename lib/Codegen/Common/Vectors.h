// How many elements a target's vectors hold for a given nest.
#ifndef DLC_CODEGEN_COMMON_VECTORS_H
#define DLC_CODEGEN_COMMON_VECTORS_H

#include "Common/Nest.h"
#include "dlc/Codegen/Target.h"

namespace dlc::kernel {

/// Scalable code uses at most this much of a longer vector. That gives packed
/// panels and scratch memory one size for every vector length.
constexpr int64_t kMaxScalableBytes = 64;

struct VectorLanes {
  /// They differ only if the vector length is known at run time.
  int64_t least, most;

  /// Narrow integers get the lanes of f32, which they are mostly mixed with.
  VectorLanes(const Target &target, mlir::Type element) {
    int64_t bytes = std::max<int64_t>(elementBytes(element), sizeof(float));
    least = target.vectorBytes / bytes;
    most = target.scalable ? kMaxScalableBytes / bytes : least;
  }
  VectorLanes(const Target &target, NestOp op)
      : VectorLanes(target, op.isReduction()
                                ? op.getBody().getArgument(0).getType()
                                : shapedType(op.getOutput()).getElementType()) {
  }
};

/// The target that a pass's option names, or else a diagnostic at `op`.
inline std::optional<Target> findTarget(llvm::StringRef name,
                                        mlir::Operation *op) {
  llvm::Expected<Target> target = Target::lookup(name);
  if (target)
    return *target;
  mlir::emitError(op->getLoc(), llvm::toString(target.takeError()));
  return std::nullopt;
}

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_VECTORS_H
