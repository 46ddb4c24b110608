// Each op that moves elements as one `dlc.map`.
#include "FoldConstants.h"
#include "Lowering.h"

#include "dlc/Dialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

static Scalar element(MapBuilder &map, TransposeOp transpose) {
  ArrayRef<int64_t> permutation = transpose.getPermutation();
  SmallVector<int64_t> loops(permutation.size());
  for (auto [loop, axis] : llvm::enumerate(permutation))
    loops[axis] = static_cast<int64_t>(loop);
  return map.read(transpose.getInput(), pickLoops(loops.size(), loops));
}

static Scalar element(MapBuilder &map, BroadcastOp broadcast) {
  return map.read(broadcast.getInput());
}

static Scalar element(MapBuilder &map, SliceOp slice) {
  LinearMap read = LinearMap::identity(slice.getType().getRank());
  for (auto [axis, index] : llvm::enumerate(read.axes)) {
    // A step that is never taken may be as large as it likes.
    int64_t size = slice.getSizes()[axis].highest();
    index.steps[axis] = size > 1 ? slice.getSteps()[axis] : 1;
    index.offset = size > 0 ? slice.getStarts()[axis] : 0;
  }
  return map.read(slice.getInput(), read);
}

static bool hasOnlyZeroBits(Value scalar) {
  SmallVector<char> storage;
  ElementsAttr value = constantValue(scalar);
  return value && llvm::all_of(constantBytes(value, storage),
                               [](char byte) { return byte == 0; });
}

static Scalar element(MapBuilder &map, PadOp pad) {
  LinearMap read = LinearMap::identity(pad.getType().getRank());
  for (auto [index, before] : llvm::zip_equal(read.axes, pad.getBefore()))
    index.offset = -before;
  Scalar result = map.read(pad.getInput(), read);
  if (!pad.getValue() || hasOnlyZeroBits(pad.getValue()))
    return result;
  Scalar border = map.read(pad.getValue());
  for (auto [axis, extent] : llvm::enumerate(shapeOf(pad.getInput()))) {
    if (pad.getBefore()[axis].highest() <= 0 &&
        pad.getAfter()[axis].highest() <= 0)
      continue;
    Scalar index = map.index(axis) - map.extent(pad.getBefore()[axis]);
    result = select(index.unsignedBits() < map.extent(extent), result, border);
  }
  return result;
}

static Scalar element(MapBuilder &map, GatherOp gather) {
  SmallVector<Scalar> indices;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(gather.getInput()))) {
    if (axis == gather.getAxis())
      indices.push_back(map.read(gather.getIndices()));
    else
      indices.push_back(extent == 1 ? Scalar(0) : map.index(axis));
  }
  return map.lookUp(gather.getInput(), indices);
}

static Scalar element(MapBuilder &map, IotaOp iota) {
  return map.index(iota.getAxis());
}

Lowered dlc::lowerMovement(Emitter &builder, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<TransposeOp, BroadcastOp, SliceOp, PadOp, GatherOp, IotaOp>(
          [&](auto typed) {
            MapBuilder map(builder, tensorType(typed.getResult()));
            return map.yield(element(map, typed));
          })
      .Case([](BatchTotalOp total) { return total.getInput(); })
      .Default(Value());
}
