// The training step of an ONNX model.
#ifndef DLC_DRIVER_STEP_H
#define DLC_DRIVER_STEP_H

#include "dlc/Driver/Compiler.h"

namespace dlc {

/// The graph that `options.step` describes. The batch is the dimension on axis
/// 0 of the first input, and `options` gives the shapes of the whole batch.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
loadStep(mlir::MLIRContext &context, llvm::StringRef path,
         const GraphOptions &options);

} // namespace dlc

#endif // DLC_DRIVER_STEP_H
