#include "Common/IndexBuilder.h"
#include "GPU/Generators.h"
#include "GPU/Passes.h"
#include "dlc/Runtime/DeviceCode.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace dlc {
#define GEN_PASS_DEF_GENERATEGPUKERNELS
#include "dlc/Codegen/GpuPasses.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

Grid emit(func::FuncOp source, ArrayRef<NestOp> nests) {
  if (nests.empty())
    return emitRoutineKernel(*source.getOps<RoutineOp>().begin());
  NestOp nest = nests.front();
  if (nest.getRowLoops())
    return emitRowKernel(nests);
  if (auto tile = nest->getAttrOfType<DenseI64ArrayAttr>(kGpuTileAttr))
    return emitTiledKernel(nest, {tile[0], tile[1], tile[2], tile[3], tile[4]});
  return emitPointKernel(nest);
}

struct GenerateGpuKernels
    : dlc::impl::GenerateGpuKernelsBase<GenerateGpuKernels> {
  void generate(ModuleOp kernel) {
    auto source = *kernel.getOps<func::FuncOp>().begin();
    if (argumentCount(source) > runtime::kMaxDeviceArguments) {
      emitError(kernel.getLoc(), "an op takes ")
          << argumentCount(source) << " tensors; the limit on a GPU is "
          << runtime::kMaxDeviceArguments;
      return signalPassFailure();
    }
    Builder builder(kernel);
    SmallVector<NestOp> nests = nestsOf(source);
    if (!nests.empty())
      kernel->setAttr(kCoalescedAttr, builder.getI64IntegerAttr(int64_t(
                                          100 * coalescedShare(nests))));
    Grid grid = emit(source, nests);
    source.erase();
    if (grid.blocks.lowest() > kMaxBlocks) {
      emitError(kernel.getLoc(), "an op needs ")
          << grid.blocks << " blocks of GPU threads; the limit is "
          << kMaxBlocks;
      return signalPassFailure();
    }
    kernel->setAttr(kTasksAttr, ExtentAttr::get(&getContext(), grid.blocks));
    kernel->setAttr(kThreadsAttr, builder.getI64IntegerAttr(grid.threads));
    kernel->setAttr(kScratchAttr, builder.getI64IntegerAttr(0));
  }

  void runOnOperation() override {
    for (ModuleOp kernel : kernelsOf(getOperation()))
      if (!kernel->hasAttr(kTasksAttr))
        generate(kernel);
  }
};

} // namespace
