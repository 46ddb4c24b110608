// Reading ONNX files into the dlc dialect.
#ifndef DLC_IMPORT_ONNX_H
#define DLC_IMPORT_ONNX_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

#include <map>
#include <set>

namespace dlc {

struct OnnxDim {
  /// Nothing for a symbolic or unknown dimension.
  std::optional<int64_t> size;
  /// Empty if there is a size. Where the file gives neither, the name is the
  /// input's and the axis, as in "image.2".
  std::string name;
};

struct OnnxInput {
  std::string name;
  mlir::Type elementType;
  /// Nothing if the file gives no rank.
  std::optional<std::vector<OnnxDim>> dims;
  /// Whether an initializer stands in for it when it is not fed.
  bool hasDefault = false;
  /// Whether the graph is best compiled for its value, not just for its shape.
  bool decidesShapes = false;

  /// Whether it can be.
  bool isShortList() const;
};

/// What can be said of a model before its shapes are bound.
struct OnnxSignature {
  std::vector<OnnxInput> inputs;
  std::vector<std::string> outputs;
  /// The other files that hold its weights, as paths that can be opened.
  std::vector<std::string> externalFiles;
};

/// The sizes that a dimension may have in a run, both included.
struct SizeRange {
  int64_t lowest = 0, highest = 0;
};

/// The error of a model that cannot follow some of its ranges. With fixed sizes
/// for `dims` it may compile. The message names the node.
class NeedsFixedSizes : public llvm::ErrorInfo<NeedsFixedSizes> {
public:
  static inline char ID = 0;
  NeedsFixedSizes(std::vector<std::string> dims, std::string text)
      : dims(std::move(dims)), text(std::move(text)) {}
  void log(llvm::raw_ostream &out) const override { out << text; }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  std::vector<std::string> dims;
  std::string text;
};

constexpr int64_t kDefaultStateLength = 8192;

/// What gives the inputs of a model their shapes.
struct OnnxBindings {
  /// Shapes by input name. An input with a default is an argument of `@main`
  /// only if it is listed here; otherwise it is a constant.
  std::map<std::string, llvm::SmallVector<int64_t>> shapes;
  /// Sizes by the name of a symbolic dimension.
  std::map<std::string, int64_t> dims;
  /// For inputs that are short lists, the elements separated by commas. Each
  /// becomes a constant.
  std::map<std::string, std::string> values;
  /// The symbolic dimensions that stay so. Where `shapes` gives one a size,
  /// that need only lie in its range.
  std::map<std::string, SizeRange> ranges;
  /// The one of `ranges` that counts a training step's samples. A Squeeze
  /// without axes keeps its axis, even for one sample. The graph must bound
  /// every size and every loop.
  std::string batch;
  /// The highest bound that a run may give a size which depends on data, by the
  /// name of its node. The one for the empty name serves all the others.
  std::map<std::string, int64_t> bounds;
  /// Writes out each iteration of each loop.
  bool unrollsLoops = false;
  /// DynamicQuantizeLinear takes a range for each row, not one for its tensor.
  bool quantizesByRow = false;
  /// The inputs that outputs will be tied to. A dimension that only they have
  /// ranges from 0 to `kDefaultStateLength`, unless it is bound.
  std::set<std::string> state;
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
