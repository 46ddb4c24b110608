// What a model file takes and gives, before its shapes are bound.
#ifndef DLC_DRIVER_SIGNATURE_H
#define DLC_DRIVER_SIGNATURE_H

#include "dlc/Execution/Executable.h"
#include "dlc/Import/Onnx.h"
#include "llvm/Support/JSON.h"

namespace dlc {

struct InputSignature {
  std::string name;
  /// A dlc_element_type.
  uint64_t type = 0;
  /// Nothing unless the file fixes every extent.
  std::optional<std::vector<int64_t>> shape;
  /// Whether a weight stands in for it when it is not fed.
  bool hasDefault = false;
  /// Whether the model is compiled for its value.
  bool decidesShapes = false;
  /// Nothing if the file gives no rank. An axis with neither a size nor a name
  /// is no dimension that a range can be given for.
  std::optional<std::vector<OnnxDim>> axes;
};

struct Signature {
  std::vector<InputSignature> inputs;
  std::vector<std::string> outputs;
  /// The other files that hold weights, relative to the model's folder.
  std::vector<std::string> externalFiles;
  /// Those that an MLIR graph gives its dimensions.
  std::map<std::string, SizeRange> ranges;

  static llvm::Expected<Signature> read(llvm::StringRef path);
  static Signature of(const VariantDescription &variant);
};

llvm::json::Value toJSON(const Signature &signature);
bool fromJSON(const llvm::json::Value &value, Signature &signature,
              llvm::json::Path path);

/// Of a ranked tensor type whose elements the dialect allows. An extent that
/// varies is given by its bound.
TensorDescription describeTensor(std::string name, mlir::Type type);

/// The inputs of `@main`, the capacities of its outputs, and the ranges of its
/// `inputDims`.
VariantDescription describeGraph(mlir::ModuleOp graph);

/// Fails if `given` names a bound that is not among `names`.
llvm::Error checkBoundNames(llvm::ArrayRef<std::string> names,
                            const std::map<std::string, int64_t> &given);

/// "8" or "1..64"
std::string rangeText(SizeRange range);

/// "float32[1, 3]"
std::string formatType(const TensorDescription &tensor);

} // namespace dlc

#endif // DLC_DRIVER_SIGNATURE_H
