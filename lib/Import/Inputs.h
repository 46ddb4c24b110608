// A model's inputs as the file declares them, and bound to shapes.
#ifndef DLC_LIB_IMPORT_INPUTS_H
#define DLC_LIB_IMPORT_INPUTS_H

#include "Node.h"
#include "dlc/Import/Onnx.h"

namespace dlc::importer {

/// The tensors that decide a shape or a condition, and that the values of short
/// inputs would make known at compile time.
llvm::StringSet<> findShapeDeciders(const onnx::GraphProto &graph,
                                    llvm::ArrayRef<OnnxInput> inputs);

std::vector<OnnxInput> declaredInputs(mlir::MLIRContext &context,
                                      const onnx::GraphProto &graph);

/// Refuses an input or output that is not a tensor of a supported type.
mlir::Type declaredElementType(mlir::MLIRContext &context,
                               const onnx::ValueInfoProto &value);

/// Defines `inputs` in `scope`. Returns the attributes of those that became
/// arguments.
llvm::SmallVector<mlir::DictionaryAttr>
bindInputs(Scope &scope, llvm::ArrayRef<OnnxInput> inputs,
           const OnnxBindings &bindings);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_INPUTS_H
