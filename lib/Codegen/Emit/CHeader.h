// The C header of a compiled model.
#ifndef DLC_CODEGEN_EMIT_CHEADER_H
#define DLC_CODEGEN_EMIT_CHEADER_H

#include "Emit/ModelPlan.h"

namespace dlc::emit {

void printHeader(const ModelPlan &plan, llvm::raw_ostream &out);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_CHEADER_H
