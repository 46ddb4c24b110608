#ifndef DLC_TRANSFORMS_PASSES_TD
#define DLC_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def FoldConstantsPass : Pass<"dlc-fold-constants", "::mlir::func::FuncOp"> {
  let summary = "Compute pinned ops on constants, and drop unused ops";
  let description = [{
    The reference interpreter does the computing, so no bit changes. An op stays
    if folding it would turn small constants or splats into a large one.
  }];
}

def CheckPinnedPass : Pass<"dlc-check-pinned", "::mlir::ModuleOp"> {
  let summary = "Refuse a graph that is not pinned";
  let description = [{
    A pinned graph has a `@main` of one block, on tensors that dlc handles, with
    pinned ops alone. Changes nothing.
  }];
}

#endif // DLC_TRANSFORMS_PASSES_TD
