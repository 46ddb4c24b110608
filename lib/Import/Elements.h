// ONNX's element types and stored tensors, as MLIR's.
#ifndef DLC_LIB_IMPORT_ELEMENTS_H
#define DLC_LIB_IMPORT_ELEMENTS_H

#include "Model.h"
#include "dlc/Dialect/Tensor.h"

namespace dlc::importer {

/// The type with this number in `TensorProto.DataType`.
mlir::Type elementType(mlir::MLIRContext &context, int64_t dataType);

mlir::ElementsAttr readTensor(TensorBuilder &builder,
                              const onnx::TensorProto &tensor,
                              const std::shared_ptr<const Model> &model);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_ELEMENTS_H
