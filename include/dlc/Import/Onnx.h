// Reading ONNX files into the dlc dialect.
#ifndef DLC_IMPORT_ONNX_H
#define DLC_IMPORT_ONNX_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

#include <map>

namespace dlc {

struct OnnxDim {
  /// Nothing for a symbolic or unknown dimension.
  std::optional<int64_t> size;
  /// Empty unless the dimension is symbolic.
  std::string name;
};

struct OnnxInput {
  std::string name;
  mlir::Type elementType;
  /// Nothing if the file gives no rank.
  std::optional<std::vector<OnnxDim>> dims;
  /// Whether an initializer stands in for it when it is not fed.
  bool hasDefault = false;
  /// Whether the graph is compiled for its value, not just for its shape.
  bool decidesShapes = false;
};

/// What can be said of a model before its shapes are bound.
struct OnnxSignature {
  std::vector<OnnxInput> inputs;
  std::vector<std::string> outputs;
  /// The other files that hold its weights, as paths that can be opened.
  std::vector<std::string> externalFiles;
};

/// What makes the shapes of a model static.
struct OnnxBindings {
  /// Shapes by input name. An input with a default is an argument of `@main`
  /// only if it is listed here; otherwise it is a constant.
  std::map<std::string, llvm::SmallVector<int64_t>> shapes;
  /// Sizes by the name of a symbolic dimension.
  std::map<std::string, int64_t> dims;
  /// For each input that decides shapes, its elements separated by commas. It
  /// becomes a constant.
  std::map<std::string, std::string> values;
};

/// Fails, naming them all, if the model has ops that dlc does not support.
llvm::Expected<OnnxSignature> readOnnxSignature(mlir::MLIRContext &context,
                                                llvm::StringRef path);

/// A verified module whose `@main` takes the inputs and returns the outputs in
/// the file's order. Each op is located by its node's name, and the constant of
/// an initializer has a `dlc.name`.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importOnnx(mlir::MLIRContext &context, llvm::StringRef path,
           const OnnxBindings &bindings);

/// The names of the ops that can be imported, sorted.
std::vector<llvm::StringRef> supportedOnnxOps();

} // namespace dlc

#endif // DLC_IMPORT_ONNX_H
