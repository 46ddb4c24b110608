// How many elements a target's vectors hold for a given nest.
#ifndef DLC_CODEGEN_CPU_VECTORS_H
#define DLC_CODEGEN_CPU_VECTORS_H

#include "Common/Policy.h"

namespace dlc::kernel {

/// Scalable code uses at most this much of a longer vector. That gives packed
/// panels and scratch memory one size for every vector length.
constexpr int64_t kMaxScalableBytes = 64;

struct VectorLanes {
  /// They differ only if the vector length is known at run time.
  int64_t least, most;

  VectorLanes(const Target &target, int64_t bytes)
      : least(target.vectorBytes / bytes),
        most(target.scalable ? kMaxScalableBytes / bytes : least) {}
  VectorLanes(const Target &target, mlir::Type element)
      : VectorLanes(target,
                    std::max<int64_t>(elementBytes(element), sizeof(float))) {}
  VectorLanes(const Target &target, NestOp op)
      : VectorLanes(target, laneBytes(op)) {}
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_VECTORS_H
