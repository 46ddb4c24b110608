// The gradients of reductions, prefixes, softmax and pooling.
#include "Autodiff.h"

#include "dlc/Dialect/SortOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

/// The product of the other elements, without dividing by a zero.
static Tensor productOfOthers(Tensor x, Ints axes) {
  Tensor isZero = equal(x, 0), nonzero = where(isZero, 1, x);
  Tensor zeros = isZero.to(x.element());
  return where(equal(zeros.sum(axes), zeros),
               nonzero.reduce(Reduction::Prod, axes) / nonzero, 0);
}

static Tensor rule(const Backward &at, ReduceOp reduce) {
  Tensor x = at.x();
  Ints axes = reduce.getAxes();
  Shape kept = x.shape();
  Extent count = 1;
  for (int64_t axis : axes)
    count *= std::exchange(kept[axis], 1);
  Tensor dy = at.dy.reshape(kept);
  if (reduce.getKind() == Reduction::Sum)
    return dy.broadcast(x.shape());
  if (reduce.getKind() == Reduction::Mean)
    return (dy / count).broadcast(x.shape());
  if (reduce.getKind() == Reduction::Prod)
    return dy * productOfOthers(x, axes);
  // Equal extremes share the gradient.
  Tensor wins = equal(x, at.y.reshape(kept)).to(x.element());
  return wins * (dy / wins.sum(axes));
}

static Tensor rule(const Backward &at, PrefixOp prefix) {
  auto running = [&](Combiner combiner, Tensor terms, bool goesBack) {
    return at.builder().make<PrefixOp>(terms.type(), combiner, terms,
                                       prefix.getAxis(),
                                       prefix.getReverse() != goesBack);
  };
  if (prefix.getCombiner() == Combiner::Add)
    return running(Combiner::Add, at.dy, true);
  // No zero is divided by. The first is left out of the products instead, and
  // what follows it changes none.
  Tensor x = at.x(), isZero = equal(x, 0);
  Tensor zeros =
      running(Combiner::Add, isZero.to(at.builder().getI64Type()), false);
  Tensor isFirstZero = isZero & equal(zeros, 1);
  Tensor others = running(Combiner::Mul, where(isFirstZero, 1, x), false);
  return where(
      equal(zeros, 0), running(Combiner::Add, at.dy * at.y, true) / x,
      where(isFirstZero, running(Combiner::Add, at.dy * others, true), 0));
}

static Tensor rule(const Backward &at, SoftmaxOp softmax) {
  return at.y * (at.dy - (at.dy * at.y).sum(softmax.getAxisAttr().getInt()));
}

static Tensor rule(const Backward &at, LogSoftmaxOp softmax) {
  return at.dy - exp(at.y) * at.dy.sum(softmax.getAxisAttr().getInt());
}

static Tensor rule(const Backward &at, AveragePoolOp average) {
  Emitter &builder = at.builder();
  Tensor x = at.x(),
         shares = at.dy / at.tensor(averagePoolDivisors(builder, average));
  SmallVector<WindowAxis> window = average.getWindow();
  auto tiles = [](const WindowAxis &axis) {
    return axis.size == axis.stride && axis.dilation == 1 &&
           axis.padBefore == 0;
  };
  if (!llvm::all_of(window, tiles)) {
    // A filter has a fixed shape, so channels that vary count as samples.
    Shape planes = x.shape().take_front(2);
    if (!planes[1].isFixed())
      planes = {product(planes), 1};
    Shape filter = joined({planes[1], 1}, Shape(average.getKernel()));
    return spreadOverWindows(shares.regroup(0, 2, planes),
                             splat(builder, withShape(x.type(), filter), 1),
                             window, planes[1].fixed(),
                             joined(planes, x.shape().drop_front(2)))
        .reshape(x.shape());
  }
  // Each element lies in at most one window: loops (n, c, y..., taps...).
  Shape loops = x.shape();
  for (auto [i, axis] : llvm::enumerate(window)) {
    loops[2 + i] = ceilDiv(loops[2 + i], axis.size);
    loops.push_back(axis.size);
  }
  MapBuilder map(builder, x.type(), loops, {}, windowMap(window, 2));
  LinearMap read = LinearMap::identity(loops.size());
  read.axes.truncate(x.rank());
  return at.tensor(map.yield(map.read(shares, read)));
}

/// For each tap of a window in row-major order, the distance along each axis
/// from `y * stride` to the element that it meets.
static SmallVector<Shape> tapOffsets(ArrayRef<WindowAxis> window) {
  SmallVector<Shape> taps(1);
  for (const WindowAxis &axis : window)
    for (const Shape &outer : std::exchange(taps, {}))
      for (int64_t tap = 0; tap < axis.size; ++tap)
        taps.emplace_back(outer).push_back(tap * axis.dilation -
                                           axis.padBefore);
  return taps;
}

/// The number of the first tap that holds each window's maximum.
static Value findWinners(const Backward &at, ArrayRef<WindowAxis> window) {
  Type i32 = at.builder().getI32Type();
  MapBuilder map(at.builder(), withElement(at.y.type(), i32));
  Scalar peak = map.read(at.y), winner = map.constant(i32, -1);
  SmallVector<Shape> taps = tapOffsets(window);
  for (size_t tap = taps.size(); tap-- > 0;) {
    LinearMap read = LinearMap::identity(at.y.rank());
    for (auto [i, axis] : llvm::enumerate(window)) {
      read.axes[2 + i].steps[2 + i] = axis.stride;
      read.axes[2 + i].offset = taps[tap][i];
    }
    Scalar element = map.read(at.x(), read);
    Scalar wins = (element == peak) | (element != element);
    // Padding reads as zero, which may equal the maximum.
    for (auto [axis, index] : llvm::enumerate(read.axes)) {
      Extent extent = at.x().shape()[axis];
      if (index.staysBelow(extent, at.y.shape()))
        continue;
      Scalar position = map.index(axis) * index.steps[axis].fixed() +
                        map.extent(index.offset);
      wins = wins & (position.unsignedBits() < map.extent(extent));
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
  Shape padded = absorbVaryingPadding(window, at.x().shape()), loops = padded;
  IntList strides;
  for (auto [i, axis] : llvm::enumerate(window)) {
    loops[2 + i] = ceilDiv(loops[2 + i], axis.stride);
    strides.push_back(axis.stride);
  }
  MapBuilder map = MapBuilder::interleaving(
      at.builder(), withShape(at.x().type(), padded), loops, strides, strides);
  SmallVector<std::optional<Scalar>> sums(ShapedType::getNumElements(strides));
  for (auto [tap, offsets] : llvm::enumerate(tapOffsets(window))) {
    LinearMap read = LinearMap::identity(loops.size());
    int64_t phase = 0;
    for (auto [i, stride] : llvm::enumerate(strides)) {
      read.axes[2 + i].offset = -floorDiv(offsets[i], stride);
      phase = phase * stride + floorMod(offsets[i], stride).fixed();
    }
    Scalar won = map.read(winners, read) == tap;
    Scalar share = select(won, map.read(at.dy, read), 0);
    std::optional<Scalar> &sum = sums[phase];
    sum = sum ? *sum + share : share;
  }
  Scalar zero = map.constant(at.y.element(), 0);
  Value spread = map.yield(llvm::map_to_vector(
      sums, [&](std::optional<Scalar> sum) { return sum.value_or(zero); }));
  return withoutPadding(at.tensor(spread), at.x().shape());
}

/// The gradient of max-pooling is unrolled over the taps and the phases.
constexpr int64_t kMaxUnrolled = 1024;

bool dlc::differentiateReduction(const Backward &at) {
  if (auto max = dyn_cast<MaxPoolOp>(at.op);
      max && !(isWithinLimits(Shape(max.getStrides())) &&
               ShapedType::getNumElements(max.getStrides()) <= kMaxUnrolled &&
               ShapedType::getNumElements(max.getKernel()) <= kMaxUnrolled))
    return false;
  if (auto prefix = dyn_cast<PrefixOp>(at.op);
      prefix && prefix.getCombiner() != Combiner::Add &&
      prefix.getCombiner() != Combiner::Mul)
    return false;
  return llvm::TypeSwitch<Operation *, bool>(at.op)
      .Case<ReduceOp, PrefixOp, SoftmaxOp, LogSoftmaxOp, AveragePoolOp,
            MaxPoolOp>([&](auto typed) {
        at.give(0, rule(at, typed));
        return true;
      })
      .Default(false);
}
