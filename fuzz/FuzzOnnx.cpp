// Any bytes are either refused, or import to a valid graph that can be pinned.
#include "ScratchFile.h"
#include "dlc/Dialect/Dialect.h"
#include "dlc/Import/Onnx.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace dlc;

/// Sizes and values for whatever the file leaves open.
static OnnxBindings bind(const OnnxSignature &signature, bool withRanges) {
  OnnxBindings bindings;
  for (const OnnxInput &input : signature.inputs) {
    if (input.hasDefault)
      continue;
    SmallVector<int64_t> &shape = bindings.shapes[input.name];
    for (const OnnxDim &dim : input.dims.value_or(std::vector<OnnxDim>())) {
      shape.push_back(dim.size.value_or(2));
      if (withRanges && !dim.size)
        bindings.ranges[dim.name] = {0, 1024};
    }
    if (input.decidesShapes)
      bindings.values[input.name] = "1";
  }
  return bindings;
}

static void importAndPin(MLIRContext &context, StringRef path,
                         const OnnxBindings &bindings) {
  auto graph = llvm::expectedToOptional(importOnnx(context, path, bindings));
  if (!graph)
    return;
  if (failed(verify(**graph)))
    llvm::report_fatal_error("the imported graph is not valid");
  // Pinning may still refuse a loop nest past the limits.
  ScopedDiagnosticHandler ignore(&context, [](Diagnostic &) {});
  PassManager passes(&context);
  buildPinPipeline(passes, {});
  std::ignore = passes.run(**graph);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  StringRef path = scratchFile(data, size);
  MLIRContext context(MLIRContext::Threading::DISABLED);
  auto signature = llvm::expectedToOptional(readOnnxSignature(context, path));
  if (!signature)
    return 0;
  importAndPin(context, path, bind(*signature, /*withRanges=*/false));
  if (OnnxBindings ranged = bind(*signature, true); !ranged.ranges.empty())
    importAndPin(context, path, ranged);
  return 0;
}
