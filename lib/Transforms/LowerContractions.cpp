// Gemm and the convolutions as `dlc.contract`.
#include "Lowering.h"
#include "Order.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace dlc;

Value Contraction::build(Emitter &builder, RankedTensorType type,
                         Value lhsValue, Value rhsValue,
                         OrderAttr order) const {
  auto affine = [&](LinearMap map, size_t loopCount) {
    map.loopCount = loopCount;
    for (LinearIndex &axis : map.axes)
      axis.steps.resize(loopCount);
    return map.toAttr(builder.getContext());
  };
  size_t all = loops.size() + over.size();
  return ContractOp::create(
      builder, type, lhsValue, rhsValue, loops, over,
      builder.getArrayAttr({affine(lhs, all), affine(rhs, all)}),
      affine(result, loops.size()), order);
}

static Value lower(Emitter &builder, GemmOp gemm) {
  Shape shape = shapeOf(gemm.getType());
  size_t rank = shape.size();
  Contraction sum;
  sum.loops = shape;
  sum.over = {shapeOf(gemm.getLhs()).take_back(2)[!gemm.getTransposeLhs()]};
  auto matrix = [&](Value operand, LinearIndex row, LinearIndex column,
                    bool transposed) {
    LinearMap map =
        broadcastMap(shapeOf(operand).drop_back(2), shape.drop_back(2));
    map.axes.push_back(transposed ? column : row);
    map.axes.push_back(transposed ? row : column);
    return map;
  };
  sum.lhs = matrix(gemm.getLhs(), sum.loop(rank - 2), sum.summed(0),
                   gemm.getTransposeLhs());
  sum.rhs = matrix(gemm.getRhs(), sum.summed(0), sum.loop(rank - 1),
                   gemm.getTransposeRhs());
  sum.result = LinearMap::identity(rank);
  return sum.build(builder, gemm.getType(), gemm.getLhs(), gemm.getRhs(),
                   contractionOrder(builder.getContext(), sum.over));
}

namespace {

/// Output `y` takes `count` taps along one axis: tap `t` multiplies
/// `input[y * stride + t * inputStep + inputStart]` by
/// `weights[t * weightStep + weightStart]`.
struct Taps {
  int64_t count, stride, inputStep;
  Extent inputStart;
  int64_t weightStep = 1, weightStart = 0;
};

} // namespace

/// A filter with more taps is too large to transpose, so it is summed in the
/// order in which it lies in memory.
constexpr int64_t kMaxTransposedTaps = 1024;
/// So many terms leave few outputs, and vectors must run along the filter.
constexpr int64_t kHugeFilter = int64_t{1} << 20;
constexpr int64_t kHugeFilterLanes = 32;

/// Loops (n, group, k, y...) over (taps..., c), or (c, taps...).
template <typename Op>
static Value convolve(Emitter &builder, Op conv, RankedTensorType type,
                      ArrayRef<Taps> axes) {
  auto groups = static_cast<int64_t>(conv.getGroups());
  int64_t channels = shapeOf(conv.getInput())[1].fixed() / groups;
  Shape shape = shapeOf(type);
  int64_t filters = shape[1].fixed() / groups;
  Contraction sum;
  sum.loops = {shape[0], groups, filters};
  llvm::append_range(sum.loops, shape.drop_front(2));
  for (const Taps &axis : axes)
    sum.over.push_back(axis.count);
  int64_t taps = product(sum.over).fixed();
  bool rowMajor = taps > kMaxTransposedTaps;
  sum.over.insert(rowMajor ? sum.over.begin() : sum.over.end(), channels);

  LinearIndex n = sum.loop(0), group = sum.loop(1), k = sum.loop(2);
  LinearIndex c = sum.summed(rowMajor ? 0 : axes.size());
  LinearIndex channel = LinearIndex(c).add(group, channels);
  LinearIndex filter = LinearIndex(k).add(group, filters);
  sum.lhs.axes = {n, channel};
  sum.result.axes = {n, filter};
  if (std::is_same_v<Op, ConvOp>)
    sum.rhs.axes = {filter, c};
  else
    sum.rhs.axes = {channel, k};
  for (auto [i, axis] : llvm::enumerate(axes)) {
    LinearIndex y = sum.loop(3 + i), tap = sum.summed(rowMajor ? i + 1 : i);
    auto from = [&](Extent start) {
      return LinearIndex::constant(tap.steps.size(), start);
    };
    sum.lhs.axes.push_back(
        from(axis.inputStart).add(y, axis.stride).add(tap, axis.inputStep));
    sum.rhs.axes.push_back(from(axis.weightStart).add(tap, axis.weightStep));
    sum.result.axes.push_back(y);
  }
  int64_t lanes =
      rowMajor && taps * channels >= kHugeFilter ? kHugeFilterLanes : 1;
  return sum.build(builder, type, conv.getInput(), conv.getWeights(),
                   contractionOrder(builder.getContext(), sum.over, lanes));
}

static Value addBias(Emitter &builder, Value sums, Value bias) {
  if (!bias)
    return sums;
  MapBuilder map(builder, tensorType(sums));
  Scalar sum = map.read(sums);
  return map.yield(sum + map.readAlong(bias, 1));
}

static Value lower(Emitter &builder, ConvOp conv) {
  SmallVector<Taps> axes;
  for (const WindowAxis &axis : conv.getWindow())
    axes.push_back({axis.size, axis.stride, axis.dilation, -axis.padBefore});
  return addBias(builder, convolve(builder, conv, conv.getType(), axes),
                 conv.getBias());
}

/// The taps of a transposed convolution that reach the outputs `phase`,
/// `phase + stride`, and so on.
static Taps tapsOfPhase(const WindowAxis &axis, int64_t phase) {
  int64_t common = std::gcd(axis.stride, axis.dilation);
  int64_t period = axis.stride / common;
  for (int64_t first = 0; first < std::min(period, axis.size); ++first) {
    int64_t distance = phase + axis.padBefore.fixed() - first * axis.dilation;
    if (distance % axis.stride == 0)
      return {llvm::divideCeilSigned(axis.size - first, period),
              /*stride=*/1,
              -axis.dilation / common,
              distance / axis.stride,
              period,
              first};
  }
  return {};
}

/// Each phase is an op of its own.
constexpr int64_t kMaxPhases = 4096;
/// A kernel's code grows with its tile, so more phases become loops.
constexpr int64_t kMaxPhasesInTile = 16;

/// Element `y * stride + phase` of the result is element `y` of that phase's
/// part. `parts` are in row-major order of `phases`.
static Value interleave(Emitter &builder, RankedTensorType type,
                        ArrayRef<Value> parts, ArrayRef<int64_t> phases,
                        ArrayRef<int64_t> strides) {
  Shape loops = shapeOf(parts.front());
  if (std::ssize(parts) <= kMaxPhasesInTile) {
    MapBuilder map =
        MapBuilder::interleaving(builder, type, loops, phases, strides);
    return map.yield(
        llvm::map_to_vector(parts, [&](Value part) { return map.read(part); }));
  }

  size_t rank = loops.size();
  llvm::append_range(loops, phases);
  LinearMap read = LinearMap::identity(loops.size());
  read.axes.truncate(rank);
  for (auto [i, period] : llvm::enumerate(rowMajorStrides(Shape(phases))))
    read.axes.front().steps[rank + i] = period * loops.front();
  Value stacked = ConcatOp::create(builder, parts, /*axis=*/0);
  MapBuilder map(builder, type, loops, {}, interleavingMap(rank, strides));
  return map.yield(map.read(stacked, read));
}

/// One contraction for each phase of the stride, so that none multiplies the
/// zeros between the inputs. A map interleaves them.
static Lowered lower(Emitter &builder, ConvTransposeOp conv) {
  RankedTensorType type = conv.getType();
  if (elementCount(conv) == 0)
    return splat(builder, type, 0);
  SmallVector<WindowAxis> window = conv.getWindow();
  Shape loops = shapeOf(type);
  SmallVector<int64_t> phases, strides;
  for (auto [i, axis] : llvm::enumerate(window)) {
    Extent &extent = loops[2 + i];
    phases.push_back(extent.isFixed() ? std::min(axis.stride, extent.fixed())
                                      : axis.stride);
    extent = ceilDiv(extent, axis.stride);
    strides.push_back(axis.stride);
  }
  int64_t phaseCount = ShapedType::getNumElements(phases);
  if (phaseCount > kMaxPhases)
    return emitError(conv.getLoc(), "the strides of a transposed convolution "
                                    "multiply to ")
           << phaseCount << "; the limit is " << kMaxPhases;

  SmallVector<Value> parts;
  SmallVector<int64_t> periods = fixedValues(rowMajorStrides(Shape(phases)));
  for (int64_t phase = 0; phase < phaseCount; ++phase) {
    SmallVector<Taps> axes;
    for (auto [axis, count, period] : llvm::zip_equal(window, phases, periods))
      axes.push_back(tapsOfPhase(axis, phase / period % count));
    bool reached = llvm::all_of(axes, [](Taps axis) { return axis.count > 0; });
    parts.push_back(reached
                        ? convolve(builder, conv, withShape(type, loops), axes)
                        : splat(builder, withShape(type, loops), 0));
  }
  if (shapeOf(type) == loops && phaseCount == 1)
    return addBias(builder, parts.front(), conv.getBias());
  return addBias(builder, interleave(builder, type, parts, phases, strides),
                 conv.getBias());
}

Lowered dlc::lowerContraction(Emitter &builder, Operation *op) {
  return llvm::TypeSwitch<Operation *, Lowered>(op)
      .Case<GemmOp, ConvOp, ConvTransposeOp>(
          [&](auto typed) { return lower(builder, typed); })
      .Default(Lowered(Value()));
}
