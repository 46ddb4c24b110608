// From a model file to a pinned graph, and from there to compiled files.
#ifndef DLC_DRIVER_COMPILER_H
#define DLC_DRIVER_COMPILER_H

#include "dlc/Codegen/CompiledModel.h"
#include "dlc/Import/Onnx.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

#include <map>
#include <set>

namespace dlc {

constexpr llvm::StringLiteral kExposedNodePrefix = "node:";

/// The training step of a model, in place of the model.
struct StepOptions {
  /// Those of `--dlc-build-step`. Empty for no step.
  std::string settings;
  /// One of `--dlc-split-step`, or empty for all of the step.
  std::string part;
  /// The samples that a part sees; 0 for any number up to the batch's.
  uint64_t piece = 0;
  /// As for `--dlc-split-step`.
  uint64_t phase = 0;
};

/// What decides the pinned graph of a model file, and so its bits.
struct GraphOptions {
  /// Shapes by input name. They bind symbolic dimensions.
  std::map<std::string, llvm::SmallVector<int64_t>> shapes;
  /// Sizes by the name of a symbolic dimension.
  std::map<std::string, int64_t> dims;
  /// `--conv-algorithm=direct`.
  bool directConvolutions = false;
  /// The elements, between commas, of each input that decides shapes.
  std::map<std::string, std::string> values;
  /// Nodes whose values become further outputs, named by `kExposedNodePrefix`
  /// and the node's name.
  std::set<std::string> exposedNodes;
  bool exposeEveryNode = false;
  /// Compute in float64 what the model computes in float32.
  bool widenToFloat64 = false;
  /// The dimensions that stay symbolic. Their sizes in `shapes` bind nothing.
  std::map<std::string, SizeRange> ranges;
  /// The highest size of each bound. The key "" stands for all the others.
  std::map<std::string, int64_t> bounds;
  StepOptions step;
  /// `--dynamic-range=row`.
  bool quantizesByRow = false;
  /// By the name of an input that is state, the output that gives its next
  /// value.
  std::map<std::string, std::string> state;

  /// Differs for options that differ. Every field must be in it.
  std::string cacheKey() const;
};

/// Told the name of each stage of a compilation as it begins.
using StageListener = std::function<void(llvm::StringRef)>;

/// A context with every dialect that compiling needs.
std::unique_ptr<mlir::MLIRContext> createContext();

/// Whether `path` is read as MLIR, in text or bytecode, and not as ONNX.
bool isMlirFile(llvm::StringRef path);

/// `loadGraph` for a file that is MLIR whatever its name.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
loadMlirGraph(mlir::MLIRContext &context, llvm::StringRef path);

/// Reads an `.onnx` or `.mlir` file into the dlc dialect.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
loadGraph(mlir::MLIRContext &context, llvm::StringRef path,
          const GraphOptions &options);

/// `loadGraph`, and then `--dlc-pin`.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
loadPinnedGraph(mlir::MLIRContext &context, llvm::StringRef path,
                const GraphOptions &options, const StageListener &onStage);

} // namespace dlc

#endif // DLC_DRIVER_COMPILER_H
