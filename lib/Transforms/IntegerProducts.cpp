#include "dlc/Transforms/IntegerProducts.h"

#include "dlc/Transforms/Evaluate.h"

using namespace mlir;
using namespace dlc;

std::optional<Quantized> Quantized::behind(Tensor x) {
  auto op = Value(x).getDefiningOp<DequantizeOp>();
  if (!op || shapeOf(op.getInput()) != x.shape())
    return std::nullopt;
  TensorBuilder &builder = x.builder();
  auto parameter = [&](Value value) {
    Tensor given = builder.tensor(value);
    return given.size() == 1 ? given.reshape({})
                             : given.unsqueeze(0, x.rank() - given.rank());
  };
  return Quantized{{builder.tensor(op.getInput()), parameter(op.getZero())},
                   parameter(op.getScale())};
}

bool Quantized::isUniformAlong(int64_t axis) const {
  return llvm::all_of(std::array{scale, zero}, [&](Tensor x) {
    return x.rank() == 0 || x.dim(axis) == 1;
  });
}

static Type byteType(Tensor x, bool isSigned) {
  return isSigned ? x.builder().getI8Type()
                  : x.builder().getIntegerType(8, /*isSigned=*/false);
}

/// Adds 128 to signed bytes, or takes it from unsigned ones. Twice is not at
/// all.
static Tensor flipped(Tensor bytes) {
  if (auto cast = Value(bytes).getDefiningOp<BitcastOp>())
    if (auto flip = cast.getInput().getDefiningOp<XorOp>();
        flip && flip.getType() == flip.getLhs().getType() &&
        flip.getType().getElementType() != bytes.element() &&
        flip.getType().getElementType().isInteger(8) &&
        std::abs(
            knownUniform(bytes.builder().tensor(flip.getRhs())).value_or(0)) ==
            128)
      return bytes.builder().tensor(flip.getLhs());
  bool isUnsigned = bytes.element().isUnsignedInteger();
  return (bytes ^ (isUnsigned ? 128 : -128))
      .bitcast(byteType(bytes, isUnsigned));
}

Levels dlc::asBytes(Levels levels, bool isSigned) {
  auto convert = [&](Tensor x) {
    if (x.element().isUnsignedInteger() && isStorageOnly(x.element()))
      return x.to(byteType(x, isSigned));
    bool isUnsigned = x.element().isUnsignedInteger();
    x = x.to(byteType(x, !isUnsigned));
    return isUnsigned == isSigned ? flipped(x) : x;
  };
  return {convert(levels.values), precomputed(convert(levels.zero))};
}

static Tensor wide(Tensor x) { return x.to(x.builder().getI32Type()); }

/// Ones in the type of `x`, with these extents.
static Tensor ones(Tensor x, Extents shape) {
  return x.scalar(1).broadcast(shape);
}

/// The sum of `(a - za) * (b - zb)` over `count` terms, from that of `a * b`.
static Tensor lessZeroPoints(Tensor products, Extent count, Tensor za,
                             function_ref<Tensor()> sumOfA, Tensor zb,
                             function_ref<Tensor()> sumOfB) {
  if (knownUniform(zb) != 0)
    products = products - wide(zb) * (sumOfA() - wide(za) * count);
  return knownUniform(za) == 0 ? products : products - wide(za) * sumOfB();
}

Tensor dlc::integerGemm(Levels lhs, Levels rhs, bool transposeLhs,
                        bool transposeRhs) {
  lhs = asBytes(lhs, /*isSigned=*/false);
  rhs = asBytes(rhs, /*isSigned=*/true);
  Tensor a = lhs.values, b = rhs.values;
  Tensor products = gemm(a, b, transposeLhs, transposeRhs);
  auto sums = [](Tensor x, bool swaps, int64_t axis) {
    return wide(upright(x, swaps)).sum(axis);
  };
  Extent depth = b.dim(transposeRhs ? -1 : -2);
  return lessZeroPoints(
      products, a.dim(transposeLhs ? -2 : -1), upright(lhs.zero, transposeLhs),
      [&] { return sums(a, transposeLhs, -1); },
      upright(rhs.zero, transposeRhs),
      [&] {
        // A product is computed ahead without a wide copy of the weights.
        return depth.isFixed()
                   ? gemm(ones(a, {1, depth}), b, false, transposeRhs)
                   : sums(b, transposeRhs, -2);
      });
}

Tensor dlc::integerConv(Levels input, Levels weights,
                        const ConvGeometry &geometry) {
  input = asBytes(input, /*isSigned=*/false);
  weights = asBytes(weights, /*isSigned=*/true);
  TensorBuilder &builder = input.values.builder();
  Tensor x = input.values, w = weights.values;
  Shape pads = geometry.pads;
  if (knownUniform(input.zero) != 0 &&
      llvm::any_of(pads, [](Extent pad) { return pad != 0; })) {
    size_t rank = pads.size() / 2;
    auto pad = [&](Tensor inner, Tensor border) {
      return builder.infer<PadOp>(inner, border,
                                  joined(Shape(2, 0), pads.take_front(rank)),
                                  joined(Shape(2, 0), pads.take_back(rank)));
    };
    x = input.zero.size() == 1 ? pad(x, input.zero.reshape({}))
                               : pad(x - input.zero, x.scalar(0)) + input.zero;
    pads.clear();
  }
  auto convolve = [&](Tensor filters) {
    return builder.infer<ConvOp>(x, filters, Value(), Ints(geometry.strides),
                                 Ints(geometry.dilations), pads,
                                 geometry.groups);
  };
  Tensor products = convolve(w);
  Extent count = product(w.shape().drop_front());
  auto sumOfInputs = [&] {
    Extent groups = geometry.groups;
    Tensor sums =
        convolve(ones(w, joined(Shape{groups}, w.shape().drop_front())));
    if (groups == 1 || groups == w.dim(0))
      return sums;
    Shape repeated = sums.unsqueeze(2).shape();
    repeated[2] = floorDiv(w.dim(0), groups);
    return sums.unsqueeze(2).broadcast(repeated).reshape(products.shape());
  };
  return lessZeroPoints(products, count, input.zero, sumOfInputs,
                        weights.zero.along(1, x.rank()), [&] {
                          return gemm(ones(x, {1, count}), w.flatten(1), false,
                                      true)
                              .along(1, x.rank());
                        });
}

RoundedBlocks RoundedBlocks::of(Tensor x, Extent block) {
  Tensor blocks =
      x.regroup(x.rank() - 1, 1, {floorDiv(x.dim(-1), block), block});
  Tensor scales = abs(blocks).reduce(Reduction::Max, -1) / 127;
  Tensor levels =
      quantize(blocks, scales, x.builder().scalar(0, byteType(x, true)));
  return {levels, scales, wide(levels).sum(-1)};
}

Tensor dlc::blockProduct(const RoundedBlocks &x, const Quantized &weights,
                         Tensor offsets) {
  // From here on, a block's sums are `[..., K / B, N]`.
  auto byBlock = [](Tensor part) {
    return part.rank() == 0 ? part : part.squeeze(2).transpose({1, 0});
  };
  Tensor sums =
      gemm(x.levels.unsqueeze(-2),
           weights.values.transpose({1, 0, 2}).to(byteType(x.levels, false)),
           false, true)
          .squeeze(-2);
  if (weights.zero.rank() > 0 || knownUniform(weights.zero) != 0)
    sums = sums - wide(byBlock(weights.zero)) * x.sums;
  Tensor terms = sums.to(x.scales.element()) * byBlock(weights.scale);
  if (offsets)
    terms = fma(-x.sums.to(terms.element()), byBlock(offsets), terms);
  return gemm(upright(x.scales, true), terms).squeeze(-2);
}
