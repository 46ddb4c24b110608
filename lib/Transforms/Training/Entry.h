// The arguments and results of a graph's `@main`.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_ENTRY_H
#define DLC_LIB_TRANSFORMS_TRAINING_ENTRY_H

#include "dlc/Dialect/Sizes.h"
#include "mlir/IR/BuiltinOps.h"

namespace dlc {

struct NamedValue {
  std::string name;
  mlir::Value value;
  /// The name of the input that may share its buffer, or null.
  mlir::StringAttr updates;
};

/// Null, after an error, unless the graph has a `@main` of one block that holds
/// dlc's ops on dlc's tensors. Attention and the norms are written out, so that
/// training meets only the ops of their formulas.
mlir::func::FuncOp entryOf(mlir::ModuleOp graph);

/// The `dlc.name`, or failing that the position.
std::string inputName(mlir::func::FuncOp main, unsigned position);
llvm::SmallVector<NamedValue> outputsOf(mlir::func::FuncOp main);

mlir::Value addInput(mlir::func::FuncOp main, const llvm::Twine &name,
                     mlir::Type type);
/// Replaces the results, and drops the ops that they do not need.
void setOutputs(mlir::func::FuncOp main, llvm::ArrayRef<NamedValue> outputs);
/// Makes the function's type that of its body.
void updateSignature(mlir::func::FuncOp main);

/// Gives `dim` another extent. Fails if that breaks a requirement.
mlir::LogicalResult replaceDim(mlir::func::FuncOp main, DimAttr dim, Extent by);

/// A run gives sizes through the shapes of its inputs. So each dimension that
/// no other input gives gets an empty one, `size.NAME`, of shape `[size, 0]`.
void updateSizeInputs(mlir::func::FuncOp main);

/// Gives the graph the oldest version that can hold it.
void updateVersion(mlir::func::FuncOp main);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_ENTRY_H
