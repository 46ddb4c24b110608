// The dimensions of a graph, and the sizes at which it may run.
#ifndef DLC_DIALECT_SIZES_H
#define DLC_DIALECT_SIZES_H

#include "dlc/Dialect/PinnedOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {

/// Calls `visit` on the extents in the types and attributes of `op`, and of the
/// ops inside it. Fixed ones may be left out.
void forEachExtent(mlir::Operation *op, llvm::function_ref<void(Extent)> visit);

/// Those that `op` and the ops inside it use, in the order in which they occur.
llvm::SetVector<DimAttr> dimsOf(mlir::Operation *op);

/// Those of the attributes and results of `op` alone.
llvm::SetVector<DimAttr> ownDimsOf(mlir::Operation *op);

/// Those whose sizes the caller gives: each that is by itself the extent of an
/// axis of an argument, and then the bounds.
llvm::SetVector<DimAttr> inputDims(mlir::func::FuncOp function);

/// Fails if an op of `function` uses a dimension where it has no size.
llvm::Error checkDims(mlir::func::FuncOp function);

/// Replaces each dimension in `op` and in the ops inside it. No op comes or
/// goes, so a position in a graph stays what it was.
void substituteDims(mlir::Operation *op,
                    llvm::function_ref<Extent(DimAttr)> sizeOf);

/// What must hold of the sizes of a run, beyond their ranges.
class Requirements {
public:
  Requirements() = default;
  /// Those that `function` lists.
  explicit Requirements(mlir::func::FuncOp function);

  /// Takes one that is checked already.
  void assume(RequireOp op) { known.insert(op.getNotNegative()); }

  /// Each does nothing if it always holds. `source` gives the node's name, and
  /// `reason` says what the node needs, as in "needs a whole number of heads".
  void atLeast(Extent value, Extent least, mlir::Location source,
               const llvm::Twine &reason);
  void equal(Extent a, Extent b, mlir::Location source,
             const llvm::Twine &reason);
  /// Adds what the verifier of `op` had to take on trust, such as that a window
  /// fits its input, or that a tensor is within the limits.
  void addThoseOf(mlir::Operation *op);

  /// Has the run check these from number `first` on, as early in `block` as it
  /// can: in the function's list, or else by a `dlc.require`.
  void storeIn(mlir::Block &block, size_t first = 0) const;
  llvm::ArrayRef<RequirementAttr> list() const { return requirements; }

private:
  void withinLimits(Extents extents, mlir::Location source);

  llvm::SmallVector<RequirementAttr> requirements;
  llvm::DenseSet<Extent> known;
};

/// Drops the requirements of `function` that narrower ranges have made certain.
/// Returns one that can no longer hold, or null.
RequirementAttr settleRequirements(mlir::func::FuncOp function);

} // namespace dlc

#endif // DLC_DIALECT_SIZES_H
