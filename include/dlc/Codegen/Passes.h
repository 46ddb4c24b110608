// The passes from a pinned graph to kernels in the LLVM dialect.
#ifndef DLC_CODEGEN_PASSES_H
#define DLC_CODEGEN_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace dlc {

#define GEN_PASS_DECL
#include "dlc/Codegen/Passes.h.inc"

void buildCodegenPipeline(mlir::OpPassManager &passes, llvm::StringRef target);

void registerCodegenDialects(mlir::DialectRegistry &registry);

/// Registers each pass, and `--dlc-codegen`.
void registerCodegenPipeline();

} // namespace dlc

#endif // DLC_CODEGEN_PASSES_H
