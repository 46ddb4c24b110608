// A nest on buffers, reduced to extents, memory offsets and bounds checks.
#ifndef DLC_CODEGEN_COMMON_LOOPMODEL_H
#define DLC_CODEGEN_COMMON_LOOPMODEL_H

#include "Common/Nest.h"

namespace dlc::kernel {

/// Holds where `index` is in [0, size).
struct Bound {
  LinearIndex index;
  Extent size;
};

/// The elements that one access visits.
struct Stream {
  mlir::Value source;
  mlir::Type element;
  /// In elements from the start of `source`; for a position, the value itself.
  LinearIndex offset;
  /// Only those that fail somewhere in the nest.
  llvm::SmallVector<Bound, 2> bounds;
  bool isTable = false, isPosition = false;
  /// If not 0, the vector loop wraps at `panel` and moves on by `panelStride`.
  int64_t panel = 0;
  Extent panelStride;

  bool dependsOn(size_t loop) const;
  bool isStridedAlong(size_t loop) const {
    return offset.steps[loop] != 0 && offset.steps[loop] != 1;
  }
};

/// Loops of one step are gone, and neighbours that walk memory as one loop are
/// one. The order of every sum is as it was.
struct LoopModel {
  explicit LoopModel(NestOp op);

  /// The loops over results, outermost in memory first, then those of the sum.
  Shape extents;
  size_t parallelCount = 0;
  size_t vectorLoop = 0;
  /// So many loops at the front are the nest's `row_loops`, just as they were.
  size_t keptLoops = 0;
  /// Loops whose steps can share the vectors that the sum loads.
  llvm::SmallVector<size_t> rowCandidates;

  /// An input of a map that is strided along the vector loop, and lies side by
  /// side along the last `loops` of the candidates.
  struct Transposed {
    size_t input;
    int64_t loops;
  };
  std::optional<Transposed> transposed;

  /// The box of one chain, for each loop of the sum.
  Shape block;
  int64_t fanIn = 0;
  /// If not 0, loop 0 picks a run of this many boxes.
  int64_t partBlocks = 0;
  /// The lanes that have a term at the last step of the innermost loop, where
  /// not all do.
  std::optional<Bound> lastLanes;

  /// Whether the last loop is that of a `dlck.inner_sum`.
  bool hasInnerSum;
  /// Whether it picks a lane of each group.
  bool isInGroups;

  /// There is a store for each value that the body yields.
  std::vector<Stream> terms, inputs, stores;

  Extents over() const { return Extents(extents).drop_front(parallelCount); }
  Extent columns() const { return extents[vectorLoop]; }
  /// How many boxes lie along each loop of the sum. An empty sum has one too.
  Shape blockCounts() const;
  /// How many boxes one result joins, at most.
  Extent blocksPerResult() const;
  /// How many rounds of grouping join them, at most. A spare one changes no
  /// bit.
  int64_t treeLevels() const;

  /// Whether no box is cut short along `loop` of the sum.
  bool hasWholeBoxes(size_t loop) const;

  /// Given `TilesAttr::getRowLoops`, the loops that are rows, and the others
  /// but for the vector loop.
  llvm::ArrayRef<size_t> rowLoops(int64_t count) const {
    return llvm::ArrayRef(rowCandidates).take_back(count);
  }
  llvm::SmallVector<size_t> outerLoops(int64_t rowLoopCount) const;
  Extent pointsOf(llvm::ArrayRef<size_t> loops) const;

private:
  void forEachIndex(llvm::function_ref<void(LinearIndex &)> visit);
  void sortByStore(llvm::ArrayRef<int64_t> kept);
  void erase(size_t loop);
  bool continuesInto(size_t outer);
  void collapse();
  void findRowCandidates();
  void findTransposedInput();
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_LOOPMODEL_H
