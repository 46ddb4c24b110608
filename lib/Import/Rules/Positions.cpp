// Finds the indices that are only positions, such as the `arange` in
// `x[arange(n), picks]`.
#include "Rules.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace dlc::importer {

static bool isEverywhere(Value x, int64_t number) {
  auto constant = x.getDefiningOp<ConstantOp>();
  if (!constant)
    return isa_and_present<CastOp, ReshapeOp>(x.getDefiningOp()) &&
           isEverywhere(x.getDefiningOp()->getOperand(0), number);
  auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
  return splat && splat.getElementType().isSignlessInteger(64) &&
         splat.getSplatValue<int64_t>() == number;
}

static bool countsAfterReshape(Value input, const Shape &shape, int64_t axis) {
  Shape before = shapeOf(input);
  for (int64_t source : axesBetween(0, std::ssize(before)))
    if (before[source] == shape[axis] &&
        product(before.drop_front(source)) == product(shape.drop_front(axis)))
      return countsAlong(input, source);
  return false;
}

static bool countsAfterSlice(SliceOp slice, int64_t axis) {
  if (slice.getStarts()[axis] != 0 || slice.getSteps()[axis] != 1)
    return false;
  auto concat = slice.getInput().getDefiningOp<ConcatOp>();
  if (!concat)
    return countsAlong(slice.getInput(), axis);
  uint64_t along = concat.getAxis();
  Extent start = 0;
  for (Value part : concat.getInputs()) {
    if (slice.getStarts()[along] == start && slice.getSizes()[along] == 1 &&
        shapeOf(part)[along] == 1)
      return countsAlong(part, axis);
    start += shapeOf(part)[along];
  }
  return false;
}

bool countsAlong(Value x, int64_t axis) {
  Operation *op = x.getDefiningOp();
  if (!op || !tensorType(x).getElementType().isSignlessInteger(64))
    return false;
  Shape shape = shapeOf(x);
  auto isBroadcastFrom = [&](Value input) {
    int64_t own = axis - std::ssize(shape) + tensorType(input).getRank();
    return own >= 0 && shapeOf(input)[own] == shape[axis] &&
           countsAlong(input, own);
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](IotaOp iota) { return iota.getAxisAttr().getInt() == axis; })
      .Case([&](BroadcastOp) { return isBroadcastFrom(op->getOperand(0)); })
      .Case<AddOp, MulOp>([&](auto typed) {
        int64_t neutral = isa<MulOp>(op);
        Value a = typed.getLhs(), b = typed.getRhs();
        return isEverywhere(a, neutral)
                   ? isBroadcastFrom(b)
                   : isEverywhere(b, neutral) && isBroadcastFrom(a);
      })
      .Case([&](TransposeOp transpose) {
        return countsAlong(transpose.getInput(),
                           transpose.getPermutation()[axis]);
      })
      .Case([&](ReshapeOp reshape) {
        return countsAfterReshape(reshape.getInput(), shape, axis);
      })
      .Case([&](SliceOp slice) { return countsAfterSlice(slice, axis); })
      .Default(false);
}

} // namespace dlc::importer
