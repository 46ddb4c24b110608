#include "Common/Nest.h"
#include "GPU/Passes.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

namespace dlc {
#define GEN_PASS_DEF_LOWERGPUOPS
#include "dlc/Codegen/GpuPasses.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

void dlc::registerGpuDialects(DialectRegistry &registry) {
  registry.insert<gpu::GPUDialect>();
  registerNVVMDialectTranslation(registry);
}

namespace {

struct LowerGpuOps : dlc::impl::LowerGpuOpsBase<LowerGpuOps> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registerGpuDialects(registry);
  }

  void runOnOperation() override {
    LLVMTypeConverter types(&getContext());
    RewritePatternSet list(&getContext());
    populateGpuToNVVMConversionPatterns(types, list);
    arith::populateArithToLLVMConversionPatterns(types, list);
    FrozenRewritePatternSet patterns(std::move(list));
    ConversionTarget legal(getContext());
    legal.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    legal.addIllegalDialect<gpu::GPUDialect>();
    // Only thread numbers have the type `index`, and none may outlive them.
    legal.addIllegalOp<arith::IndexCastUIOp>();
    for (ModuleOp kernel : kernel::kernelsOf(getOperation()))
      if (failed(applyPartialConversion(kernel, legal, patterns)))
        return signalPassFailure();
  }
};

} // namespace
