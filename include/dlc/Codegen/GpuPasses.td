// No pass here may change a bit of any result.
#ifndef DLC_CODEGEN_GPU_PASSES_TD
#define DLC_CODEGEN_GPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def JoinRows : Pass<"dlc-join-rows", "::mlir::func::FuncOp"> {
  let summary = "Make one launch of the passes of a norm or a softmax";
  let description = [{
    Needs the final order of the ops. Puts a reduction along rows next to its
    neighbours that treat each row alone, and marks them as one launch, in which
    a warp takes each row.
  }];
}

def ChooseGpuTiles : Pass<"dlc-choose-gpu-tiles", "::mlir::ModuleOp"> {
  let summary = "Choose the contractions that run in tiles, and the tiles";
  let description = [{
    Needs outlined kernels and their launches. Marks each buffer of a kernel
    that starts on 16 bytes in all its launches as `dlck.aligned`, and gives
    each contraction that is worth it a `dlck.gpu_tile`: the rows and columns of
    a block, those of a thread, and the terms of one step.
  }];
  let options = [Option<"targetName", "target", "std::string", "\"sm_80\"",
                        "The GPU to generate code for">];
}

def GenerateGpuKernels : Pass<"dlc-generate-gpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Generate what one GPU thread does in each kernel";
  let description = [{
    Needs outlined kernels. Leaves functions of one pointer for each buffer. A
    nest without a tile gets a thread for one or four of its points, or a warp for
    each row.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::scf::SCFDialect"];
}

def LowerGpuOps : Pass<"dlc-lower-gpu-ops", "::mlir::ModuleOp"> {
  let summary = "Lower thread numbers and barriers to the NVVM dialect";
  let description = [{
    Leaves the arithmetic to `dlc-lower-kernels`: MLIR's own lowering for GPUs
    would call libdevice.
  }];
}

#endif // DLC_CODEGEN_GPU_PASSES_TD
