#ifndef DLC_TRANSFORMS_PASSES_TD
#define DLC_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def AutodiffPass : Pass<"dlc-autodiff", "::mlir::ModuleOp"> {
  let summary = "Add the gradients of the first result";
  let description = [{
    Needs network ops. Appends an input `grad.R`, the gradient of the first
    result `R`, and a result `grad.X` for each chosen input `X`. An op on the way
    that has no gradient is an error.
  }];
  let dependentDialects = ["::dlc::DlcDialect"];
  let options = [
    ListOption<"inputs", "inputs", "unsigned",
               "The positions of the inputs; by default all that hold floats">];
}

def BindBatchPass : Pass<"dlc-bind-batch", "::mlir::ModuleOp"> {
  let summary = "Follow the batch axis through a graph";
  let description = [{
    Needs network ops, and a batch that is the dimension `dim`. Notes on each
    value where its batch lies. A sum or a mean over the batch then ends in
    `dlc.batch_total`. Random ops and `dlc.iota` go by the sample's index in the
    whole batch, and a `dlc.extent` counts the whole batch, as the dimension
    `dlc.whole_batch`. If another op joins samples, batch-norm aside, `@main`
    names it in `dlc.needs_whole_batch`.

    Without `dim`, the graph has a fixed batch of `probe`, a prime that divides
    no other extent. Its multiples become the dimension first, and an op that
    joins samples is an error.
  }];
  let dependentDialects = ["::dlc::DlcDialect"];
  let options = [
    Option<"probe", "probe", "int64_t", "10007", "A fixed graph's batch">,
    Option<"size", "size", "int64_t", "0",
           "The batch that it is to have; by default any of `dim`, or else 1">,
    Option<"dim", "dim", "std::string", "", "The name of the batch dimension">];
}

def BuildStepPass : Pass<"dlc-build-step", "::mlir::ModuleOp"> {
  let summary = "Turn a network into one step of its training";
  let description = [{
    Needs `--dlc-bind-batch`. Trains the inputs whose names begin `trained.`.
    The first result gives way to `loss`: the sum of the loss's terms over the
    new input `count`. Further new inputs are `labels`, `rate` and the optimizer's
    state, which starts at zero. A result `new.X` is the next value of input `X`.
    A `given` loss has no `labels` and no `count`. Group `G` above 0 has its own
    `rate.G`.

    Every sum over the batch is a pairwise tree that ends in `dlc.batch_total`.
    A dimension that no other input gives, such as `dlc.whole_batch`, gets an
    empty input `size.NAME` of shape `[size, 0]`.
  }];
  let dependentDialects = ["::dlc::DlcDialect"];
  let options = [
    Option<"loss", "loss", "::dlc::Loss", "::dlc::Loss::CrossEntropy",
           "What is minimized", [{::llvm::cl::values(
      clEnumValN(::dlc::Loss::CrossEntropy, "cross-entropy", "of classes"),
      clEnumValN(::dlc::Loss::SoftCrossEntropy, "soft-cross-entropy",
                 "of probabilities"),
      clEnumValN(::dlc::Loss::SquaredError, "squared-error", "of values"),
      clEnumValN(::dlc::Loss::BinaryCrossEntropy, "binary-cross-entropy",
                 "of logits"),
      clEnumValN(::dlc::Loss::Given, "given",
                 "the first result: a scalar, or a value a sample"))}]>,
    Option<"labelSmoothing", "label-smoothing", "double", "0",
           "The share of each label that is spread over all classes">,
    Option<"sampleGroup", "sample-group", "int64_t", "1",
           "The samples in a leaf of the tree">,
    Option<"statisticsGroup", "statistics-group", "int64_t", "0",
           "The samples that share batch statistics; 0 for all">,
    Option<"wholeBatch", "whole-batch", "int64_t", "0",
           "The size of the whole batch, if this graph sees a part of it; "
           "-1 if a run gives it">,
    Option<"unbiased", "unbiased", "bool", "false",
           "Keep running variances by PyTorch's rule">,
    Option<"adamw", "adamw", "bool", "false", "AdamW instead of SGD">,
    Option<"momentum", "momentum", "double", "0",
           "SGD's momentum, or AdamW's first beta">,
    Option<"secondMomentum", "second-momentum", "double", "0.999",
           "AdamW's second beta">,
    Option<"epsilon", "epsilon", "double", "1e-8", "AdamW's epsilon">,
    Option<"nesterov", "nesterov", "bool", "false", "Nesterov's momentum">,
    Option<"weightDecay", "weight-decay", "double", "0", "The weight decay">,
    ListOption<"groups", "groups", "unsigned",
               "For each trained input its group; by default all are in 0">,
    ListOption<"weightDecays", "weight-decays", "double",
               "Those of the groups from 1 on">,
    Option<"inPlace", "in-place", "bool", "false",
           "Let each `new.X` update `X`, and count the steps in `steps`">,
    Option<"clipNorm", "clip-norm", "double", "0",
           "The limit on the norm of all gradients; 0 for none">,
    Option<"describe", "describe", "bool", "false",
           "Add an empty result `prediction`, whose shape is that of one "
           "sample's prediction and then 0">];
}

def SplitStepPass : Pass<"dlc-split-step", "::mlir::ModuleOp"> {
  let summary = "Cut a training step at its sums over the batch";
  let description = [{
    Needs `--dlc-build-step`. Keeps one part. `sums` gives a `new.sum.I` for each
    `dlc.batch_total`, over its samples alone; `merge` adds `sum.I` and
    `more.sum.I`; `update` finishes the step from `sum.I`. Merging aligned
    subtrees of the batch gives the bits of the uncut step. A part has inputs
    `size.NAME` as a step does.

    A sum may need the total of another, as a masked mean's gradient needs its
    count. That one belongs to an earlier *phase*. Phase 0 is the last, and the
    sums of phase `P` above it are named `sumP.I`. `update` takes those of all.
  }];
  let options = [
    Option<"part", "part", "::dlc::StepPart", "::dlc::StepPart::Sums",
           "The part to keep", [{::llvm::cl::values(
      clEnumValN(::dlc::StepPart::Sums, "sums", "up to the sums"),
      clEnumValN(::dlc::StepPart::Merge, "merge", "add two sets of sums"),
      clEnumValN(::dlc::StepPart::Update, "update", "from the sums on"))}]>,
    Option<"phase", "phase", "int64_t", "0", "Whose sums to give or merge">];
}

def StateRequirementsPass
    : Pass<"dlc-state-requirements", "::mlir::func::FuncOp"> {
  let summary = "List what the ops need of the sizes of a run";
  let description = [{
    Adds to `dlc.requires` what is not proven for all sizes in the ranges: that
    windows and slices fit, that reshapes keep their number of elements, and that
    tensors are within the limits. Changes no op.
  }];
}

def ExpandCompositesPass
    : Pass<"dlc-expand-composites", "::mlir::func::FuncOp"> {
  let summary = "Write attention and the norms in simpler network ops";
  let description = [{
    Leaves no `dlc.attention`, `dlc.layer_norm`, `dlc.rms_norm` or
    `dlc.rotary_embedding`. It comes before all that reads a graph's arithmetic,
    so those ops have the rounding and the gradients of their formulas. It also
    replaces each `dlc.custom_gradient` by its values.
  }];
}

def ExpandBatchStatisticsPass
    : Pass<"dlc-expand-batch-statistics", "::mlir::func::FuncOp"> {
  let summary = "Write batch-norm for training in simpler network ops";
  let description = [{
    The variance is a second pass over the distances from the mean, so a mean far
    larger than the spread does no harm.
  }];
}

def FuseQuantizedPass : Pass<"dlc-fuse-quantized", "::mlir::func::FuncOp"> {
  let summary = "Compute on the integers between dequantize and quantize";
  let description = [{
    Needs network ops. A `dlc.conv` or a `dlc.gemm` of dequantized 8-bit factors
    becomes an exact sum of integers, with its bias if that has the products'
    scale. A `dlc.quantize` of such a sum multiplies it once, by the quotient of
    the scales. Both change the rounding. Moves, max pooling and clamps work on
    the levels, which changes none.
  }];
  let dependentDialects = ["::dlc::DlcDialect"];
}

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
    from the layer's shape alone, and at run time if that varies. Changes rounding, and may spread a NaN or an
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
