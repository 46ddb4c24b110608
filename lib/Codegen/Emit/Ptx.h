// The kernels of a GPU model, as one PTX module.
#ifndef DLC_CODEGEN_EMIT_PTX_H
#define DLC_CODEGEN_EMIT_PTX_H

#include "Emit/ModelPlan.h"

namespace dlc::emit {

std::string generatePtx(const ModelPlan &plan, mlir::MLIRContext *context);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_PTX_H
