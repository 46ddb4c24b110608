// The gradients of gemm and the convolutions, which are contractions again.
#include "Autodiff.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

/// The gradient of operand `side`. It sums over the result's axes that the
/// operand lacks: one axis of the matrix, and any that it was broadcast along.
static Tensor gemmGradient(const Backward &at, GemmOp gemm, unsigned side) {
  Tensor own = at.x(side), other = at.x(1 - side);
  Shape shape = at.y.shape();
  int64_t rank = at.y.rank(), missing = rank - own.rank();
  // The result's rows come from lhs, and its columns from rhs.
  int64_t ownAxis = rank - 2 + side, otherAxis = rank - 1 - side;
  std::array<bool, 2> kIsLast = {!gemm.getTransposeLhs(),
                                 gemm.getTransposeRhs()};
  std::optional<BatchAxis> batch = at.sharedOver(own);

  IntList summedAxes;
  Shape extents;
  for (int64_t axis = 0; axis < rank; ++axis) {
    Extent extent = axis < missing ? 1 : own.dim(axis - missing);
    bool lacked = axis < rank - 2 ? extent != shape[axis] : axis == otherAxis;
    if (lacked && !(batch && batch->axis == axis)) {
      summedAxes.push_back(axis);
      extents.push_back(shape[axis]);
    }
  }
  SummedLoops summed(own.rank(), batch, extents);
  Contraction sum;
  sum.loops = own.shape();
  sum.over = summed.extents();
  sum.result = LinearMap::identity(own.rank());

  size_t loopCount = sum.loops.size() + sum.over.size();
  LinearMap ofResult{loopCount, {}};
  for (int64_t axis = 0; axis < rank; ++axis)
    ofResult.axes.push_back(axis < missing ? LinearIndex::constant(loopCount, 0)
                                           : sum.loop(axis - missing));
  ofResult.axes[ownAxis] = sum.loop(own.rank() - (kIsLast[side] ? 2 : 1));
  for (auto [i, axis] : llvm::enumerate(summedAxes))
    ofResult.axes[axis] = summed.otherIndex(i);
  if (batch)
    ofResult.axes[batch->axis] = summed.batchIndex();

  LinearMap leading = ofResult;
  leading.axes.truncate(rank - 2);
  LinearMap ofOther =
      broadcastMap(other.shape().drop_back(2), shape.drop_back(2))
          .after(leading);
  LinearIndex k = sum.loop(own.rank() - (kIsLast[side] ? 1 : 2));
  ofOther.axes.push_back(ofResult.axes[otherAxis]);
  ofOther.axes.insert(ofOther.axes.end() - (kIsLast[1 - side] ? 0 : 1), k);

  // As in a forward gemm, rhs is the factor that varies along the last loop.
  Value lhs = at.dy, rhs = other;
  sum.lhs = ofResult;
  sum.rhs = ofOther;
  if (!kIsLast[side]) {
    std::swap(lhs, rhs);
    std::swap(sum.lhs, sum.rhs);
  }
  return at.tensor(summed.contract(at.builder(), sum, own.type(), lhs, rhs,
                                   at.options.sampleGroup));
}

static void rule(const Backward &at, GemmOp gemm) {
  for (unsigned side : {1, 0})
    if (at.needs(side))
      at.give(side, gemmGradient(at, gemm, side));
}

/// Loops (group, k, c, taps...) over (n, y...). `image` is what the window
/// slides over, and `responses` has one value for each of its positions.
template <typename Op>
static Tensor weightGradient(const Backward &at, Op conv, Tensor image,
                             Tensor responses) {
  Tensor weights = at.x(1);
  auto groups = static_cast<int64_t>(conv.getGroups());
  Extent filters = floorDiv(weights.dim(0), groups), channels = weights.dim(1);
  Contraction sum;
  sum.loops = {groups, filters};
  llvm::append_range(sum.loops, weights.shape().drop_front());
  std::optional<BatchAxis> batch = at.sharedOver(weights);
  Shape extents = responses.shape().drop_front(2);
  if (!batch)
    extents.insert(extents.begin(), responses.dim(0));
  SummedLoops summed(sum.loops.size(), batch, extents);
  sum.over = summed.extents();

  LinearIndex n = batch ? summed.batchIndex() : summed.otherIndex(0);
  LinearIndex filter = sum.loop(1).add(sum.loop(0), filters);
  sum.lhs.axes = {n, sum.loop(2).add(sum.loop(0), channels)};
  sum.rhs.axes = {n, filter};
  sum.result.axes = {filter, sum.loop(2)};
  for (auto [i, axis] : llvm::enumerate(conv.getWindow())) {
    LinearIndex y = summed.otherIndex(batch ? i : i + 1), tap = sum.loop(3 + i);
    sum.lhs.axes.push_back(
        LinearIndex::constant(y.steps.size(), -axis.padBefore)
            .add(y, axis.stride)
            .add(tap, axis.dilation));
    sum.rhs.axes.push_back(y);
    sum.result.axes.push_back(tap);
  }
  return at.tensor(summed.contract(at.builder(), sum, weights.type(), image,
                                   responses, at.options.sampleGroup));
}

template <typename Op>
static Tensor convolve(Tensor input, Value weights, ArrayRef<WindowAxis> window,
                       uint64_t groups) {
  IntList strides, dilations;
  Shape pads;
  for (const WindowAxis &axis : window) {
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    pads.push_back(axis.padBefore);
  }
  for (const WindowAxis &axis : window)
    pads.push_back(axis.padAfter);
  return input.builder().infer<Op>(Value(input), weights, Value(),
                                   Ints(strides), Ints(dilations), pads,
                                   groups);
}

/// A convolution takes no negative padding, so that is cropped first.
static Tensor cropAndConvolve(Tensor input, Value weights,
                              SmallVector<WindowAxis> window, uint64_t groups) {
  Shape before{0, 0}, after{0, 0};
  for (WindowAxis &axis : window) {
    before.push_back(min(axis.padBefore, 0));
    after.push_back(min(axis.padAfter, 0));
    axis.padBefore -= before.back();
    axis.padAfter -= after.back();
  }
  Tensor cropped =
      input.builder().infer<PadOp>(Value(input), Value(), before, after);
  return convolve<ConvOp>(cropped, weights, window, groups);
}

Shape dlc::absorbVaryingPadding(MutableArrayRef<WindowAxis> window,
                                Extents imageShape) {
  Shape padded(imageShape);
  for (auto [i, axis] : llvm::enumerate(window))
    if (!axis.padBefore.isFixed())
      padded[2 + i] += std::exchange(axis.padBefore, 0);
  return padded;
}

Tensor dlc::withoutPadding(Tensor padded, Extents imageShape) {
  for (auto [axis, extent] : llvm::enumerate(imageShape))
    if (auto which = static_cast<int64_t>(axis); padded.dim(which) != extent)
      padded = padded.slice(which, padded.dim(which) - extent, extent);
  return padded;
}

Tensor dlc::spreadOverWindows(Tensor responses, Value weights,
                              SmallVector<WindowAxis> window, uint64_t groups,
                              Extents imageShape) {
  Shape padded = absorbVaryingPadding(window, imageShape);
  for (auto [i, axis] : llvm::enumerate(window))
    axis.padAfter = (responses.shape()[2 + i] - 1) * axis.stride + axis.span() -
                    axis.padBefore - padded[2 + i];
  return withoutPadding(
      convolve<ConvTransposeOp>(responses, weights, window, groups),
      imageShape);
}

/// Without strides the gradient is a convolution again, by the mirrored filter,
/// and so gets whatever algorithm convolutions get.
static Tensor inputGradient(const Backward &at, ConvOp conv) {
  SmallVector<WindowAxis> window = conv.getWindow();
  auto isStrided = [](const WindowAxis &axis) { return axis.stride != 1; };
  if (conv.getGroups() != 1 || llvm::any_of(window, isStrided))
    return spreadOverWindows(at.dy, conv.getWeights(), window, conv.getGroups(),
                             at.x().shape());
  Shape shape = at.x(1).shape();
  LinearMap mirrored = LinearMap::identity(shape.size());
  std::swap(shape[0], shape[1]);
  std::swap(mirrored.axes[0], mirrored.axes[1]);
  for (auto [i, axis] : llvm::enumerate(window)) {
    mirrored.axes[2 + i].steps[2 + i] = -1;
    mirrored.axes[2 + i].offset = axis.size - 1;
    axis.padBefore = axis.span() - 1 - axis.padBefore;
    axis.padAfter = axis.span() - 1 - axis.padAfter;
  }
  MapBuilder map(at.builder(), withShape(at.y.type(), shape));
  Value weights = map.yield(map.read(conv.getWeights(), mirrored));
  return cropAndConvolve(at.dy, weights, window, 1);
}

static Tensor inputGradient(const Backward &at, ConvTransposeOp conv) {
  return cropAndConvolve(at.dy, conv.getWeights(), conv.getWindow(),
                         conv.getGroups());
}

template <typename Op> static void rule(const Backward &at, Op conv) {
  // The input's gradient comes last, next to the ops that go on from it.
  if (at.needs(2))
    at.give(2, at.sumPerChannel(at.dy));
  if (at.needs(1))
    at.give(1, std::is_same_v<Op, ConvOp>
                   ? weightGradient(at, conv, at.x(), at.dy)
                   : weightGradient(at, conv, at.dy, at.x()));
  if (at.needs(0))
    at.give(0, inputGradient(at, conv));
}

bool dlc::differentiateContraction(const Backward &at) {
  return llvm::TypeSwitch<Operation *, bool>(at.op)
      .Case<GemmOp, ConvOp, ConvTransposeOp>([&](auto typed) {
        rule(at, typed);
        return true;
      })
      .Default(false);
}
