// What a model file takes and gives, before its shapes are bound.
#ifndef DLC_DRIVER_SIGNATURE_H
#define DLC_DRIVER_SIGNATURE_H

#include "dlc/Execution/Executable.h"
#include "llvm/Support/JSON.h"

namespace mlir {
class ModuleOp;
class Type;
} // namespace mlir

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
};

struct Signature {
  std::vector<InputSignature> inputs;
  std::vector<std::string> outputs;
  /// The other files that hold weights, relative to the model's folder.
  std::vector<std::string> externalFiles;

  static llvm::Expected<Signature> read(llvm::StringRef path);
  static Signature of(const VariantDescription &variant);
};

llvm::json::Value toJSON(const Signature &signature);
bool fromJSON(const llvm::json::Value &value, Signature &signature,
              llvm::json::Path path);

/// Of a ranked tensor type whose elements the dialect allows.
TensorDescription describeTensor(std::string name, mlir::Type type);

/// The inputs and outputs of `@main`.
VariantDescription describeGraph(mlir::ModuleOp graph);

/// "float32[1, 3]"
std::string formatType(const TensorDescription &tensor);

} // namespace dlc

#endif // DLC_DRIVER_SIGNATURE_H
