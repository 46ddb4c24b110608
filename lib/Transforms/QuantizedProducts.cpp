#include "QuantizedProducts.h"

#include "dlc/Dialect/Sizes.h"
#include "dlc/Transforms/Evaluate.h"

using namespace mlir;
using namespace dlc;

/// Integers would wrap around where the floats that they stand for do not, so a
/// sum and its bias each get half of an i32's range.
constexpr int64_t kMaxPart = INT32_MAX / 2;

static int64_t maxTerms(const Quantized &weights) {
  bool isCentred =
      knownUniform(
          asBytes({weights.zero, weights.zero}, /*isSigned=*/true).zero) == 0;
  return kMaxPart / (int64_t{UINT8_MAX} * (isCentred ? -INT8_MIN : UINT8_MAX));
}

static std::optional<Quantized> bytesBehind(TensorBuilder &builder, Value x) {
  std::optional<Quantized> found = Quantized::behind(builder.tensor(x));
  return found && elementBytes(found->values.element()) == 1 ? found
                                                             : std::nullopt;
}

Tensor QuantizedProducts::scaled(Tensor sums, Tensor scale) {
  Tensor product = dequantize(sums, scale, sums.scalar(0));
  unbiased.insert(product);
  return product;
}

/// Null unless `bias` counts in the units of the sums, and cannot make them
/// overflow. Quantizers round the product of two scales in f32 or in f64.
static Tensor addToSums(Tensor product, const Quantized &bias) {
  if (!bias.values.element().isInteger(32))
    return {};
  Quantized sums = *Quantized::behind(product);
  Tensor steps = bias.values - bias.zero;
  Tensor fits =
      (abs(bias.scale - sums.scale) <= abs(sums.scale) * 0x1p-22) &
      (abs(steps.to(product.builder().getI64Type())) <= Extent(kMaxPart));
  if (knownUniform(fits.to(steps.element())) != 1)
    return {};
  // With the zero point's share, the bias is one constant.
  if (auto less = Value(sums.values).getDefiningOp<SubOp>();
      less && evaluateConstant(less.getRhs())) {
    sums.values = product.builder().tensor(less.getLhs());
    steps = steps - product.builder().tensor(less.getRhs());
  }
  sums.values = sums.values + steps;
  return sums.dequantized();
}

Tensor QuantizedProducts::rewrite(TensorBuilder &builder, ConvOp conv) {
  auto x = bytesBehind(builder, conv.getInput()),
       w = bytesBehind(builder, conv.getWeights());
  Extent terms = product(shapeOf(conv.getWeights()).drop_front());
  int64_t rank = conv.getType().getRank();
  if (!x || !w || terms.fixed() > maxTerms(*w) ||
      !llvm::all_of(axesBetween(1, rank), [&](int64_t axis) {
        return x->isUniformAlong(axis) && w->isUniformAlong(axis);
      }))
    return {};
  Tensor sums =
      integerConv(*x, *w,
                  {IntList(conv.getStrides()), IntList(conv.getDilations()),
                   conv.getPads(), int64_t(conv.getGroups())});
  Tensor y = scaled(sums, x->scale * w->scale.along(1, rank));
  if (!conv.getBias())
    return y;
  Tensor bias = builder.tensor(conv.getBias());
  if (std::optional<Quantized> levels = Quantized::behind(bias)) {
    for (Tensor *part : {&levels->values, &levels->zero, &levels->scale})
      *part = part->along(1, rank);
    if (Tensor biased = addToSums(y, *levels))
      return biased;
  }
  return y + bias.along(1, rank);
}

Tensor QuantizedProducts::rewrite(TensorBuilder &builder, GemmOp gemm) {
  auto a = bytesBehind(builder, gemm.getLhs()),
       b = bytesBehind(builder, gemm.getRhs());
  bool swapsA = gemm.getTransposeLhs(), swapsB = gemm.getTransposeRhs();
  Extent terms = shapeOf(gemm.getLhs()).take_back(2)[!swapsA];
  if (!a || !b || !a->isUniformAlong(swapsA ? -2 : -1) ||
      !b->isUniformAlong(swapsB ? -1 : -2) || terms.lowest() > maxTerms(*b))
    return {};
  // At a greater length, a fixed shape has other arithmetic.
  Requirements requirements(gemm->getParentOfType<func::FuncOp>());
  size_t earlier = requirements.list().size();
  requirements.atLeast(maxTerms(*b), terms, gemm.getLoc(),
                       "needs a fixed length to sum more than " +
                           Twine(maxTerms(*b)) + " quantized products");
  requirements.storeIn(*gemm->getBlock(), earlier);
  return scaled(integerGemm(*a, *b, swapsA, swapsB),
                upright(a->scale, swapsA) * upright(b->scale, swapsB));
}

Tensor QuantizedProducts::rewrite(TensorBuilder &builder, AddOp add) {
  if (add.getLhs().getType() != add.getType() ||
      !unbiased.contains(add.getLhs()))
    return {};
  std::optional<Quantized> bias =
      Quantized::behind(builder.tensor(add.getRhs()));
  return bias ? addToSums(builder.tensor(add.getLhs()), *bias) : Tensor();
}
