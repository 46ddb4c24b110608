// Reductions, pooling and softmax as `dlc.accumulate` and maps.
#include "Exponentials.h"
#include "Lowering.h"
#include "Order.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>

using namespace mlir;
using namespace dlc;

namespace {

/// Some axes of a tensor, and the shape that is left without them.
class Axes {
public:
  Axes(RankedTensorType input, ArrayRef<int64_t> axes, bool keepDims)
      : input(input), axes(axes), keepDims(keepDims) {}

  Extent termCount() const { return product(extentsOf(axes)); }

  /// Where the order matters, the axes are joined one at a time, from the last
  /// on. No order then reads an extent, so trailing zeros change no bit.
  Value join(Emitter &builder, Combiner combiner, Value terms) const {
    if (!input.getElementType().isFloat() || combiner == Combiner::Max ||
        combiner == Combiner::Min)
      return joinAtOnce(builder, combiner, terms, axes);
    for (int64_t axis : llvm::reverse(axes))
      terms = shapeOf(input)[axis] == 1 && axis != axes.front()
                  ? reshape(builder, terms, without(terms, axis))
                  : joinAtOnce(builder, combiner, terms, axis);
    return terms;
  }

  /// `function` of each element of `terms` and the one of `joined` it went to.
  Value combine(Emitter &builder, Value terms, Value joined,
                function_ref<Scalar(Scalar, Scalar)> function) const {
    size_t rank = input.getRank();
    LinearMap spread{rank, {}};
    for (int64_t axis : llvm::seq(input.getRank())) {
      if (!llvm::is_contained(axes, axis))
        spread.axes.push_back(LinearIndex::loop(rank, axis));
      else if (keepDims)
        spread.axes.push_back(LinearIndex::constant(rank, 0));
    }
    MapBuilder map(builder, input);
    Scalar element = map.read(terms);
    return map.yield(function(element, map.read(joined, spread)));
  }

private:
  Shape extentsOf(ArrayRef<int64_t> some) const {
    return llvm::map_to_vector(
        some, [&](int64_t axis) { return shapeOf(input)[axis]; });
  }

  Shape without(Value terms, ArrayRef<int64_t> some) const {
    Shape shape = shapeOf(terms);
    for (int64_t axis : llvm::reverse(some)) {
      if (keepDims)
        shape[axis] = 1;
      else
        shape.erase(shape.begin() + axis);
    }
    return shape;
  }

  /// Vectors run along the last axis, but for the maps of an image: those lie
  /// with their channels innermost.
  bool hasLanes(int64_t axis) const {
    constexpr int64_t kImageRank = 4, kChannels = 1;
    return axis == input.getRank() - 1 &&
           (axes.size() == 1 || input.getRank() < kImageRank ||
            llvm::is_contained(axes, kChannels));
  }

  Value joinAtOnce(Emitter &builder, Combiner combiner, Value terms,
                   ArrayRef<int64_t> some) const {
    Shape shape = without(terms, some);
    SmallVector<int64_t> loops;
    int64_t kept = 0, summed = std::ssize(shape);
    for (int64_t axis : llvm::seq(tensorType(terms).getRank())) {
      bool isSummed = llvm::is_contained(some, axis);
      loops.push_back(isSummed ? summed++ : kept);
      kept += !isSummed || keepDims;
    }
    MLIRContext *context = builder.getContext();
    Shape over = extentsOf(some);
    return AccumulateOp::create(
        builder, withShape(input, shape), combiner, terms, over,
        pickLoops(summed, loops).toAttr(context),
        reductionOrder(context, over, hasLanes(some.back())));
  }

  RankedTensorType input;
  SmallVector<int64_t> axes;
  bool keepDims;
};

} // namespace

static Value mapEach(Emitter &builder, Value input,
                     function_ref<Scalar(Scalar)> function) {
  MapBuilder map(builder, tensorType(input));
  return map.yield(function(map.read(input)));
}

static Scalar subtract(Scalar a, Scalar b) { return a - b; }

/// One over the first power of two from `count` on. Scaling by it is exact, and
/// keeps a sum of `count` terms from overflowing.
static Scalar shrinkingFactor(Scalar count, Type element) {
  constexpr int64_t kFractionBits = 52, kBias = 1023;
  Type f64 = count.builder().getF64Type();
  Scalar bits = maximum(count, 1).convert(f64).signedBits();
  Scalar exponent =
      (bits + ((int64_t{1} << kFractionBits) - 1)) >> kFractionBits;
  return ((2 * kBias - exponent) << kFractionBits)
      .bitcast(f64)
      .convert(element);
}

/// An estimate, corrected by the mean distance from it. The distances of equal
/// values are exact, so their mean is that value.
static Value mean(Emitter &builder, Value input, const Axes &axes) {
  Type element = tensorType(input).getElementType();
  auto ofCount = [&](function_ref<Scalar(Scalar)> function) {
    MapBuilder map(builder, tensorOf({}, element));
    return map.yield(function(map.extent(axes.termCount())));
  };
  auto apply = [&](Value tensor, Value scalar,
                   function_ref<Scalar(Scalar, Scalar)> function) {
    MapBuilder map(builder, tensorType(tensor));
    Scalar x = map.read(tensor);
    return map.yield(function(x, map.read(scalar)));
  };
  Value count = ofCount([&](Scalar n) { return n.convert(element); });
  Value scale = ofCount([&](Scalar n) { return shrinkingFactor(n, element); });
  Value scaled = apply(input, scale, std::multiplies());
  Value estimate =
      apply(axes.join(builder, Combiner::Add, scaled),
            apply(count, scale, std::multiplies()), std::divides());
  Value excess = axes.join(builder, Combiner::Add,
                           axes.combine(builder, input, estimate, subtract));
  MapBuilder map(builder, tensorType(estimate));
  Scalar first = map.read(estimate), distance = map.read(excess);
  Scalar correction = distance / map.read(count);
  return map.yield(select(isFinite(correction), first + correction, first));
}

static Value lower(Emitter &builder, ReduceOp reduce) {
  Value input = reduce.getInput();
  if (reduce.getAxes().empty())
    return input;
  Axes axes(tensorType(input), reduce.getAxes(), reduce.getKeepDims());
  switch (reduce.getKind()) {
  case Reduction::Mean:
    return mean(builder, input, axes);
  case Reduction::Sum:
    return axes.join(builder, Combiner::Add, input);
  case Reduction::Prod:
    return axes.join(builder, Combiner::Mul, input);
  case Reduction::Max:
    return axes.join(builder, Combiner::Max, input);
  case Reduction::Min:
    return axes.join(builder, Combiner::Min, input);
  }
  llvm_unreachable("unknown reduction");
}

static Value softmax(Emitter &builder, Value input, int64_t axis,
                     bool logarithm) {
  Axes row(tensorType(input), axis, /*keepDims=*/false);
  Value peak = row.join(builder, Combiner::Max, input);
  Value shifted = row.combine(builder, input, peak, subtract);
  Value powers = mapEach(builder, shifted, expOfNonPositive);
  Value total = row.join(builder, Combiner::Add, powers);
  if (!logarithm)
    return row.combine(builder, powers, total,
                       [](Scalar power, Scalar sum) { return power / sum; });
  Value logTotal = mapEach(builder, total, [](Scalar sum) { return log(sum); });
  return row.combine(builder, shifted, logTotal, subtract);
}

LinearMap dlc::windowMap(ArrayRef<WindowAxis> window, size_t leading) {
  size_t rank = leading + window.size();
  LinearMap read = LinearMap::identity(rank + window.size());
  read.axes.truncate(rank);
  for (auto [i, axis] : llvm::enumerate(window)) {
    LinearIndex &index = read.axes[leading + i];
    index.steps[leading + i] = axis.stride;
    index.steps[rank + i] = axis.dilation;
    index.offset = -axis.padBefore;
  }
  return read;
}

static Value pool(Emitter &builder, Combiner combiner, Value input,
                  ArrayRef<WindowAxis> window, RankedTensorType type) {
  MLIRContext *context = builder.getContext();
  Shape over =
      llvm::map_to_vector(window, [](WindowAxis axis) { return axis.size; });
  LinearMap read = windowMap(window, type.getRank() - window.size());
  return AccumulateOp::create(
      builder, type, combiner, input, over, read.toAttr(context),
      reductionOrder(context, over, /*hasLanes=*/false));
}

Value dlc::averagePoolDivisors(Emitter &builder, AveragePoolOp average) {
  SmallVector<WindowAxis> window = average.getWindow();
  Shape counted = shapeOf(average.getInput()).drop_front(2);
  if (average.getCountIncludePad())
    for (auto [extent, axis] : llvm::zip_equal(counted, window))
      extent += std::exchange(axis.padBefore, 0) + axis.padAfter;
  RankedTensorType type = average.getType();
  type = withShape(type, shapeOf(type).drop_front(2));
  Shape nest = shapeOf(type);
  llvm::append_range(nest, average.getKernel());
  if (windowMap(window, 0).staysInside(counted, nest))
    return splat(
        builder, type,
        static_cast<double>(ShapedType::getNumElements(average.getKernel())));
  return pool(builder, Combiner::Add,
              splat(builder, withShape(type, counted), 1), window, type);
}

static Value lower(Emitter &builder, AveragePoolOp average) {
  Value sums = pool(builder, Combiner::Add, average.getInput(),
                    average.getWindow(), average.getType());
  Value divisors = averagePoolDivisors(builder, average);
  MapBuilder map(builder, average.getType());
  Scalar sum = map.read(sums);
  return map.yield(sum / map.read(divisors));
}

Lowered dlc::lowerReduction(Emitter &builder, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<ReduceOp, AveragePoolOp>(
          [&](auto typed) { return lower(builder, typed); })
      .Case([&](MaxPoolOp max) {
        return pool(builder, Combiner::Max, max.getInput(), max.getWindow(),
                    max.getType());
      })
      .Case<SoftmaxOp, LogSoftmaxOp>([&](auto typed) {
        return softmax(builder, typed.getInput(), typed.getAxisAttr().getInt(),
                       isa<LogSoftmaxOp>(op));
      })
      .Default(Value());
}
