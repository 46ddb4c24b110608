#include "Common/Layout.h"

#include "Common/Regions.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

Operation *kernel::producerOf(Value tensor) {
  if (auto slice = tensor.getDefiningOp<SliceOp>())
    return producerOf(slice.getInput());
  if (auto loop = tensor.getDefiningOp<ForSlicesOp>())
    return producerOf(loop.getBody()->back().getOperand(
        cast<OpResult>(tensor).getResultNumber()));
  return tensor.getDefiningOp();
}

Numbers kernel::layoutOf(Value tensor) {
  if (Operation *producer = producerOf(tensor))
    if (auto layout = producer->getAttrOfType<DenseI64ArrayAttr>(kLayoutAttr))
      return Numbers(layout.asArrayRef());
  return llvm::to_vector_of<int64_t, 8>(
      llvm::seq(shapedType(tensor).getRank()));
}

void kernel::setLayout(Operation *producer, ArrayRef<int64_t> layout) {
  if (llvm::is_sorted(layout))
    producer->removeAttr(kLayoutAttr);
  else
    producer->setAttr(kLayoutAttr,
                      DenseI64ArrayAttr::get(producer->getContext(), layout));
}

MemRefType kernel::bufferOf(Extents shape, Extents strides, Type element) {
  MLIRContext *context = element.getContext();
  ArrayRef<int64_t> sizes = tensorOf(shape, element).getShape();
  if (areFixed(shape) && areFixed(strides))
    return MemRefType::get(
        sizes, element,
        StridedLayoutAttr::get(context, 0, fixedValues(strides)));
  return MemRefType::get(
      sizes, element,
      ExtentsLayoutAttr::get(context, ExtentsAttr::get(context, shape),
                             ExtentsAttr::get(context, strides)));
}

Extent kernel::atFullSlice(Extent extent, ForSlicesOp loop) {
  if (extent.isFixed())
    return extent;
  Shape cuts = loop.getCuts();
  return extent.substitute([&](DimAttr dim) {
    if (auto *cut = llvm::find(cuts, dim); cut != cuts.end())
      return loop.getCutLimits()[cut - cuts.begin()];
    return dim == loop.getLengthAttr() ? loop.getSize() : dim;
  });
}

Extent kernel::atFullSlices(Extent extent, Operation *op) {
  if (extent.isFixed())
    return extent;
  for (ForSlicesOp loop : loopsAround(op))
    extent = atFullSlice(extent, loop);
  return extent;
}

Shape kernel::storageShape(Value tensor) {
  Shape shape = shapeOf(tensor);
  if (Operation *producer = tensor.getDefiningOp())
    for (Extent &extent : shape)
      extent = atFullSlices(extent, producer);
  return shape;
}

Shape kernel::stridesOf(Value value) {
  if (auto buffer = dyn_cast<MemRefType>(value.getType())) {
    if (auto layout = dyn_cast<ExtentsLayoutAttr>(buffer.getLayout()))
      return layout.getStrides().getValues();
    return buffer.getStridesAndOffset().first;
  }
  if (auto slice = value.getDefiningOp<SliceOp>())
    return stridesOf(slice.getInput());
  Shape shape = storageShape(value), strides(shape.size());
  Numbers layout = layoutOf(value);
  Operation *producer = producerOf(value);
  auto skew =
      producer ? producer->getAttrOfType<IntegerAttr>(kSkewAttr) : nullptr;
  Extent stride = 1;
  for (int64_t axis : llvm::reverse(layout)) {
    if (skew && skew.getInt() == axis)
      stride +=
          kBufferAlignment / elementBytes(shapedType(value).getElementType());
    strides[axis] = stride;
    stride *= shape[axis] == 0 ? 1 : shape[axis];
  }
  return strides;
}

Extent kernel::spanBytes(Extents shape, Extents strides, Type element) {
  Extent last;
  for (auto [size, stride] : llvm::zip_equal(shape, strides))
    last += (size - 1) * stride;
  return llvm::is_contained(shape, 0)
             ? 0
             : max(last + 1, 0) * elementBytes(element);
}

Extent kernel::storageBytes(Value tensor) {
  return spanBytes(storageShape(tensor), stridesOf(tensor),
                   shapedType(tensor).getElementType());
}

bool kernel::haveSameLayout(Value part, Value whole) {
  Shape shape = shapeOf(part);
  auto longerAxes = [&](Value tensor) {
    return llvm::filter_to_vector(layoutOf(tensor), [&](int64_t axis) {
      return shape[axis].highest() > 1;
    });
  };
  return longerAxes(part) == longerAxes(whole);
}

bool kernel::needsRowMajor(Value tensor) {
  return llvm::any_of(tensor.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<YieldOp>(user))
      return isa<LoopOp>(user->getParentOp()) ||
             needsRowMajor(
                 user->getParentOp()->getResult(use.getOperandNumber()));
    return isa<ReshapeOp, ScatterRowsOp, RoutineOp, LoopOp, func::ReturnOp>(
               user) ||
           (isa<SliceOp, ChooseOp>(user) && needsRowMajor(user->getResult(0)));
  });
}

std::optional<size_t> kernel::axisWalkedBy(const LinearMap &map, size_t loop) {
  std::optional<size_t> walked;
  for (auto [axis, index] : llvm::enumerate(map.axes)) {
    if (index.steps[loop] == 0)
      continue;
    if (walked || index.steps[loop] != 1)
      return std::nullopt;
    walked = axis;
  }
  return walked;
}

NestOp kernel::createRelayout(OpBuilder &builder, Location loc, Value tensor,
                              ArrayRef<int64_t> layout) {
  Shape shape = shapeOf(tensor);
  NestOp copy = createCopy(builder, loc, tensor,
                           LinearMap::identity(shape.size()), shape);
  setLayout(copy, layout);
  for (int64_t axis : layout)
    if (shape[axis].highest() > 1)
      copy.setVectorLoop(axis);
  return copy;
}

Value kernel::beforeReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}
