// The gradients of ops that move elements: each moves them back.
#include "Autodiff.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

static bool rule(const Backward &at, ReshapeOp) {
  at.give(0, at.dy.reshape(at.x().shape()));
  return true;
}

static bool rule(const Backward &at, TransposeOp transpose) {
  IntList inverse(at.y.rank());
  for (auto [axis, source] : llvm::enumerate(transpose.getPermutation()))
    inverse[source] = static_cast<int64_t>(axis);
  at.give(0, at.dy.transpose(inverse));
  return true;
}

static bool rule(const Backward &at, ConcatOp concat) {
  int64_t axis = concat.getAxisAttr().getInt();
  Extent start = 0;
  for (auto [operand, input] : llvm::enumerate(concat.getInputs())) {
    at.give(operand, at.dy.slice(axis, start, shapeOf(input)[axis]));
    start += shapeOf(input)[axis];
  }
  return true;
}

static bool rule(const Backward &at, SliceOp slice) {
  MapBuilder map(at.builder(), at.x().type());
  Shape starts = slice.getStarts();
  if (llvm::count(slice.getSteps(), 1) == at.y.rank()) {
    LinearMap read = LinearMap::identity(at.y.rank());
    for (auto [index, start] : llvm::zip_equal(read.axes, starts))
      index.offset = -start;
    at.give(0, at.tensor(map.yield(map.read(at.dy, read))));
    return true;
  }
  SmallVector<Scalar> indices;
  for (auto [axis, step] : llvm::enumerate(slice.getSteps())) {
    Scalar distance = map.index(axis) - map.extent(starts[axis]);
    indices.push_back(select(distance % step == 0, distance / step, -1));
  }
  at.give(0, at.tensor(map.yield(map.lookUp(at.dy, indices))));
  return true;
}

static bool rule(const Backward &at, PadOp pad) {
  auto negated = [](Extents amounts) {
    return Shape(llvm::map_range(amounts, std::negate<>()));
  };
  TensorBuilder &builder = at.builder();
  at.give(0,
          builder.infer<PadOp>(Value(at.dy), Value(), negated(pad.getBefore()),
                               negated(pad.getAfter())));
  if (at.needs(1)) {
    Tensor inside =
        builder.infer<PadOp>(splat(builder, at.x().type(), 1), Value(),
                             pad.getBefore(), pad.getAfter());
    at.giveBroadcast(1, where(equal(inside, 0), at.dy, 0));
  }
  return true;
}

/// For each position on the first `leading` axes of the gather's result, the
/// row of the input that it came from, or -1.
static Tensor sourceRows(const Backward &at, GatherOp gather, int64_t leading) {
  Shape table = at.x().shape().take_front(leading);
  Tensor indices = at.x(1).reshape(at.x(1).shape().take_front(leading));
  MapBuilder map(at.builder(),
                 withShape(indices.type(), at.y.shape().take_front(leading)));
  Scalar picked = map.read(indices), row = picked.like(0);
  for (auto [axis, extent] : llvm::enumerate(table)) {
    if (axis == gather.getAxis())
      row = row * map.extent(extent) + picked;
    else if (extent != 1)
      row = row * map.extent(extent) + map.index(axis);
  }
  Scalar isInside = picked.unsignedBits() < map.extent(table[gather.getAxis()]);
  return at.tensor(map.yield(select(isInside, row, -1)));
}

static bool rule(const Backward &at, GatherOp gather) {
  std::optional<BatchAxis> batch = at.sharedOver(gather.getInput());
  int64_t axis = gather.getAxisAttr().getInt();
  Shape table = at.x().shape(), onePick = table;
  onePick[axis] = 1;
  // As when a loss picks its class. This form fuses with its readers.
  if (!batch && at.y.shape() == onePick) {
    at.give(0, where(equal(at.x().positions(axis), at.x(1)), at.dy, 0));
    return true;
  }
  // The axes after these are picked whole, as rows.
  int64_t leading = axis + 1;
  for (int64_t later = leading; later < at.y.rank(); ++later)
    if (at.x(1).dim(later) != 1 || (batch && batch->axis == later))
      leading = later + 1;
  Extent rows = product(table.take_front(leading));
  Extent width = product(table.drop_front(leading));
  Tensor targets = sourceRows(at, gather, leading);
  Extent picks = targets.size();
  Tensor terms = at.dy.reshape({picks, width});

  TensorBuilder &builder = at.builder();
  if (!batch) {
    at.give(0, builder
                   .infer<ScatterRowsOp>(
                       terms.scalar(0).broadcast({1, rows, width}),
                       targets.reshape({1, picks}), terms.unsqueeze(0),
                       CombinerAttr::get(builder.getContext(), Combiner::Add))
                   .reshape(table));
    return true;
  }
  if (rows.lowest() >= int64_t{1} << 31)
    return false;
  Tensor samples = builder.iota(batch->samples, 1)
                       .broadcast({batch->outer, batch->samples, batch->inner})
                       .along(batch->axis, leading)
                       .broadcast(targets.shape());
  at.give(0, sumIntoRows(terms, targets.reshape(picks), samples.reshape(picks),
                         rows, batch->samples, at.options.sampleGroup)
                 .reshape(table));
  return true;
}

static bool rule(const Backward &at, ScatterRowsOp scatter) {
  if (scatter.readsOwnRows())
    return false;
  TensorBuilder &builder = at.builder();
  Tensor rows = at.x(1);
  auto pick = [&](Tensor from) { return from.takeAlong(1, rows.unsqueeze(2)); };
  if (scatter.getCombiner() == Combiner::Add) {
    at.give(0, at.dy);
    at.give(2, pick(at.dy));
    return true;
  }
  if (scatter.getCombiner())
    return false;
  // Only the last update of a row reaches the result.
  Tensor number = at.tensor(IotaOp::create(
      builder, withShape(rows.type(), {rows.dim(0), rows.dim(1), 1}), 1));
  Value none =
      splat(builder, withShape(rows.type(), {rows.dim(0), at.y.dim(1), 1}), -1);
  Tensor last = at.tensor(
      ScatterRowsOp::create(builder, none, rows, number, CombinerAttr()));
  at.give(0, where(last < 0, at.dy, 0));
  at.give(2, where(equal(pick(last), number), pick(at.dy), 0));
  return true;
}

bool dlc::differentiateMovement(const Backward &at) {
  return llvm::TypeSwitch<Operation *, bool>(at.op)
      .Case<ReshapeOp, TransposeOp, ConcatOp, SliceOp, PadOp, GatherOp,
            ScatterRowsOp>([&](auto typed) { return rule(at, typed); })
      .Default(false);
}
