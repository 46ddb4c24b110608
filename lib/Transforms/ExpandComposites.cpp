// Attention and the norms, written in simpler network ops.
#include "Lowering.h"

#include "dlc/Dialect/CompositeOps.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Tensor.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace dlc {
#define GEN_PASS_DEF_EXPANDCOMPOSITESPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

using Results = SmallVector<Value, 3>;

static Tensor inverseRootMeanSquare(Tensor x, int64_t axis,
                                    const APFloat &epsilon) {
  Tensor squares = (x * x).sum(axesBetween(axis, x.rank()));
  return 1 / sqrt(squares / product(x.shape().drop_front(axis)) +
                  epsilon.convertToDouble());
}

static Results expand(TensorBuilder &builder, LayerNormOp norm) {
  Tensor x = builder.tensor(norm.getInput());
  int64_t axis = norm.getAxisAttr().getInt();
  Tensor mean = x.reduce(Reduction::Mean, axesBetween(axis, x.rank()));
  Tensor centred = x - mean;
  Tensor inverse = inverseRootMeanSquare(centred, axis, norm.getEpsilon());
  return {centred * inverse, mean, inverse};
}

static Results expand(TensorBuilder &builder, RmsNormOp norm) {
  Tensor x = builder.tensor(norm.getInput());
  return {x * inverseRootMeanSquare(x, norm.getAxisAttr().getInt(),
                                    norm.getEpsilon())};
}

/// `gemm` in which each head of `shared` serves a run of the heads of `x`.
static Tensor groupedGemm(Tensor x, Tensor shared, bool transposeShared) {
  Extent heads = x.dim(1), groups = shared.dim(1);
  if (groups == heads)
    return gemm(x, shared, false, transposeShared);
  return gemm(x.regroup(1, 1, {groups, floorDiv(heads, groups)}),
              shared.unsqueeze(2), false, transposeShared)
      .regroup(1, 2, heads);
}

static Results expand(TensorBuilder &builder, AttentionOp attention) {
  Tensor bias = builder.tensor(attention.getBias());
  Tensor allowed = builder.tensor(attention.getAllowed());
  auto ifAllowed = [&](Tensor x) {
    return allowed ? where(allowed, x, -kInfinity) : x;
  };
  Tensor scores = groupedGemm(builder.tensor(attention.getQuery()),
                              builder.tensor(attention.getKey()),
                              /*transposeShared=*/true) *
                  attention.getScale().convertToDouble();
  double cap = attention.getSoftcap().convertToDouble();
  Tensor capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  Tensor masked = ifAllowed(bias ? capped + bias : capped);

  // The scores of a hidden row are zeroed too, since the NaNs of their softmax
  // would reach the gradients.
  Tensor open;
  if (attention.getZeroHiddenRows() && (bias || allowed)) {
    Tensor total =
        ifAllowed(bias ? bias : builder.scalar(0, builder.getF32Type()));
    open = unequal(total.rank() > 0 ? total.reduce(Reduction::Max, -1) : total,
                   -kInfinity);
  }
  auto ifOpen = [&](Tensor x) { return open ? where(open, x, 0) : x; };
  Type precision =
      attention.getWideSoftmax() ? builder.getF64Type() : scores.element();
  Tensor weights = builder.infer<SoftmaxOp>(ifOpen(masked).to(precision), 3)
                       .to(scores.element());
  std::array stages{scores, capped, masked, weights};
  Tensor stage = stages[attention.getStage()];
  Tensor y = groupedGemm(weights, builder.tensor(attention.getValue()), false);
  return {ifOpen(y), attention.getStage() == 3 ? ifOpen(stage) : stage};
}

static Results expand(TensorBuilder &builder, RotaryEmbeddingOp rotary) {
  Tensor x = builder.tensor(rotary.getInput());
  Tensor cosine = builder.tensor(rotary.getCosine());
  Tensor sine = builder.tensor(rotary.getSine());
  Extent angles = cosine.dim(3);
  int64_t pairAxis = rotary.getInterleaved() ? 4 : 3;
  Tensor pairs =
      x.slice(3, 0, 2 * angles)
          .regroup(3, 1, pairAxis == 4 ? Shape{angles, 2} : Shape{2, angles});
  Tensor real = pairs.at(pairAxis, 0);
  Tensor imaginary = pairs.at(pairAxis, 1);
  Tensor turned =
      concat({(cosine * real - sine * imaginary).unsqueeze(pairAxis),
              (sine * real + cosine * imaginary).unsqueeze(pairAxis)},
             pairAxis);
  return {concat(
      {turned.flatten(3), x.slice(3, 2 * angles, x.dim(3) - 2 * angles)}, 3)};
}

void dlc::expandComposites(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block))
    llvm::TypeSwitch<Operation *>(&op)
        .Case<LayerNormOp, RmsNormOp, AttentionOp, RotaryEmbeddingOp>(
            [&](auto typed) {
              TensorBuilder builder(op.getLoc(), &op);
              op.replaceAllUsesWith(expand(builder, typed));
              op.erase();
            });
}

void dlc::dropCustomGradients(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block))
    if (auto custom = dyn_cast<CustomGradientOp>(op)) {
      custom.replaceAllUsesWith(custom.getValues());
      custom.erase();
    }
}

namespace {
struct ExpandComposites
    : dlc::impl::ExpandCompositesPassBase<ExpandComposites> {
  void runOnOperation() override {
    for (Block *block : tensorBlocks(getOperation())) {
      expandComposites(*block);
      dropCustomGradients(*block);
    }
  }
};
} // namespace
