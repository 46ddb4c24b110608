// The body of `@main` while it is built. Every op is verified as it is added,
// and whatever does not fit is refused.
#ifndef DLC_LIB_IMPORT_GRAPH_H
#define DLC_LIB_IMPORT_GRAPH_H

#include "Refusal.h"
#include "ShapeArithmetic.h"
#include "dlc/Dialect/Tensor.h"

namespace dlc::importer {

/// A tensor is *known* if it is the same in every run, *sized* if it depends on
/// the sizes of the run and on nothing else, and otherwise it *varies*.
class Graph : public TensorBuilder {
public:
  Graph(mlir::MLIRContext &context, mlir::Block &body);

  mlir::MLIRContext &context() { return *getContext(); }
  /// Where the ops that follow come from.
  void setNode(llvm::StringRef name, llvm::StringRef op);
  /// An unrolled body counts each time, even if it adds no op.
  void countNode();
  [[noreturn]] void fail(const llvm::Twine &reason) const override;

  Tensor argument(mlir::RankedTensorType type, llvm::StringRef name);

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
  /// Makes a known tensor a constant now.
  void precompute(Tensor tensor);

  /// What is proven of extents.
  const Conditions &sizes() const { return conditions; }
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

  /// As in `OnnxBindings`.
  llvm::StringRef batch;

private:
  mlir::Value complete(mlir::Operation *op) override;
  void verify(mlir::Operation *op);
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
  Conditions conditions;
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

/// `x`, which must have that shape.
Tensor fitted(Tensor x, Extents shape);

/// Refuses a table too large to compute at compile time.
void checkComputedSize(int64_t elements);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_GRAPH_H
