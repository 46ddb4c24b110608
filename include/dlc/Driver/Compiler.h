// From a model file to a pinned graph, and from there to compiled files.
#ifndef DLC_DRIVER_COMPILER_H
#define DLC_DRIVER_COMPILER_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

#include <map>

namespace dlc {

/// What decides the pinned graph of a model file, and so its bits.
struct GraphOptions {
  /// Shapes by input name. They bind symbolic dimensions.
  std::map<std::string, llvm::SmallVector<int64_t>> shapes;
  /// Sizes by the name of a symbolic dimension.
  std::map<std::string, int64_t> dims;
  /// `--conv-algorithm=direct`.
  bool directConvolutions = false;
};

/// A context with every dialect that compiling needs.
std::unique_ptr<mlir::MLIRContext> createContext();

/// Reads an `.onnx` or `.mlir` file into the dlc dialect.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
loadGraph(mlir::MLIRContext &context, llvm::StringRef path,
          const GraphOptions &options);

/// Runs `--dlc-pin` on `graph`.
llvm::Error pinGraph(mlir::ModuleOp graph, const GraphOptions &options);

} // namespace dlc

#endif // DLC_DRIVER_COMPILER_H
