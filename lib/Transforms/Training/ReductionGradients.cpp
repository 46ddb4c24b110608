// The gradients of reductions, softmax and pooling.
#include "Autodiff.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

using enum Comparison;

/// The product of the other elements, without dividing by a zero.
static Tensor productOfOthers(Tensor x, ArrayRef<int64_t> axes) {
  Tensor isZero = x.is(Eq, 0), nonzero = x.with(1).where(isZero, x);
  Tensor zeros = isZero.cast(x.type().getElementType());
  return (nonzero.reduce(Reduction::Prod, axes) / nonzero)
      .where(zeros.sum(axes).is(Eq, zeros), 0);
}

static Tensor rule(const Backward &at, ReduceOp reduce) {
  Tensor x = at.x();
  ArrayRef<int64_t> axes = reduce.getAxes();
  SmallVector<int64_t> kept(x.shape());
  int64_t count = 1;
  for (int64_t axis : axes)
    count *= std::exchange(kept[axis], 1);
  Tensor dy = at.dy.reshaped(kept);
  if (reduce.getKind() == Reduction::Sum)
    return dy.broadcast(x.shape());
  if (reduce.getKind() == Reduction::Mean)
    return (dy / static_cast<double>(count)).broadcast(x.shape());
  if (reduce.getKind() == Reduction::Prod)
    return dy * productOfOthers(x, axes);
  // Equal extremes share the gradient.
  Tensor wins = x.is(Eq, at.y.reshaped(kept)).cast(x.type().getElementType());
  return wins * (dy / wins.sum(axes));
}

static Tensor rule(const Backward &at, SoftmaxOp softmax) {
  return at.y * (at.dy - (at.dy * at.y).sum(softmax.getAxisAttr().getInt()));
}

static Tensor rule(const Backward &at, LogSoftmaxOp softmax) {
  return at.dy -
         at.y.apply<ExpOp>() * at.dy.sum(softmax.getAxisAttr().getInt());
}

static Tensor rule(const Backward &at, AveragePoolOp average) {
  Emitter &builder = at.builder();
  Tensor x = at.x(), shares = at.dy / averagePoolDivisors(builder, average);
  SmallVector<WindowAxis> window = average.getWindow();
  auto tiles = [](const WindowAxis &axis) {
    return axis.size == axis.stride && axis.dilation == 1 &&
           axis.padBefore == 0;
  };
  if (!llvm::all_of(window, tiles)) {
    SmallVector<int64_t> filter{x.shape()[1], 1};
    llvm::append_range(filter, average.getKernel());
    return spreadOverWindows(shares, splat(builder, x.type().clone(filter), 1),
                             window, x.shape()[1], x.shape());
  }
  // Each element lies in at most one window: loops (n, c, y..., taps...).
  SmallVector<int64_t> loops(x.shape());
  for (auto [i, axis] : llvm::enumerate(window)) {
    loops[2 + i] = llvm::divideCeilSigned(loops[2 + i], axis.size);
    loops.push_back(axis.size);
  }
  MapBuilder map(builder, x.type(), loops, {}, windowMap(window, 2));
  LinearMap read = LinearMap::identity(loops.size());
  read.axes.truncate(x.rank());
  return x.with(map.yield(map.read(shares.value, read)));
}

/// For each tap of a window in row-major order, the distance along each axis
/// from `y * stride` to the element that it meets.
static SmallVector<SmallVector<int64_t>>
tapOffsets(ArrayRef<WindowAxis> window) {
  SmallVector<SmallVector<int64_t>> taps(1);
  for (const WindowAxis &axis : window)
    for (const SmallVector<int64_t> &outer : std::exchange(taps, {}))
      for (int64_t tap = 0; tap < axis.size; ++tap)
        taps.emplace_back(outer).push_back(tap * axis.dilation -
                                           axis.padBefore);
  return taps;
}

/// The number of the first tap that holds each window's maximum.
static Value findWinners(const Backward &at, ArrayRef<WindowAxis> window) {
  Type i32 = at.builder().getI32Type();
  MapBuilder map(at.builder(), at.y.type().clone(i32));
  Scalar peak = map.read(at.y.value), winner = map.constant(i32, -1);
  SmallVector<SmallVector<int64_t>> taps = tapOffsets(window);
  for (size_t tap = taps.size(); tap-- > 0;) {
    LinearMap read = LinearMap::identity(at.y.rank());
    for (auto [i, axis] : llvm::enumerate(window)) {
      read.axes[2 + i].steps[2 + i] = axis.stride;
      read.axes[2 + i].offset = taps[tap][i];
    }
    Scalar element = map.read(at.x().value, read);
    Scalar wins = (element == peak) | (element != element);
    // Padding reads as zero, which may equal the maximum.
    for (auto [axis, index] : llvm::enumerate(read.axes)) {
      int64_t extent = at.x().shape()[axis];
      if (!index.staysBelow(extent, at.y.shape()))
        wins = wins & ((map.index(axis) * index.steps[axis] + index.offset)
                           .unsignedBits() < extent);
    }
    winner = select(wins, tap, winner);
  }
  return map.yield(winner);
}

/// Each element gathers from the windows that it won, so nothing is scattered.
/// A point of the loops yields one element for each phase of the strides.
static Tensor rule(const Backward &at, MaxPoolOp max) {
  SmallVector<WindowAxis> window = max.getWindow();
  Value winners = findWinners(at, window);
  SmallVector<int64_t> loops(at.x().shape()), strides;
  for (auto [i, axis] : llvm::enumerate(window)) {
    loops[2 + i] = llvm::divideCeilSigned(loops[2 + i], axis.stride);
    strides.push_back(axis.stride);
  }
  MapBuilder map = MapBuilder::interleaving(at.builder(), at.x().type(), loops,
                                            strides, strides);
  SmallVector<std::optional<Scalar>> sums(ShapedType::getNumElements(strides));
  for (auto [tap, offsets] : llvm::enumerate(tapOffsets(window))) {
    LinearMap read = LinearMap::identity(loops.size());
    int64_t phase = 0;
    for (auto [i, stride] : llvm::enumerate(strides)) {
      read.axes[2 + i].offset = -llvm::divideFloorSigned(offsets[i], stride);
      phase = phase * stride + llvm::mod(offsets[i], stride);
    }
    Scalar won = map.read(winners, read) == tap;
    Scalar share = select(won, map.read(at.dy.value, read), 0);
    std::optional<Scalar> &sum = sums[phase];
    sum = sum ? *sum + share : share;
  }
  Scalar zero = map.constant(at.y.type().getElementType(), 0);
  return at.y.with(map.yield(llvm::map_to_vector(
      sums, [&](std::optional<Scalar> sum) { return sum.value_or(zero); })));
}

/// The gradient of max-pooling is unrolled over the taps and the phases.
constexpr int64_t kMaxUnrolled = 1024;

bool dlc::differentiateReduction(const Backward &at) {
  if (auto max = dyn_cast<MaxPoolOp>(at.op);
      max && !(isWithinLimits(max.getStrides()) &&
               ShapedType::getNumElements(max.getStrides()) <= kMaxUnrolled &&
               ShapedType::getNumElements(max.getKernel()) <= kMaxUnrolled))
    return false;
  return llvm::TypeSwitch<Operation *, bool>(at.op)
      .Case<ReduceOp, SoftmaxOp, LogSoftmaxOp, AveragePoolOp, MaxPoolOp>(
          [&](auto typed) {
            at.give(0, rule(at, typed));
            return true;
          })
      .Default(false);
}
