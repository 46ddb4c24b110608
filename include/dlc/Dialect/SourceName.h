// What a user calls an op or a tensor.
#ifndef DLC_DIALECT_SOURCENAME_H
#define DLC_DIALECT_SOURCENAME_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"

namespace dlc {

constexpr llvm::StringLiteral kUnnamed = "unnamed";

/// The ONNX node's name, or else the line in an MLIR file, or else `kUnnamed`.
inline std::string sourceName(mlir::Location location) {
  if (auto named = location->findInstanceOf<mlir::NameLoc>())
    return named.getName().str();
  if (auto position = location->findInstanceOf<mlir::FileLineColLoc>())
    return "line " + std::to_string(position.getLine());
  return kUnnamed.str();
}

/// A `dlc.name`, which may be null. The `role` is "input" or "output".
inline std::string tensorName(mlir::Attribute name, llvm::StringRef role,
                              size_t index) {
  return name ? llvm::cast<mlir::StringAttr>(name).str()
              : (role + llvm::Twine(index)).str();
}

} // namespace dlc

#endif // DLC_DIALECT_SOURCENAME_H
