// Extents that an op needs to be equal, though only a run can tell. Each pair
// becomes a requirement, and a slice gives the operand the extent to go on
// with.
#include "Graph.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace dlc::importer {

void Graph::require(Extent value, Extent least, const Twine &complaint) {
  if (level.conditions.below(value, least))
    refuseSizes(dimsIn({value, least}), complaint);
  // A run is refused with the words of a refused import.
  level.conditions.requireAtLeast(value, least, getLoc(),
                                  "(" + nodeOp + "): " + complaint);
}

bool Graph::equate(Extent a, Extent b) {
  if (a == b)
    return true;
  if (level.conditions.unequal(a, b))
    return false;
  if (level.conditions.simpler(a, b) == a)
    std::swap(a, b);
  level.conditions.requireEqual(a, b, getLoc(),
                                llvm::formatv("needs {0} to equal {1}", a, b));
  return true;
}

Tensor Graph::fit(Tensor x, int64_t axis, Extent extent) {
  return x.dim(axis) != extent && equate(x.dim(axis), extent)
             ? x.slice(axis, 0, extent)
             : x;
}

Tensor Graph::simplified(Tensor x) {
  if (!hasRanges)
    return x;
  for (auto [axis, extent] :
       llvm::enumerate(level.conditions.simplest(x.shape())))
    x = fit(x, static_cast<int64_t>(axis), extent);
  return x;
}

Tensor cropped(Tensor x, Extents shape) {
  if (Extents(x.shape()) == shape)
    return x;
  return graphOf(x).infer<SliceOp>(x, Shape(shape.size(), 0), Shape(shape),
                                   IntList(shape.size(), 1));
}

Tensor fitted(Tensor x, Extents shape) {
  Tensor given = x;
  if (x.rank() == std::ssize(shape))
    for (int64_t axis : axesBetween(0, x.rank()))
      x = graphOf(x).fit(x, axis, shape[axis]);
  if (Extents(x.shape()) != shape)
    refuse("an input has shape {0} but needs {1}", listText(given.shape()),
           listText(shape));
  return x;
}

Tensor fitToBroadcast(Tensor x, Extents shape) {
  for (int64_t axis = -std::min(x.rank(), std::ssize(shape)); axis < 0; ++axis)
    if (x.dim(axis) != 1)
      x = graphOf(x).fit(x, axis, shape.end()[axis]);
  return x;
}

/// The product of a run of `parts` that is `whole` rounded down to a multiple,
/// as `[floordiv(h, 7), 7]` is for `h`. Otherwise `whole`.
static Extent roundedDownIn(Extents parts, Extent whole) {
  for (; !whole.isFixed() && !parts.empty(); parts = parts.drop_front()) {
    Extent run = 1, unit = 1;
    for (Extent part : parts) {
      run *= part;
      unit *= part.isFixed() ? part : 1;
      if (unit.lowest() > 1 && run == floorDiv(whole, unit) * unit)
        return run;
    }
  }
  return whole;
}

/// Code generation sees through a reshape only if it is proven.
void Graph::agreeToReshape(ReshapeOp reshape) {
  Tensor x = tensor(reshape.getInput());
  Shape shape = shapeOf(reshape.getType());
  if (x.size() == product(shape))
    return;
  x = simplified(x);
  shape = level.conditions.simplest(shape);
  Shape rounded = llvm::map_to_vector(
      x.shape(), [&](Extent whole) { return roundedDownIn(shape, whole); });
  if (x.size() != product(shape) && product(rounded) == product(shape))
    for (int64_t axis : axesBetween(0, x.rank()))
      x = fit(x, axis, rounded[axis]);
  reshape.getInputMutable().assign(x);
  reshape.getResult().setType(checkedType(shape, x.element()));
}

void Graph::agree(Operation *op) {
  /// An axis of an operand, counted from the end.
  using Axis = std::pair<unsigned, int64_t>;
  auto operand = [&](unsigned index) { return tensor(op->getOperand(index)); };
  auto unify = [&](SmallVector<Axis> axes, bool broadcasts,
                   std::optional<Extent> wanted = {}) {
    llvm::erase_if(axes, [&](Axis axis) {
      Tensor x = operand(axis.first);
      return axis.second < -x.rank() || (broadcasts && x.dim(axis.second) == 1);
    });
    std::optional<Extent> common;
    for (auto [index, axis] : axes) {
      Extent extent = operand(index).dim(axis);
      common = common ? level.conditions.simpler(*common, extent) : extent;
    }
    for (auto [index, axis] : axes)
      op->setOperand(index,
                     fit(operand(index), axis, wanted.value_or(*common)));
  };
  int64_t rank = 0;
  for (Value value : op->getOperands())
    rank = std::max(rank, tensor(value).rank());
  auto unifyAllBut = [&](Ints others, bool broadcasts) {
    for (int64_t axis = -rank; axis < 0; ++axis)
      if (!llvm::is_contained(others, axis + rank))
        unify(llvm::map_to_vector(
                  llvm::seq(op->getNumOperands()),
                  [&](unsigned index) { return Axis(index, axis); }),
              broadcasts);
  };

  if (op->hasTrait<Pointwise>() && op->getNumOperands() > 1)
    return unifyAllBut({}, /*broadcasts=*/true);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ReshapeOp reshape) { agreeToReshape(reshape); })
      .Case([&](ConcatOp concat) {
        unifyAllBut(concat.getAxisAttr().getInt(), /*broadcasts=*/false);
      })
      .Case([&](GatherOp gather) {
        unifyAllBut(gather.getAxisAttr().getInt(), /*broadcasts=*/true);
      })
      .Case([&](GemmOp gemm) {
        unifyAllBut({rank - 2, rank - 1}, /*broadcasts=*/true);
        unify({{0, gemm.getTransposeLhs() ? -2 : -1},
               {1, gemm.getTransposeRhs() ? -1 : -2}},
              /*broadcasts=*/false);
      })
      .Case([&](BroadcastOp broadcast) {
        Shape shape = shapeOf(broadcast.getType());
        for (int64_t axis = -std::ssize(shape); axis < 0; ++axis)
          unify({{0, axis}}, /*broadcasts=*/true, shape.end()[axis]);
      });
}

} // namespace dlc::importer
