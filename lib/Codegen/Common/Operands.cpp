#include "Common/Operands.h"

#include "Common/Layout.h"
#include "Common/State.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Packing an operand that is contiguous already only spares cache conflicts,
/// which pays when several rows of tiles read it.
constexpr double kReuseToRepack = 24;

Extent kernel::strideAlong(const Access &access, size_t loop) {
  return access.map.flatten(stridesOf(access.source)).steps[loop];
}

Preparation kernel::choosePreparation(NestOp op, const Nest &nest,
                                      const Access &access, bool isTerm,
                                      size_t loop) {
  if (access.isTable || access.isPosition() || access.panel != 0 ||
      !access.dependsOn(loop) || op.getPerLane())
    return Preparation::None;
  bool isConstant = access.source.getDefiningOp<ConstantOp>();
  bool isContiguous = strideAlong(access, loop) == 1;
  if (isContiguous && isScatteredState(access.source))
    return Preparation::None;
  auto size = double(elementCount(access.source).typical());
  double distinct = 1, reuse = 1;
  Shape extents = isTerm ? nest.loopsAndOver() : nest.loops;
  for (auto [other, extent] : llvm::enumerate(extents))
    if (other != 0 || !op.getPartBlocks())
      (access.dependsOn(other) ? distinct : reuse) *= double(extent.typical());
  // A copy of all that comes from outside a loop is made once, ahead of it.
  if (auto around = dyn_cast<LoopOp>(op->getParentOp());
      around && distinct == size &&
      Value(access.source).getParentBlock() != op->getBlock())
    reuse *= double(around.getTotal().typical());

  // Packing overlapping windows would be im2col.
  if (isTerm && op.isContraction() && distinct <= size &&
      (isConstant || reuse >= (isContiguous ? kReuseToRepack : 2)))
    return Preparation::Pack;
  if (!isContiguous && size > 0 && axisWalkedBy(access.map, loop) &&
      (isConstant || distinct * reuse >= 2 * size))
    return Preparation::Transpose;
  return Preparation::None;
}
