// What it takes to read an operand of a nest as whole vectors.
#ifndef DLC_CODEGEN_COMMON_OPERANDS_H
#define DLC_CODEGEN_COMMON_OPERANDS_H

#include "Common/Nest.h"

namespace dlc::kernel {

enum class Preparation : uint8_t {
  /// Read it where it lies.
  None,
  /// Copy it into panels, each a tile wide and as long as the sum.
  Pack,
  /// Copy it so that the axis of the vector loop is innermost.
  Transpose
};

/// The distance in memory between the elements that `loop` steps over.
Extent strideAlong(const Access &access, size_t loop);

/// The best way to read `access`, a term or an input of `op`, if vectors run
/// along `loop`.
Preparation choosePreparation(NestOp op, const Nest &nest, const Access &access,
                              bool isTerm, size_t loop);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_OPERANDS_H
