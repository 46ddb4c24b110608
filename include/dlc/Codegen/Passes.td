// No pass here may change a bit of any result.
#ifndef DLC_CODEGEN_PASSES_TD
#define DLC_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

class CodegenPass<string name, string anchor = "::mlir::func::FuncOp">
    : Pass<name, anchor> {
  let dependentDialects = ["::dlc::kernel::DlckDialect"];
}

class TargetPass<string name, string anchor = "::mlir::func::FuncOp">
    : CodegenPass<name, anchor> {
  let options = [Option<"targetName", "target", "std::string", "\"host\"",
                        "The machine to generate code for">];
}

def FormNests : CodegenPass<"dlc-form-nests"> {
  let summary = "Turn pinned ops into loop nests";
  let description = [{
    Needs a pinned graph. Leaves nests, routines, constants, concatenations,
    scatters, and the reshapes that merge axes, which no linear index map can
    express. Nothing computes an empty tensor afterwards.
  }];
}

def StageRoutines : TargetPass<"dlc-stage-routines"> {
  let summary = "Give sorts, prefixes and suppressions what their kernels need";
  let description = [{
    On a CPU each is one launch, which may get scratch. On a GPU a sort becomes
    merges of 16 runs at a time, and a long prefix becomes three launches over
    chunks of its axis.
  }];
}

def FuseNests : CodegenPass<"dlc-fuse-nests"> {
  let summary = "Fuse nests so that fewer tensors are stored";
  let description = [{
    Folds copies into the index maps of their readers, joins maps, and moves
    maps into the epilogue of the nest before them or the term of the reduction
    after them. A product takes in the maps that decode its narrow constants,
    and the exact sums of short blocks that are its terms.
  }];
}

def SplitSums : TargetPass<"dlc-split-sums"> {
  let summary = "Expose the parallelism inside a pinned order";
  let description = [{
    Computes the lanes of an order, and the subtrees of a long sum with few
    results, as results of their own, and joins them in a second nest. Vectors
    and threads then always run across results. Runs after fusion.
  }];
}

def DropBounds : CodegenPass<"dlc-drop-bounds"> {
  let summary = "Spare the products that read state their tests of bounds";
  let description = [{
    How much of a cache is in use is a measured size, which only a check during
    the run ties to its room. Marks the nests that such checks keep inside.
  }];
}

def JoinGroups : TargetPass<"dlc-join-groups"> {
  let summary = "Fill a vector with several groups of a convolution";
  let description = [{
    Runs after fusion. Where a group has fewer channels than a vector has lanes,
    the loops over groups and over their filters become one vector loop. The
    kernel loads all channels, and shuffles each to the lanes of its group.
  }];
}

def AssignLayouts : TargetPass<"dlc-assign-layouts"> {
  let summary = "Choose each nest's vector loop and each tensor's axis order";
  let description = [{
    A result is laid out with its vector loop innermost, and maps follow their
    inputs, which puts channels innermost across a convolutional network.
  }];
}

def GroupTerms : TargetPass<"dlc-group-terms"> {
  let summary = "Make words of the bytes that one instruction multiplies";
  let description = [{
    Needs layouts. Picks the target's exact instruction for each product of
    integers, and has the innermost loop of its sum take two or four terms at a
    step. From here on, such a product is tiled like one of floats.
  }];
  let dependentDialects = ["::dlc::kernel::DlckDialect", "::mlir::LLVM::LLVMDialect"];
}

def PackOperands : TargetPass<"dlc-pack-operands"> {
  let summary = "Copy operands into the order in which a kernel reads them";
  let description = [{
    Needs layouts. The copies are nests; `dlc-fold-copies` does those of
    constants at compile time.
  }];
}

def FoldCopies : CodegenPass<"dlc-fold-copies"> {
  let summary = "Do the copies of constants at compile time";
  let description = [{ Only packing copies, not those the graph asks for. }];
}

def PackBits : CodegenPass<"dlc-pack-bits"> {
  let summary = "Store the panels of 2- and 4-bit weights densely";
  let description = [{
    Needs folded panels. A step of the sum then takes all the terms in a byte.
  }];
  let dependentDialects = ["::dlc::kernel::DlckDialect", "::mlir::LLVM::LLVMDialect"];
}

def SliceLargeTensors : TargetPass<"dlc-slice-large-tensors"> {
  let summary = "Compute attention scores and the like a block at a time";
  let description = [{
    Needs layouts. Finds a large product that the next few ops make small again,
    and runs them all on some heads or rows at a time, so that the product is
    never stored whole.
  }];
}

def SliceBatches : CodegenPass<"dlc-slice-batches"> {
  let summary = "Run layers on a few samples at a time";
  let description = [{
    Needs layouts. Follows each axis of each input through the ops that treat
    its positions alone, and takes for the batch the one that carries the most.
    Neighbouring ops go into a `dlck.for_slices` whose tensors stay in cache.
    This also shrinks the workspace. Ops that `dlc-slice-large-tensors` would
    join are left to it, if a loop here would keep their large tensor whole.
  }];
}

def FormBranches : CodegenPass<"dlc-form-branches"> {
  let summary = "Compute only the alternative that a run chooses";
  let description = [{
    Needs layouts. Turns each `dlc.choose` into a `dlc.switch`, and moves into
    each case the ops that nothing else needs.
  }];
}

def SliceBands : TargetPass<"dlc-slice-bands"> {
  let summary = "Pass images through several layers a band of rows at a time";
  let description = [{
    Needs branches. Works back from a layer to the rows that each one before it
    must give. Rows that two bands need are computed twice. Wide bands keep the
    tensors of a large image from being stored whole. Narrow ones, which run
    side by side, keep a Winograd transform or an expanded map in a core's cache.
  }];
}

def ChainRows : TargetPass<"dlc-chain-rows"> {
  let summary = "Give a thread all the steps of a norm, a softmax or a head";
  let description = [{
    Needs layouts. Puts a reduction along rows, and its neighbours that treat
    each row alone and have no weights, in a loop whose slices run side by side.
    Attention gets a loop over heads, and in it one over rows.
  }];
}

def OrderUpdates : CodegenPass<"dlc-order-updates"> {
  let summary = "Let a result share its buffer with the input that it updates";
  let description = [{
    Needs layouts. Moves the nest that writes a result with `dlc.updates` after
    the other readers of that input, and after each op that can fail. Where that
    cannot be, the result is computed in the workspace and copied at the end.

    With `merges`, maps that write such results and read each other's element by
    element become neighbours. All but the last get `dlck.merges`, and
    `--dlc-plan-memory` makes them one nest.
  }];
  let options = [Option<"merges", "merges", "bool", "true",
                        "Whether kernels can have side writes">];
}

def SkewLayouts : CodegenPass<"dlc-skew-layouts"> {
  let summary = "Keep the streams of a kernel out of each other's cache sets";
  let description = [{
    Needs final shapes. Where a kernel touches many elements of a tensor that
    lie a power of two apart, such as the 36 planes of a Winograd transform, it
    leaves one cache line free between them.
  }];
}

def PlanMemory : CodegenPass<"dlc-plan-memory"> {
  let summary = "Give every tensor a place in one workspace";
  let description = [{
    Needs layouts. Leaves a function of buffers: the inputs, the outputs, then
    the workspace. Tensors whose lifetimes do not overlap share bytes, an
    epilogue overwrites an input that dies in it, and the parts of a
    concatenation are computed where they belong. Where extents vary, the order of
    the buffers is fixed, and their offsets follow from the sizes of a run.
  }];
  let options = [Option<"notesOwners", "notes-owners", "bool", "false",
                        "Whether each view tells the buffer that it lies in">];
}

def OutlineKernels : CodegenPass<"dlc-outline-kernels", "::mlir::ModuleOp"> {
  let summary = "Move each distinct nest into a module of its own";
  let description = [{
    Needs buffers. Leaves launches. Equal nests share a kernel, and the passes
    that follow run on the kernels in parallel.
  }];
}

def ChooseTiles : TargetPass<"dlc-choose-tiles", "::mlir::ModuleOp"> {
  let summary = "Choose register tiles, cache blocks and tasks";
  let description = [{
    Needs buffers, since the choice depends on strides. Records it in each
    nest's `tiles` attribute.
  }];
}

def VectorizeKernels : TargetPass<"dlc-vectorize-kernels", "::mlir::ModuleOp"> {
  let summary = "Generate the loops and vector code of each kernel";
  let description = [{
    Needs outlined kernels with tiles. Leaves functions of an argument array, a
    range of pieces and a thread's scratch memory. A piece of a nest is a row or
    a column of a unit's tiles, and that of a routine is a task.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def LowerKernels : Pass<"dlc-lower-kernels", "::mlir::ModuleOp"> {
  let summary = "Lower vectorized kernels to the LLVM dialect";
  let description = [{ A fused multiply-add stays one. }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::mlir::cf::ControlFlowDialect"];
}

#endif // DLC_CODEGEN_PASSES_TD
