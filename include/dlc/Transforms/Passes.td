#ifndef DLC_TRANSFORMS_PASSES_TD
#define DLC_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def FoldBatchNormPass : Pass<"dlc-fold-batch-norm", "::mlir::func::FuncOp"> {
  let summary = "Scale a layer's weights instead of normalizing its output";
  let description = [{
    Needs network ops. Applies where the statistics and the weights of a
    convolution or gemm are constant, and nothing else uses the layer's output.
    Changes rounding.
  }];
}

def WinogradPass : Pass<"dlc-use-winograd", "::mlir::func::FuncOp"> {
  let summary = "Compute 3x3 convolutions with fewer products";
  let description = [{
    Needs network ops. Applies F(4, 3) or F(2, 3) to f32 convolutions with a 3x3
    filter, stride 1, one group and 32 or more channels on both sides, choosing
    from the layer's shape alone. Changes rounding, and may spread a NaN or an
    infinity over a whole tile of the result.
  }];
}

def LowerSumsPass : Pass<"dlc-lower-sums", "::mlir::func::FuncOp"> {
  let summary = "Fix the order of every sum";
  let description = [{
    Turns gemm and the convolutions into `dlc.contract`, and reductions, pooling
    and softmax into `dlc.accumulate`, with maps around them. An order follows
    from the extents summed over alone.
  }];
}

def LowerMapsPass : Pass<"dlc-lower-maps", "::mlir::func::FuncOp"> {
  let summary = "Turn each elementwise or data-movement op into a map";
  let description = [{
    Fixes the rounding of `exp` and the other math functions by writing them in
    IEEE arithmetic. Fuses nothing: that is code generation's choice.
  }];
}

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
