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
/// `weights[t * weightStep + weightStart]`. Each of the further `phases` has
/// the same inputs, and the weights after those of the phase before it.
struct Taps {
  int64_t count, stride, inputStep;
  Extent inputStart;
  int64_t weightStep = 1, weightStart = 0, phases = 1;
};

} // namespace

/// A filter with more taps is too large to transpose, so it is summed in the
/// order in which it lies in memory.
constexpr int64_t kMaxTransposedTaps = 1024;
/// So many terms leave few outputs, and vectors must run along the filter.
constexpr int64_t kHugeFilter = int64_t{1} << 20;
constexpr int64_t kHugeFilterLanes = 32;

/// Loops (n, group, k, y...) over (taps..., c), or (c, taps...). If `type` has
/// axes for the phases after those of `y`, they are loops too.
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
  for (size_t i = 0; 2 + axes.size() + i < shape.size(); ++i) {
    LinearIndex phase = sum.loop(3 + axes.size() + i);
    sum.rhs.axes[2 + i].add(phase);
    sum.result.axes.push_back(phase);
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

/// With a dilation, each phase may be an op of its own.
constexpr int64_t kMaxPhases = 4096;
/// A kernel's code grows with its tile, so more phases become loops.
constexpr int64_t kMaxPhasesInTile = 16;

namespace {

/// A transposed convolution as sums for each phase of its strides, so that none
/// multiplies the zeros between the inputs. Element `y * stride + phase` of the
/// result is element `y` of that phase.
class Phases {
public:
  Phases(Emitter &builder, ConvTransposeOp conv)
      : builder(builder), conv(conv), window(conv.getWindow()),
        loops(shapeOf(conv.getType())) {
    for (auto [i, axis] : llvm::enumerate(window)) {
      Extent &extent = loops[2 + i];
      counts.push_back(extent.isFixed() ? std::min(axis.stride, extent.fixed())
                                        : axis.stride);
      extent = ceilDiv(extent, axis.stride);
      strides.push_back(axis.stride);
    }
  }

  int64_t count() const { return ShapedType::getNumElements(counts); }

  /// Both forms have the same bits.
  Value build() {
    int64_t runs = 1;
    for (size_t axis : llvm::seq(window.size()))
      runs *= std::ssize(runsAlong(axis));
    return runs == count() && runs <= kMaxPhasesInTile ? inTile() : inLoops();
  }

private:
  /// One contraction for each phase, and a map whose tile takes one of each.
  Value inTile() {
    SmallVector<Value> parts;
    SmallVector<int64_t> periods = fixedValues(rowMajorStrides(Shape(counts)));
    for (int64_t phase = 0; phase < count(); ++phase) {
      SmallVector<Taps> axes;
      for (auto [axis, size, period] : llvm::zip_equal(window, counts, periods))
        axes.push_back(tapsOfPhase(axis, phase / period % size));
      parts.push_back(sums(axes, loops));
    }
    if (shapeOf(conv.getType()) == loops && count() == 1)
      return parts.front();
    MapBuilder map = MapBuilder::interleaving(builder, conv.getType(), loops,
                                              counts, strides);
    return map.yield(
        llvm::map_to_vector(parts, [&](Value part) { return map.read(part); }));
  }

  /// One contraction for each run of phases, which are loops of it.
  Value inLoops() {
    SmallVector<Taps> runs;
    Value all = joinRuns(runs);
    MapBuilder map(builder, conv.getType(), shapeOf(all), {},
                   interleavingMap(loops.size(), strides));
    return map.yield(map.read(all));
  }

  Value sums(ArrayRef<Taps> axes, Extents shape) {
    RankedTensorType type = withShape(conv.getType(), shape);
    bool reached = llvm::all_of(axes, [](Taps axis) { return axis.count > 0; });
    return reached ? convolve(builder, conv, type, axes)
                   : splat(builder, type, 0);
  }

  /// Neighbouring phases that one contraction can take. Without a dilation
  /// there are at most three such runs: the first input changes once, and so
  /// does the number of taps.
  SmallVector<Taps> runsAlong(size_t axis) const {
    auto continues = [](const Taps &run, const Taps &next) {
      return next.count == run.count &&
             (run.count == 0 ||
              (next.inputStart == run.inputStart &&
               next.weightStart == run.weightStart + run.phases));
    };
    SmallVector<Taps> runs;
    for (int64_t phase = 0; phase < counts[axis]; ++phase) {
      Taps taps = tapsOfPhase(window[axis], phase);
      if (!runs.empty() && continues(runs.back(), taps))
        ++runs.back().phases;
      else
        runs.push_back(taps);
    }
    return runs;
  }

  /// `[N, M, y..., phase...]` for the `chosen` run on each of the first axes,
  /// and all the phases of the others.
  Value joinRuns(SmallVector<Taps> &chosen) {
    size_t axis = chosen.size();
    if (axis == window.size()) {
      Shape shape = loops;
      for (const Taps &run : chosen)
        shape.push_back(run.phases);
      return sums(chosen, shape);
    }
    SmallVector<Value> parts;
    for (const Taps &run : runsAlong(axis)) {
      chosen.push_back(run);
      parts.push_back(joinRuns(chosen));
      chosen.pop_back();
    }
    return builder.createOrFold<ConcatOp>(parts, loops.size() + axis);
  }

  Emitter &builder;
  ConvTransposeOp conv;
  SmallVector<WindowAxis> window;
  /// The shape of one phase.
  Shape loops;
  SmallVector<int64_t> counts, strides;
};

} // namespace

static Lowered lower(Emitter &builder, ConvTransposeOp conv) {
  if (elementCount(conv) == 0)
    return splat(builder, conv.getType(), 0);
  Phases phases(builder, conv);
  if (phases.count() > kMaxPhases)
    return emitError(conv.getLoc(), "the strides of a transposed convolution "
                                    "multiply to ")
           << phases.count() << "; the limit is " << kMaxPhases;
  return addBias(builder, phases.build(), conv.getBias());
}

Lowered dlc::lowerContraction(Emitter &builder, Operation *op) {
  return llvm::TypeSwitch<Operation *, Lowered>(op)
      .Case<GemmOp, ConvOp, ConvTransposeOp>(
          [&](auto typed) { return lower(builder, typed); })
      .Default(Lowered(Value()));
}
