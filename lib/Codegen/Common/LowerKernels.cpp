#include "Common/Nest.h"
#include "dlc/Codegen/Passes.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace dlc {
#define GEN_PASS_DEF_LOWERKERNELS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

namespace {

/// LLVM 22 moves a conversion of floats past `x > 0 ? 0 : x`, and then gives +0
/// for -0. A fence, which costs no instruction, hides the conversion from it.
void fenceConversions(ModuleOp kernel) {
  kernel.walk([](Operation *op) {
    if (!isa<LLVM::FPExtOp, LLVM::FPTruncOp>(op))
      return;
    OpBuilder builder(op->getNextNode());
    Value converted = op->getResult(0);
    auto fence = LLVM::CallIntrinsicOp::create(
        builder, op->getLoc(), converted.getType(),
        builder.getStringAttr("llvm.arithmetic.fence"), converted);
    converted.replaceAllUsesExcept(fence.getResult(0), fence);
  });
}

/// Kernels use `math.fma`, which becomes `llvm.fma`. `vector.fma` would become
/// `llvm.fmuladd`, which LLVM is free to round twice.
struct LowerKernels : dlc::impl::LowerKernelsBase<LowerKernels> {
  void runOnOperation() override {
    LLVMTypeConverter types(&getContext());
    RewritePatternSet list(&getContext());
    populateSCFToControlFlowConversionPatterns(list);
    cf::populateControlFlowToLLVMConversionPatterns(types, list);
    arith::populateArithToLLVMConversionPatterns(types, list);
    populateMathToLLVMConversionPatterns(types, list);
    populateVectorToLLVMConversionPatterns(types, list);
    populateFuncToLLVMConversionPatterns(types, list);
    FrozenRewritePatternSet patterns(std::move(list));
    LLVMConversionTarget legal(getContext());
    legal.addLegalOp<ModuleOp>();
    legal.addLegalDialect("nvvm");
    // MLIR's folders have their own idea of floating-point arithmetic.
    ConversionConfig config{.foldingMode = DialectConversionFoldingMode::Never};
    for (ModuleOp kernel : kernel::kernelsOf(getOperation())) {
      if (failed(applyFullConversion(kernel, legal, patterns, config)))
        return signalPassFailure();
      fenceConversions(kernel);
    }
  }
};

} // namespace
