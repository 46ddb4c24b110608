#include "FoldConstants.h"
#include "Lowering.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_FOLDBATCHNORMPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

namespace {

/// The contraction that makes a batch-norm's input.
struct Layer {
  /// Its second operand is the weights.
  Operation *op;
  /// The axis of the weights that becomes the channel.
  size_t channelAxis;
  /// Null, or one value for each channel.
  Value bias;
};

} // namespace

static std::optional<Layer> matchLayer(Value output) {
  if (!output.hasOneUse())
    return std::nullopt;
  if (auto conv = output.getDefiningOp<ConvOp>())
    return Layer{conv, 0, conv.getBias()};
  if (auto conv = output.getDefiningOp<ConvTransposeOp>();
      conv && conv.getGroups() == 1)
    return Layer{conv, 1, conv.getBias()};
  if (shapeOf(output).size() != 2)
    return std::nullopt;

  Value bias;
  if (auto add = output.getDefiningOp<AddOp>();
      add && add.getLhs().getType() == add.getType() &&
      shapeOf(add.getRhs()) == shapeOf(output).drop_front()) {
    output = add.getLhs();
    bias = add.getRhs();
  }
  auto gemm = output.getDefiningOp<GemmOp>();
  if (!gemm || !output.hasOneUse())
    return std::nullopt;
  return Layer{gemm, gemm.getTransposeRhs() ? 0U : 1U, bias};
}

/// Other users of the weights keep the unscaled ones.
///   before:  %c = dlc.conv %x, %w, %b
///            %y = dlc.batch_norm %c, %scale, %shift, %mean, %variance
///   after:   %y = dlc.conv %x, (%w * f), ((%b - %mean) * f + %shift)
///            with f = %scale / sqrt(%variance + epsilon)
static void foldIntoLayer(BatchNormOp norm) {
  std::optional<Layer> layer = matchLayer(norm.getInput());
  if (!layer)
    return;
  Value weights = layer->op->getOperand(1);
  SmallVector<Value> fixed(norm->getOperands().drop_front());
  fixed.push_back(weights);
  if (layer->bias)
    fixed.push_back(layer->bias);
  if (isStoredNarrow(weights) || !llvm::all_of(fixed, [](Value value) {
        return constantSlice(value).has_value();
      }))
    return;

  Emitter builder(layer->op->getLoc(), norm);
  Value factors = batchNormFactor(builder, norm);
  MapBuilder scaling(builder, tensorType(weights));
  Scalar weight = scaling.read(weights);
  Value scaled =
      scaling.yield(weight * scaling.readAlong(factors, layer->channelAxis));

  MapBuilder shifting(builder, tensorType(factors));
  Scalar mean = shifting.read(norm.getMean());
  Scalar offset = layer->bias ? shifting.read(layer->bias) - mean : -mean;
  Scalar factor = shifting.read(factors);
  Value bias =
      shifting.yield(fma(offset, factor, shifting.read(norm.getShift())));

  Operation *folded = builder.clone(*layer->op);
  folded->setOperand(1, scaled);
  Value result = folded->getResult(0);
  if (isa<GemmOp>(folded))
    result = AddOp::create(builder, result, bias);
  else
    folded->setOperands({folded->getOperand(0), scaled, bias});
  norm.replaceAllUsesWith(result);
}

namespace {
struct FoldBatchNorm : dlc::impl::FoldBatchNormPassBase<FoldBatchNorm> {
  void runOnOperation() override {
    for (Block &body : getOperation()) {
      eraseUnusedOps(body);
      body.walk(foldIntoLayer);
      eraseUnusedOps(body);
    }
  }
};
} // namespace
