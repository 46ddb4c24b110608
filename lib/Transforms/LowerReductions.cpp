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
      : endsOnLastAxis(axes.back() == input.getRank() - 1) {
    size_t rank = input.getRank();
    size_t resultRank = keepDims ? rank : rank - axes.size();
    SmallVector<int64_t> shape, loops;
    spread.loopCount = rank;
    for (auto [axis, extent] : llvm::enumerate(input.getShape())) {
      bool reduced = llvm::is_contained(axes, static_cast<int64_t>(axis));
      loops.push_back(reduced
                          ? static_cast<int64_t>(resultRank) + std::ssize(over)
                          : std::ssize(shape));
      if (reduced)
        over.push_back(extent);
      if (reduced && !keepDims)
        continue;
      shape.push_back(reduced ? 1 : extent);
      spread.axes.push_back(reduced ? LinearIndex::constant(rank, 0)
                                    : LinearIndex::loop(rank, axis));
    }
    result = input.clone(shape);
    read = pickLoops(resultRank + axes.size(), loops);
  }

  int64_t termCount() const { return ShapedType::getNumElements(over); }

  Value join(Emitter &builder, Combiner combiner, Value input) const {
    MLIRContext *context = builder.getContext();
    return AccumulateOp::create(builder, result, combiner, input, over,
                                read.toAffine(context),
                                reductionOrder(context, over, endsOnLastAxis));
  }

  /// `function` of each element of `input` and the one of `joined` it went to.
  Value combine(Emitter &builder, Value input, Value joined,
                function_ref<Scalar(Scalar, Scalar)> function) const {
    MapBuilder map(builder, tensorType(input));
    Scalar element = map.read(input);
    return map.yield(function(element, map.read(joined, spread)));
  }

private:
  RankedTensorType result;
  SmallVector<int64_t> over;
  LinearMap read, spread;
  bool endsOnLastAxis;
};

} // namespace

static Value mapEach(Emitter &builder, Value input,
                     function_ref<Scalar(Scalar)> function) {
  MapBuilder map(builder, tensorType(input));
  return map.yield(function(map.read(input)));
}

static Scalar subtract(Scalar a, Scalar b) { return a - b; }

/// An estimate, corrected by the mean distance from it. The distances of equal
/// values are exact, so their mean is that value.
static Value mean(Emitter &builder, Value input, const Axes &axes) {
  auto count = static_cast<double>(axes.termCount());
  // Scaling by a power of two is exact and keeps the sum from overflowing.
  double scale =
      1 / static_cast<double>(std::bit_ceil<uint64_t>(axes.termCount()));
  Value scaled = mapEach(builder, input, [&](Scalar x) { return x * scale; });
  Value estimate = mapEach(builder, axes.join(builder, Combiner::Add, scaled),
                           [&](Scalar sum) { return sum / (count * scale); });
  Value excess = axes.join(builder, Combiner::Add,
                           axes.combine(builder, input, estimate, subtract));
  MapBuilder map(builder, tensorType(estimate));
  Scalar first = map.read(estimate), correction = map.read(excess) / count;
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
  auto over =
      llvm::map_to_vector(window, [](WindowAxis axis) { return axis.size; });
  LinearMap read = windowMap(window, type.getRank() - window.size());
  return AccumulateOp::create(
      builder, type, combiner, input, over, read.toAffine(context),
      reductionOrder(context, over, /*endsOnLastAxis=*/false));
}

Value dlc::averagePoolDivisors(Emitter &builder, AveragePoolOp average) {
  SmallVector<WindowAxis> window = average.getWindow();
  SmallVector<int64_t> counted(shapeOf(average.getInput()).drop_front(2));
  if (average.getCountIncludePad())
    for (auto [extent, axis] : llvm::zip_equal(counted, window))
      extent += std::exchange(axis.padBefore, 0) + axis.padAfter;
  RankedTensorType type = average.getType();
  type = type.clone(type.getShape().drop_front(2));
  SmallVector<int64_t> nest(type.getShape());
  llvm::append_range(nest, average.getKernel());
  if (windowMap(window, 0).staysInside(counted, nest))
    return splat(
        builder, type,
        static_cast<double>(ShapedType::getNumElements(average.getKernel())));
  return pool(builder, Combiner::Add, splat(builder, type.clone(counted), 1),
              window, type);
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
