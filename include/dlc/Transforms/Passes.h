// The passes that decide a graph's arithmetic. None of them sees a target.
#ifndef DLC_TRANSFORMS_PASSES_H
#define DLC_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace dlc {

enum class Loss : uint8_t {
  CrossEntropy,
  SoftCrossEntropy,
  SquaredError,
  BinaryCrossEntropy,
  Given
};

/// The graphs into which `--dlc-split-step` cuts a training step.
enum class StepPart : uint8_t { Sums, Merge, Update };

#define GEN_PASS_DECL
#include "dlc/Transforms/Passes.h.inc"

/// On `@main`: why its step needs the whole batch at once.
constexpr llvm::StringLiteral kWholeBatchAttr = "dlc.needs_whole_batch";

/// Whether a step cannot be split only because of a sum in a loop's gradient.
bool needsWholeBatchForLoop(mlir::Operation *graph);

struct PinOptions {
  /// Sum each convolution's own products, whatever a faster algorithm saves.
  bool directConvolutions = false;
};

/// Adds `--dlc-pin` to a pass manager that runs on modules.
void buildPinPipeline(mlir::OpPassManager &passes, const PinOptions &options);

/// Makes the passes and pipelines known to `dlc-opt`.
void registerTransformPasses();

} // namespace dlc

#endif // DLC_TRANSFORMS_PASSES_H
