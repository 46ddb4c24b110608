// Exact sums of products of integers that have zero points.
//
// Each is written as one product of unsigned by signed bytes, which is the form
// that most CPUs have an instruction for, less what the zero points add to it.
#ifndef DLC_TRANSFORMS_INTEGERPRODUCTS_H
#define DLC_TRANSFORMS_INTEGERPRODUCTS_H

#include "dlc/Dialect/Tensor.h"

namespace dlc {

/// Stands for `values - zero`. Both are integers of one type, of at most 8
/// bits. `zero` broadcasts to `values`, and does not vary along a sum.
struct Levels {
  Tensor values, zero;
};

/// The operands of a `dlc.dequantize`.
struct Quantized : Levels {
  /// Nothing unless such an op gives `x`, in the shape of its levels.
  static std::optional<Quantized> behind(Tensor x);

  Tensor dequantized() const { return dequantize(values, scale, zero); }
  /// Whether the scale and the zero point are the same all along `axis`.
  bool isUniformAlong(int64_t axis) const;

  Tensor scale;
};

/// The same differences in bytes of this signedness.
Levels asBytes(Levels levels, bool isSigned);

/// As i32, wrapping around.
Tensor integerGemm(Levels lhs, Levels rhs, bool transposeLhs = false,
                   bool transposeRhs = false);

struct ConvGeometry {
  IntList strides, dilations;
  Shape pads;
  int64_t groups = 1;
};

/// Padding stands for 0. `input` has one zero point for each sample at most,
/// and `weights` one for each filter.
Tensor integerConv(Levels input, Levels weights, const ConvGeometry &geometry);

/// `x[..., K]` as `[..., K / B, B]`, with each block rounded to 127ths of its
/// largest magnitude.
struct RoundedBlocks {
  static RoundedBlocks of(Tensor x, Extent block);

  /// Each block has one of `scales`, and one of `sums` for its levels.
  Tensor levels, scales, sums;
};

/// `x` times `weights[N, K / B, B]`, whose levels are unsigned and have a scale
/// and a zero point for each block. A block's products are summed exactly, then
/// scaled by the weights' scale, and added to the sum times its own. `offsets`
/// may be null, and are taken from each block's scaled weights.
Tensor blockProduct(const RoundedBlocks &x, const Quantized &weights,
                    Tensor offsets = {});

} // namespace dlc

#endif // DLC_TRANSFORMS_INTEGERPRODUCTS_H
