// Files that the build puts inside the compiler.
#ifndef DLC_CODEGEN_EMIT_EMBEDDED_H
#define DLC_CODEGEN_EMIT_EMBEDDED_H

#include "dlc/Codegen/Target.h"

namespace dlc::emit {

/// entry.c, compiled.
llvm::StringRef entryBitcode(Target::Arch arch);

/// The text of dlc/Runtime/run.h.
llvm::StringRef runHeaderText();

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_EMBEDDED_H
