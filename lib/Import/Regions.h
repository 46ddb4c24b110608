// Branches and loops, built from functions that add the ops of their bodies.
#ifndef DLC_IMPORT_REGIONS_H
#define DLC_IMPORT_REGIONS_H

#include "Graph.h"

namespace dlc::importer {

using Tensors = llvm::SmallVector<Tensor>;

/// The body of a loop or a case while it is built. What it requires of the
/// sizes holds only inside it. Unless it is finished, it leaves no trace.
class Subgraph {
public:
  explicit Subgraph(Graph &graph);
  Subgraph(const Subgraph &) = delete;
  ~Subgraph();

  /// Calls `build`, whose ops go here.
  void add(llvm::function_ref<void()> build);
  Tensor argument(mlir::RankedTensorType type);
  mlir::Block &block() { return *level.block; }
  void finish(mlir::Region &region, llvm::ArrayRef<Tensor> results);

private:
  Graph &graph;
  Graph::Level level;
  size_t outerRequirements;
  std::optional<llvm::StringSet<>> outerNames;
};

/// The results of `build(1)` if `holds` is 1, and of `build(0)` if it is 0.
/// They may differ in their extents. A null one is like the other, with no
/// rows.
Tensors branch(Graph &graph, Extent holds,
               llvm::function_ref<Tensors(bool)> build);

/// What each iteration adds to a result of its loop.
struct Piece {
  Tensor tensor;
  /// Along this axis the pieces are joined, and only there may they differ.
  /// Without one they are stacked along a new first axis.
  std::optional<int64_t> axis;
};

struct Iteration {
  /// These may differ in their extents from the values that it was given.
  Tensors carried;
  llvm::SmallVector<Piece> pieces;
  /// A bool, if the loop may end early.
  Tensor goesOn;
};

struct Trips {
  Extent most;
  /// Whether `most` is too large to plan memory for.
  bool isOpen = false;
  /// Whether to write out each iteration, which needs a fixed number.
  bool unrolls = false;
};

using LoopBody =
    llvm::function_ref<Iteration(Extent index, llvm::ArrayRef<Tensor> carried)>;

/// The last carried values, and then each piece's result. It may call `body`
/// several times. A body that needs its index at compile time is unrolled.
Tensors repeat(Graph &graph, Trips trips, llvm::ArrayRef<Tensor> initial,
               LoopBody body);

} // namespace dlc::importer

#endif // DLC_IMPORT_REGIONS_H
