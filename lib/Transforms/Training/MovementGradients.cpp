// The gradients of ops that move elements: each moves them back.
#include "Autodiff.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

static bool rule(const Backward &at, ReshapeOp) {
  at.give(0, at.dy.reshaped(at.x().shape()));
  return true;
}

static bool rule(const Backward &at, TransposeOp transpose) {
  SmallVector<int64_t> inverse(at.y.rank());
  for (auto [axis, source] : llvm::enumerate(transpose.getPermutation()))
    inverse[source] = static_cast<int64_t>(axis);
  at.give(0,
          at.y.with(TransposeOp::create(at.builder(), at.dy.value, inverse)));
  return true;
}

static bool rule(const Backward &at, ConcatOp concat) {
  SmallVector<int64_t> starts(at.y.rank(), 0), steps(at.y.rank(), 1);
  for (auto [operand, input] : llvm::enumerate(concat.getInputs())) {
    at.give(operand, at.y.with(SliceOp::create(at.builder(), at.dy.value,
                                               starts, shapeOf(input), steps)));
    starts[concat.getAxis()] += shapeOf(input)[concat.getAxis()];
  }
  return true;
}

static bool rule(const Backward &at, SliceOp slice) {
  MapBuilder map(at.builder(), at.x().type());
  if (llvm::count(slice.getSteps(), 1) == at.y.rank()) {
    LinearMap read = LinearMap::identity(at.y.rank());
    for (auto [index, start] : llvm::zip_equal(read.axes, slice.getStarts()))
      index.offset = -start;
    at.give(0, at.y.with(map.yield(map.read(at.dy.value, read))));
    return true;
  }
  SmallVector<Scalar> indices;
  for (auto [axis, step] : llvm::enumerate(slice.getSteps())) {
    Scalar distance = map.index(axis) - slice.getStarts()[axis];
    indices.push_back(select(distance % step == 0, distance / step, -1));
  }
  at.give(0, at.y.with(map.yield(map.lookUp(at.dy.value, indices))));
  return true;
}

static bool rule(const Backward &at, PadOp pad) {
  auto negated = [](ArrayRef<int64_t> amounts) {
    return llvm::map_to_vector(amounts, std::negate<>());
  };
  Emitter &builder = at.builder();
  at.give(0, at.y.with(PadOp::create(builder, at.dy.value, Value(),
                                     negated(pad.getBefore()),
                                     negated(pad.getAfter()))));
  if (at.needs(1)) {
    Value inside = PadOp::create(builder, splat(builder, at.x().type(), 1),
                                 Value(), pad.getBefore(), pad.getAfter());
    at.giveBroadcast(1,
                     at.dy.where(at.y.with(inside).is(Comparison::Eq, 0), 0));
  }
  return true;
}

/// For each position on the first `leading` axes of the gather's result, the
/// row of the input that it came from, or -1. Each sample of a `batch` has rows
/// of its own, after those of the sample before.
static Value sourceRows(const Backward &at, GatherOp gather, int64_t leading,
                        std::optional<BatchAxis> batch) {
  Emitter &builder = at.builder();
  ArrayRef<int64_t> table = at.x().shape().take_front(leading);
  Tensor indices = at.x(1).reshaped(at.x(1).shape().take_front(leading));
  MapBuilder map(builder,
                 indices.type().clone(at.y.shape().take_front(leading)));
  Scalar picked = map.read(indices.value), row = picked.like(0);
  if (batch)
    row = map.index(batch->axis) / batch->inner % batch->samples;
  for (auto [axis, extent] : llvm::enumerate(table)) {
    if (axis == gather.getAxis())
      row = row * extent + picked;
    else if (extent != 1)
      row = row * extent + map.index(axis);
  }
  return map.yield(
      select(picked.unsignedBits() < table[gather.getAxis()], row, -1));
}

static bool rule(const Backward &at, GatherOp gather) {
  std::optional<BatchAxis> batch = at.sharedOver(gather.getInput());
  // The axes after these are picked whole, as rows.
  int64_t leading = gather.getAxisAttr().getInt() + 1;
  for (int64_t axis = leading; axis < at.y.rank(); ++axis)
    if (at.x(1).shape()[axis] != 1 || (batch && batch->axis == axis))
      leading = axis + 1;
  ArrayRef<int64_t> table = at.x().shape();
  int64_t rows = ShapedType::getNumElements(table.take_front(leading));
  int64_t width = ShapedType::getNumElements(table.drop_front(leading));
  int64_t picks = ShapedType::getNumElements(at.y.shape().take_front(leading));
  int64_t copies = batch ? batch->samples : 1;

  Emitter &builder = at.builder();
  Value zeros = splat(builder, at.y.type().clone({1, copies * rows, width}), 0);
  Value targets = sourceRows(at, gather, leading, batch);
  Tensor sums = at.y.with(ScatterRowsOp::create(
      builder, zeros, reshape(builder, targets, {1, picks}),
      at.dy.reshaped({1, picks, width}).value,
      CombinerAttr::get(builder.getContext(), Combiner::Add)));
  if (batch)
    sums.value =
        sumOverBatch(builder, sums.reshaped({copies, rows * width}).value,
                     {0, 1, copies, 1}, at.options.sampleGroup);
  at.give(0, sums.reshaped(table));
  return true;
}

static bool rule(const Backward &at, ScatterRowsOp scatter) {
  Emitter &builder = at.builder();
  Tensor rows = at.x(1);
  int64_t count = rows.shape()[0], updates = rows.shape()[1];
  auto pick = [&](Tensor from) {
    return from.with(GatherOp::create(
        builder, from.value, rows.reshaped({count, updates, 1}).value, 1));
  };
  if (scatter.getCombiner() == Combiner::Add) {
    at.give(0, at.dy);
    at.give(2, pick(at.dy));
    return true;
  }
  if (scatter.getCombiner())
    return false;
  // Only the last update of a row reaches the result.
  RankedTensorType numbers = rows.type().clone({count, updates, 1});
  Tensor number = rows.with(IotaOp::create(builder, numbers, 1));
  Value none = splat(builder, numbers.clone({count, at.y.shape()[1], 1}), -1);
  Tensor last = rows.with(ScatterRowsOp::create(builder, none, rows.value,
                                                number.value, CombinerAttr()));
  at.give(0, at.dy.where(last.is(Comparison::Lt, 0), 0));
  at.give(2, pick(at.dy).where(pick(last).is(Comparison::Eq, number), 0));
  return true;
}

bool dlc::differentiateMovement(const Backward &at) {
  return llvm::TypeSwitch<Operation *, bool>(at.op)
      .Case<ReshapeOp, TransposeOp, ConcatOp, SliceOp, PadOp, GatherOp,
            ScatterRowsOp>([&](auto typed) { return rule(at, typed); })
      .Default(false);
}
