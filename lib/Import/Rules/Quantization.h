// What the rules of quantized ops share.
#ifndef DLC_LIB_IMPORT_RULES_QUANTIZATION_H
#define DLC_LIB_IMPORT_RULES_QUANTIZATION_H

#include "Rules.h"
#include "dlc/Transforms/IntegerProducts.h"

namespace dlc::importer {

/// A scale or a zero point of `x`: a scalar, or one for each position of
/// `axis`.
Tensor parameterOf(Tensor x, Tensor given, int64_t axis);
/// An input that is one number.
Tensor scalarInput(Node &node, int index);
/// The zero point at an input, or else 0 in the type of `like`.
Tensor zeroPoint(Node &node, int index, Tensor like);
/// An input of 8-bit integers.
Tensor byteInput(Node &node, int index);

/// The values of an input whose scale and zero point follow it.
Tensor dequantizedInput(Node &node, int index);
/// `y` as levels of the type of `like`. The zero point follows the input
/// `scale`.
Tensor quantizedOutput(Node &node, Tensor y, int scale, Tensor like);

/// `x` as bytes over the range of its own values, with a range for each
/// position of the first `keptAxes` axes.
Quantized quantizeDynamically(Tensor x, int64_t keptAxes);

/// `matMul` of levels, as i32. A vector of zero points runs along the rows of
/// `a`, or the columns of `b`.
Tensor integerMatMul(Levels a, Levels b);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_RULES_QUANTIZATION_H
