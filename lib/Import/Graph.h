// The body of `@main` while it is built. Every op is verified as it is added.
#ifndef DLC_LIB_IMPORT_GRAPH_H
#define DLC_LIB_IMPORT_GRAPH_H

#include "Tensor.h"
#include "mlir/IR/Builders.h"

namespace dlc::importer {

class Graph {
public:
  Graph(mlir::MLIRContext &context, mlir::Block &body);

  mlir::MLIRContext &context() { return *builder.getContext(); }
  /// For its types and attributes.
  mlir::Builder &types() { return builder; }
  /// Where the ops that follow come from.
  void setLocation(llvm::StringRef name);
  /// An unrolled body counts each time, even if it adds no op.
  void countNode();

  /// Adds an op with a result of this type.
  template <typename Op, typename... Args>
  Tensor create(mlir::Type type, Args &&...args) {
    return add(prepare<Op>(type, std::forward<Args>(args)...), false);
  }
  /// Adds an op that infers its type.
  template <typename Op, typename... Args> Tensor infer(Args &&...args) {
    return add(prepare<Op>(builder.getNoneType(), std::forward<Args>(args)...),
               true);
  }

  Tensor argument(mlir::RankedTensorType type, llvm::StringRef name);
  Tensor constant(mlir::ElementsAttr value);
  /// `value` rounded to `element`, or saturated if that is an integer.
  Tensor scalar(double value, mlir::Type element);
  Tensor integer(int64_t value);
  Tensor integers(llvm::ArrayRef<int64_t> values);
  Tensor floats(llvm::ArrayRef<double> values, mlir::Type element);
  /// 0 to `count - 1` along the first of `trailingAxes + 1` axes.
  Tensor iota(int64_t count, int64_t trailingAxes = 0);

  /// Whether `tensor` is the same in every run.
  bool isKnown(Tensor tensor) const { return !varying.contains(tensor); }
  /// The elements of a tensor. Refuses one that is not known.
  Shape knownIntegers(Tensor tensor);
  llvm::SmallVector<double> knownFloats(Tensor tensor);

  /// The f32 values of which a 16-bit tensor is the rounding, or null. Whatever
  /// moves such a tensor moves them too. Of the two forms, the one that nothing
  /// reads is erased with the other unused ops.
  Tensor unrounded(mlir::Value narrow) {
    return {*this, wideForms.lookup(narrow)};
  }
  void setUnrounded(Tensor narrow, Tensor wide) { wideForms[narrow] = wide; }

  /// Numbers the random ops, in the order of their nodes.
  uint64_t nextRandomNumber() { return randomCount++; }

private:
  template <typename Op, typename... Args>
  mlir::OperationState prepare(mlir::Type type, Args &&...args) {
    mlir::OperationState state(location, Op::getOperationName());
    Op::build(builder, state, type, std::forward<Args>(args)...);
    return state;
  }
  Tensor add(const mlir::OperationState &state, bool inferType);
  void moveUnrounded(mlir::Operation &op);
  mlir::ElementsAttr evaluate(mlir::Value value);
  [[noreturn]] void refuseVarying(mlir::Value value) const;

  mlir::Block &body;
  mlir::OpBuilder builder;
  mlir::Location location;
  int64_t nodeCount = 0;
  int64_t opCount = 0;
  uint64_t randomCount = 0;
  llvm::DenseSet<mlir::Value> varying;
  llvm::DenseMap<mlir::Value, ConstantOp> evaluated;
  llvm::DenseMap<mlir::Value, mlir::Value> wideForms;
};

/// Refuses a table too large to compute at compile time.
void checkComputedSize(int64_t elements);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_GRAPH_H
