// How much work a nest is on a CPU, and how much of it makes a task.
#ifndef DLC_CODEGEN_CPU_WORKLOAD_H
#define DLC_CODEGEN_CPU_WORKLOAD_H

#include "CPU/Vectors.h"
#include "Common/LoopModel.h"

namespace dlc::kernel {

/// Two pipes with a latency of four cycles need this many independent chains.
constexpr int64_t kChainsToFillPipes = 8;
/// In vector instructions: the threads of a run finish close together.
constexpr int64_t kMaxTaskWork = int64_t{1} << 19;

struct Workload {
  Workload(NestOp op, const Target &target);

  mutable NestOp op;
  const LoopModel model;
  const Target &target;
  const VectorLanes lanes;
  /// How many loops could be rows, and the vectors that the columns fill.
  const int64_t allRowLoops;
  const Extent columnVectors;

  Extent rowCount(int64_t rowLoops) const {
    return model.pointsOf(model.rowLoops(rowLoops));
  }
  /// Of one result of a sum.
  Extent termCount() const;
  int64_t termBytes() const;

  /// Whether a tile is broadcasts of one operand times vectors of the other.
  bool isOuterProduct() const;
  /// Whether the body has so many values that it leaves no registers.
  bool isWide() const;
  /// Whether this copies short pieces of long rows, one piece of every row
  /// after the other.
  bool isPacking() const;
  /// Only products with state are marked so.
  bool readsCache() const { return op.getTermsInside(); }
  /// Whether it reads a cache, or uses each weight once.
  bool waitsForMemory() const;

  /// The instructions that one vector of results takes, and that a task should.
  Extent vectorWork() const;
  Extent taskWork(int64_t rowLoops) const;
  /// Fewer instructions are not worth a task, however many threads are idle.
  Extent leastTaskWork(int64_t rowLoops) const;
  /// The instructions of a block of results, and the vectors of all of them.
  Extent unitWork(int64_t rowLoops, Extent rowBlock, Extent columnBlock) const;
  Extent vectorCount() const;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_WORKLOAD_H
