// The body of `@main` while it is built. Every op is verified as it is added,
// and whatever does not fit is refused.
#ifndef DLC_LIB_IMPORT_GRAPH_H
#define DLC_LIB_IMPORT_GRAPH_H

#include "Refusal.h"
#include "ShapeArithmetic.h"
#include "dlc/Dialect/Tensor.h"
#include "dlc/Import/Onnx.h"
#include "llvm/ADT/StringSet.h"

#include <list>

namespace dlc::importer {

/// A tensor is *known* if it is the same in every run, *sized* if it depends on
/// the sizes of the run and on nothing else, and otherwise it *varies*.
class Graph : public TensorBuilder {
public:
  Graph(mlir::MLIRContext &context, mlir::Block &body,
        const OnnxBindings &bindings);
  ~Graph() override;

  const OnnxBindings &bindings;
  bool isTrained() const { return !bindings.batch.empty(); }

  mlir::MLIRContext &context() { return *getContext(); }
  /// Where the ops that follow come from.
  void setNode(llvm::StringRef name, llvm::StringRef op);
  /// An unrolled body counts each time, even if it adds no op.
  void countNode();
  [[noreturn]] void fail(const llvm::Twine &reason) const override;

  Tensor argument(mlir::RankedTensorType type, llvm::StringRef name);

  /// Whether it is an input that an output will be tied to, in any shape.
  bool isState(mlir::Value tensor) const;

  bool isKnown(Tensor tensor) const {
    return !varying.contains(tensor) && !isSized(tensor);
  }
  bool isSized(Tensor tensor) const { return sized.contains(tensor); }
  /// The elements of a tensor. These refuse one that is not known.
  IntList knownIntegers(Tensor tensor);
  llvm::SmallVector<double> knownFloats(Tensor tensor);
  /// This also takes a sized tensor that `exactExtents` does.
  Shape knownExtents(Tensor tensor);
  /// Those of a sized tensor, if they are whole numbers with formulas.
  std::optional<Shape> exactExtents(Tensor tensor) const;
  /// Says what a tensor that is not known depends on.
  [[noreturn]] void refuseUnknown(mlir::Value value,
                                  const llvm::Twine &what) const;
  /// The same for a scalar of any kind, with nothing where that would refuse.
  std::optional<Extent> formulaOf(Tensor scalar);

  /// A scalar as an extent: its formula if it has one, or else a new dimension
  /// that each run measures. Without `atMost`, the bound is the one that the
  /// ops before it imply, or else the user's.
  Extent measure(Tensor count, std::optional<Extent> atMost = {});
  Shape measureEach(Tensor list, std::optional<Extent> atMost = {});
  /// As i64 scalars, each of which is known or sized if it can be.
  llvm::SmallVector<Tensor> elementsOf(Tensor list);
  /// What the ops before `x` imply that no element passes.
  std::optional<Extent> highestIn(Tensor x, int depth = 0);
  /// Whether it depends on a dimension that only the run gives a size.
  bool isMeasured(Extent extent) const;
  /// `x`, with one dimension for each sum of many measured ones.
  Tensor withShortExtents(Tensor x);

  /// A dimension for a measure or a loop of the present node to give a size.
  DimAttr newDim(int64_t lowest, int64_t highest);
  void give(DimAttr dim, Extent value, Extent atMost);
  /// A bound that the user gives for the present node.
  Extent newBound();
  bool hasDim(DimAttr dim) const { return dimNames.contains(dim.getName()); }
  /// The dimensions of the inputs with whose sizes fixed these would be too.
  std::vector<std::string>
  inputDimsBehind(std::vector<std::string> names) const;
  /// The results of a loop or a switch, which stand for these element types.
  llvm::SmallVector<Tensor> resultsOf(mlir::Operation *op,
                                      mlir::TypeRange elements);

  /// What `make` gave before for the same key, if that is visible here.
  Tensor remembered(llvm::StringRef purpose, mlir::Value source, int64_t part,
                    llvm::function_ref<Tensor()> make);

  /// For an op that was not added as a tensor's.
  void verify(mlir::Operation *op);

  /// Makes a known tensor a constant now.
  void precompute(Tensor tensor);

  /// What is proven of extents.
  const Conditions &sizes() const { return level.conditions; }
  void assumeAtLeast(Extent value, Extent least) {
    level.conditions.assumeAtLeast(value, least);
  }
  /// Refuses with `complaint` the model, or else each run, in which `value` is
  /// less than `least`.
  void require(Extent value, Extent least, const llvm::Twine &complaint);
  /// Requires that `a == b`, unless that cannot be, which returns false.
  bool equate(Extent a, Extent b);
  /// `x` with that extent on an axis if `equate` allows it, or else as it is.
  Tensor fit(Tensor x, int64_t axis, Extent extent);
  /// `x` with the simplest extents that it is required to have.
  Tensor simplified(Tensor x);

  /// `x`, behind an op if it is a layer's result. `--dlc-fold-batch-norm`
  /// changes bits, and must not apply just at the sizes where a node between a
  /// layer and its norm, such as a crop, has nothing to do.
  Tensor keptApart(Tensor x);

  /// The f32 values of which a 16-bit tensor is the rounding, or null. Whatever
  /// moves such a tensor moves them too. Of the two forms, the one that nothing
  /// reads is erased with the other unused ops.
  Tensor unrounded(mlir::Value narrow) {
    return tensor(wideForms.lookup(narrow));
  }
  void setUnrounded(Tensor narrow, Tensor wide) { wideForms[narrow] = wide; }

  /// Numbers the random ops, in the order of their nodes.
  uint64_t nextRandomNumber() { return randomCount++; }

  /// The index of each loop around the present node, the outermost first.
  Shape iterations;
  /// The fed inputs that decide shapes.
  llvm::StringSet<> deciders;
  /// Those of the inputs, the bounds and the measured dimensions.
  llvm::StringSet<> dimNames;

  /// Erases what no result needs, and lists the requirements and the bounds.
  void finish(mlir::func::FuncOp main);

private:
  friend class Subgraph;

  /// What holds in one block, and is forgotten after its region.
  struct Level {
    mlir::Block *block = nullptr;
    Conditions conditions;
    llvm::DenseMap<std::tuple<llvm::StringRef, mlir::Value, int64_t>, Tensor>
        remembered;
    llvm::DenseMap<Extent, DimAttr> shortNames;
  };

  mlir::StringAttr newName(const llvm::Twine &stem);
  std::string nextBoundName() const;
  std::optional<int64_t> givenBound() const;
  Tensor elementOf(Tensor x, int64_t position, int depth);
  /// An input whose data `value` depends on, or else nothing.
  llvm::StringRef inputBehind(mlir::Value value) const;
  void dropSubgraphs();

  mlir::Value complete(mlir::Operation *op) override;
  /// Makes the extents of the operands equal wherever `op` needs them to be.
  void agree(mlir::Operation *op);
  void agreeToReshape(ReshapeOp reshape);
  void moveUnrounded(mlir::Operation &op);
  /// The result of an op that is sized, or a simpler value that equals it.
  mlir::Value followSized(mlir::Operation *op);
  bool hasNoFormulas(mlir::Value value) const {
    return sized.contains(value) && !sized.at(value);
  }
  llvm::SetVector<DimAttr> dimsBehind(mlir::Value value) const;
  Formulas formulasOfKnown(mlir::Value value);
  mlir::ElementsAttr evaluate(mlir::Value value);

  mlir::Block &body;
  std::string nodeOp;
  int64_t nodeCount = 0;
  int64_t opCount = 0;
  uint64_t randomCount = 0;
  bool hasRanges = false;
  Level level;
  /// Their blocks until they are finished. The others stay, since the tables
  /// below still list their values.
  std::list<mlir::Region> subgraphs;
  llvm::DenseSet<DimAttr> measured;
  llvm::SetVector<DimAttr> bounds;
  /// By a measured dimension's name: those from whose sizes alone it follows.
  llvm::StringMap<std::vector<std::string>> origins;
  llvm::DenseSet<mlir::Value> varying;
  llvm::DenseMap<mlir::Value, std::optional<Formulas>> sized;
  llvm::DenseMap<mlir::Value, ConstantOp> evaluated;
  llvm::DenseMap<mlir::Value, mlir::Value> wideForms;
};

inline Graph &graphOf(Tensor x) { return static_cast<Graph &>(x.builder()); }

/// A 16-bit float as f32, and any other tensor as it is.
Tensor widened(Tensor x);
/// `to`, except that `widened` undoes it for f32 values. So a 16-bit result
/// neither overflows nor loses bits on its way to the next node.
Tensor narrowed(Tensor x, mlir::Type type);
/// The same tensor, with its values rounded for good.
Tensor settled(Tensor x);

/// The type in which `widened` gives a tensor's elements.
mlir::Type computedAs(mlir::Type element);

/// `x` with these extents, which a run has made equal to its own.
Tensor cropped(Tensor x, Extents shape);

/// `x` with its first axis in the place `axis`.
Tensor firstAxisTo(Tensor x, int64_t axis);

/// The elements along the first axis of `rows`, joined along one of theirs.
Tensor joinRows(Tensor rows, int64_t axis);

/// `x`, which must have that shape.
Tensor fitted(Tensor x, Extents shape);

/// `x` with the last extents of `shape`, but for those of 1, which broadcast.
Tensor fitToBroadcast(Tensor x, Extents shape);

/// Refuses a table too large to compute at compile time.
void checkComputedSize(int64_t elements);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_GRAPH_H
