// ONNX's element types and stored tensors, as MLIR's.
#ifndef DLC_LIB_IMPORT_ELEMENTS_H
#define DLC_LIB_IMPORT_ELEMENTS_H

#include "Model.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

namespace dlc::importer {

/// The type with this number in `TensorProto.DataType`.
mlir::Type elementType(mlir::MLIRContext &context, int64_t dataType);

/// Refuses a shape that is negative or past dlc's limits.
mlir::RankedTensorType checkedType(llvm::ArrayRef<int64_t> shape,
                                   mlir::Type element);

mlir::ElementsAttr readTensor(mlir::MLIRContext &context,
                              const onnx::TensorProto &tensor,
                              const std::shared_ptr<const Model> &model);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_ELEMENTS_H
