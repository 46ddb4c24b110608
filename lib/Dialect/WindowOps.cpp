// The shape rules of convolutions and pooling.
#include "ShapeRules.h"

using namespace mlir;
using namespace dlc;

/// Small enough that its product with any extent fits 63 bits.
constexpr int64_t kMaxStep = int64_t{1} << 20;

template <typename Op>
static SmallVector<WindowAxis> windowOf(Op op, Extents kernel) {
  auto entry = [](const auto &values, size_t index, int64_t fallback) {
    return values.empty() ? fallback : values[index];
  };
  SmallVector<WindowAxis> window;
  for (auto [axis, size] : llvm::enumerate(kernel))
    window.push_back(
        {.size = size.fixed(),
         .stride = entry(op.getStrides(), axis, 1),
         .dilation = entry(op.getDilations(), axis, 1),
         .padBefore = entry(op.getPads(), axis, 0),
         .padAfter = entry(op.getPads(), kernel.size() + axis, 0)});
  return window;
}

static LogicalResult checkList(MaybeLoc loc, StringRef name,
                               const Shape &values, size_t count,
                               int64_t lowest, int64_t highest) {
  if (!values.empty() && values.size() != count)
    return emitOptionalError(loc, name, " has ", values.size(),
                             " entries but needs ", count);
  for (Extent value : values)
    if (value.highest() < lowest || value.lowest() > highest)
      return emitOptionalError(loc, name, " has the entry ", value,
                               ", outside the range from ", lowest, " to ",
                               highest);
  return success();
}

template <typename Op>
static LogicalResult checkWindow(MaybeLoc loc, Op op, Extents kernel,
                                 int64_t lowestPad = 0) {
  Shape input = shapeOf(op.getInput());
  size_t rank = kernel.size();
  if (rank < 1 || rank > 3 || input.size() != rank + 2)
    return emitOptionalError(loc, "a kernel of shape ", listText(kernel),
                             " does not fit an input of shape ",
                             listText(input),
                             ": both need the same one to three spatial axes");
  return success(
      succeeded(checkList(loc, "the kernel", kernel, rank, 1, kMaxElements)) &&
      succeeded(
          checkList(loc, "strides", op.getStrides(), rank, 1, kMaxStep)) &&
      succeeded(
          checkList(loc, "dilations", op.getDilations(), rank, 1, kMaxStep)) &&
      succeeded(checkList(loc, "pads", op.getPads(), 2 * rank, lowestPad,
                          kMaxElements)));
}

/// The result of sliding `window` over `input`.
static LogicalResult inferPositions(MaybeLoc loc, Value input, Extent channels,
                                    ArrayRef<WindowAxis> window, bool ceilMode,
                                    SmallVectorImpl<Type> &types) {
  Shape shape{shapeOf(input)[0], channels};
  for (auto [extent, axis] :
       llvm::zip_equal(shapeOf(input).drop_front(2), window)) {
    Extent padded = axis.padBefore + extent + axis.padAfter;
    Extent room = padded - axis.span() + (ceilMode ? axis.stride - 1 : 0);
    if (room.highest() < 0)
      return emitOptionalError(loc, "the window spans ", axis.span(),
                               " elements but the padded input has ", padded);
    Extent last = floorDiv(room, axis.stride);
    if (ceilMode)
      last -= oneIfAtLeast(last * axis.stride, axis.padBefore + extent);
    shape.push_back(last + 1);
  }
  return inferAs(loc, shape, input, types);
}

static Shape kernelOf(Value weights) {
  return shapeOf(weights).drop_front(
      std::min<size_t>(2, shapeOf(weights).size()));
}

template <typename Op>
static LogicalResult checkConvolution(MaybeLoc loc, Op op, bool transposed) {
  if (!areFixed(shapeOf(op.getWeights())))
    return emitOptionalError(loc, "the weights have shape ",
                             listText(shapeOf(op.getWeights())),
                             ", but the order of the sum needs a fixed one");
  if (failed(checkFactors(loc, op.getOperands())) ||
      failed(checkWindow(loc, op, kernelOf(op.getWeights()),
                         transposed ? -kMaxElements : 0)))
    return failure();
  SmallVector<int64_t> weights = fixedValues(shapeOf(op.getWeights()));
  auto groups = static_cast<int64_t>(op.getGroups());
  if (groups < 1 || groups > kMaxStep || weights[0] % groups != 0)
    return emitOptionalError(loc, "weights of shape ", listText(weights),
                             " cannot be split into ", groups, " groups");
  int64_t inputs = weights[1] * groups;
  int64_t outputs = weights[0];
  if (transposed)
    std::swap(inputs, outputs);
  if (shapeOf(op.getInput())[1] != inputs)
    return emitOptionalError(loc, "the input has ", shapeOf(op.getInput())[1],
                             " channels but the weights take ", inputs);
  if (op.getBias() && shapeOf(op.getBias()) != Shape{outputs})
    return emitOptionalError(loc, "the result has ", outputs,
                             " channels but the bias has shape ",
                             listText(shapeOf(op.getBias())));
  return success();
}

LogicalResult ConvOp::inferReturnTypes(MLIRContext *, MaybeLoc loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  if (failed(checkConvolution(loc, op, /*transposed=*/false)) ||
      failed(inferPositions(loc, op.getInput(), shapeOf(op.getWeights())[0],
                            windowOf(op, kernelOf(op.getWeights())),
                            /*ceilMode=*/false, types)))
    return failure();
  return asSums(op.getOperands(), types);
}

LogicalResult ConvTransposeOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                                Adaptor op,
                                                SmallVectorImpl<Type> &types) {
  if (failed(checkConvolution(loc, op, /*transposed=*/true)))
    return failure();
  Shape input = shapeOf(op.getInput());
  if (!areFixed(op.getPads().take_front(input.size() - 2)))
    return emitOptionalError(loc, "the padding ", listText(op.getPads()),
                             " decides which taps meet, so it must be fixed");
  Shape shape{input[0], shapeOf(op.getWeights())[1] *
                            static_cast<int64_t>(op.getGroups())};
  for (auto [extent, axis] : llvm::zip_equal(
           input.drop_front(2), windowOf(op, kernelOf(op.getWeights()))))
    shape.push_back((extent - 1) * axis.stride + axis.span() - axis.padBefore -
                    axis.padAfter);
  return inferAs(loc, shape, op.getInput(), types);
}

template <typename Op>
static LogicalResult inferPool(MaybeLoc loc, Op op,
                               SmallVectorImpl<Type> &types) {
  if (failed(checkWindow(loc, op, Shape(op.getKernel()))))
    return failure();
  return inferPositions(loc, op.getInput(), shapeOf(op.getInput())[1],
                        windowOf(op, Shape(op.getKernel())), op.getCeilMode(),
                        types);
}

LogicalResult MaxPoolOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  return inferPool(loc, op, types);
}

LogicalResult AveragePoolOp::inferReturnTypes(MLIRContext *, MaybeLoc loc,
                                              Adaptor op,
                                              SmallVectorImpl<Type> &types) {
  return inferPool(loc, op, types);
}

SmallVector<WindowAxis> ConvOp::getWindow() {
  return windowOf(*this, kernelOf(getWeights()));
}

SmallVector<WindowAxis> ConvTransposeOp::getWindow() {
  return windowOf(*this, kernelOf(getWeights()));
}

SmallVector<WindowAxis> MaxPoolOp::getWindow() {
  return windowOf(*this, Shape(getKernel()));
}

SmallVector<WindowAxis> AveragePoolOp::getWindow() {
  return windowOf(*this, Shape(getKernel()));
}
