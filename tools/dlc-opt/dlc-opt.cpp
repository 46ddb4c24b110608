// MLIR's optimizer driver with dlc's dialects, passes and pipelines.
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Dialect.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<dlc::DlcDialect, mlir::func::FuncDialect>();
  mlir::registerTransformsPasses();
  dlc::registerTransformPasses();
  dlc::registerCodegenDialects(registry);
  dlc::registerCodegenPipeline();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "dlc's optimizer driver\n", registry));
}
