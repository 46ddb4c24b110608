// Joins a model's objects and weights into one file, with lld as a library.
#ifndef DLC_CODEGEN_EMIT_LINKER_H
#define DLC_CODEGEN_EMIT_LINKER_H

#include "Emit/Backend.h"

namespace dlc::emit {

enum class LinkKind : uint8_t { Object, SharedObject };

llvm::Expected<std::string>
link(const ModelPlan &plan, llvm::ArrayRef<MachineCode> objects, LinkKind kind);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_LINKER_H
