// MLIR's optimizer driver with dlc's dialects, passes and pipelines.
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Dialect.h"
#include "dlc/Support/OutputSet.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"

#include <csignal>

using namespace llvm;

/// MLIR's own handling of the files empties the output before it reads the
/// input, and removes it on a failure. A failed result has had its diagnostics.
static Expected<LogicalResult> optimize(StringRef input, StringRef output,
                                        mlir::DialectRegistry &registry,
                                        const mlir::MlirOptMainConfig &config) {
  dlc::OutputSet outputs;
  outputs.protect(input == "-" ? "/dev/stdin" : input, "the input");
  for (StringRef path : {output, config.getReproducerFilename()})
    if (Error error = path.empty() ? Error::success() : outputs.claim(path))
      return error;
  auto text = dlc::readText(input);
  if (!text)
    return text.takeError();
  LogicalResult result = failure();
  if (Error error = outputs.write(output, [&](raw_ostream &out) {
        result = mlir::MlirOptMain(out, std::move(*text), registry, config);
      }))
    return error;
  if (Error error = succeeded(result) ? outputs.commit() : Error::success())
    return error;
  return result;
}

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<dlc::DlcDialect, mlir::func::FuncDialect>();
  mlir::registerTransformsPasses();
  dlc::registerTransformPasses();
  dlc::registerCodegenDialects(registry);
  dlc::registerCodegenPipeline();
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "dlc's optimizer driver\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(
        mlir::MlirOptMain(argc, argv, input, output, registry));

  InitLLVM crashReports(argc, argv);
  // A write past the limit on file size then fails as one to a full disk does.
  signal(SIGXFSZ, SIG_IGN);
  Expected<LogicalResult> result = optimize(input, output, registry, config);
  if (result)
    return mlir::asMainReturnCode(*result);
  errs() << "dlc-opt: error: " << toString(result.takeError()) << '\n';
  return 1;
}
