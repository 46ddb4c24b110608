// Keeps a header from being linked with an object that has other tensors.
//
// The object exports each name that depends on the tensors a second time, with
// a hash of their names, types and shapes, and the header makes C ask for that
// one. The plain names stay for dlsym, and for headers that know no hash.
#ifndef DLC_CODEGEN_EMIT_HEADERCHECK_H
#define DLC_CODEGEN_EMIT_HEADERCHECK_H

#include "Emit/Backend.h"

namespace dlc::emit {

/// It must precede the header's declarations.
void printHeaderCheck(const ModelPlan &plan, llvm::raw_ostream &out);

void exportCheckedNames(const ModelPlan &plan, llvm::Module &entry);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_HEADERCHECK_H
