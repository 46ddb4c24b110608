#include "Common/Layout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

Extents kernel::layoutOf(Value tensor) {
  if (Operation *producer = tensor.getDefiningOp())
    if (auto layout = producer->getAttrOfType<DenseI64ArrayAttr>(kLayoutAttr))
      return Extents(layout.asArrayRef());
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

Extents kernel::stridesOf(Value value) {
  if (auto buffer = dyn_cast<MemRefType>(value.getType()))
    return Extents(buffer.getStridesAndOffset().first);
  ArrayRef<int64_t> shape = shapeOf(value);
  Extents layout = layoutOf(value), strides(shape.size());
  Operation *producer = value.getDefiningOp();
  auto skew =
      producer ? producer->getAttrOfType<IntegerAttr>(kSkewAttr) : nullptr;
  int64_t stride = 1;
  for (int64_t axis : llvm::reverse(layout)) {
    if (skew && skew.getInt() == axis)
      stride +=
          kBufferAlignment / elementBytes(shapedType(value).getElementType());
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

int64_t kernel::storageBytes(Value tensor) {
  ShapedType type = shapedType(tensor);
  int64_t last = 0;
  for (auto [size, stride] :
       llvm::zip_equal(type.getShape(), stridesOf(tensor)))
    last += (size - 1) * stride;
  return (last + 1) * elementBytes(type.getElementType());
}

bool kernel::haveSameLayout(Value part, Value whole) {
  auto longerAxes = [&](Value tensor) {
    return llvm::filter_to_vector(layoutOf(tensor), [&](int64_t axis) {
      return shapedType(part).getDimSize(axis) > 1;
    });
  };
  return longerAxes(part) == longerAxes(whole);
}

bool kernel::needsRowMajor(Value tensor) {
  if (auto join = tensor.getDefiningOp<JoinOp>();
      join && needsRowMajor(join.getInput()))
    return true;
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<ReshapeOp, ScatterRowsOp, func::ReturnOp>(user) ||
           (isa<SliceOp>(user) && needsRowMajor(user->getResult(0)));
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
  ArrayRef<int64_t> shape = shapeOf(tensor);
  NestOp copy = createCopy(builder, loc, tensor,
                           LinearMap::identity(shape.size()), shape);
  setLayout(copy, layout);
  for (int64_t axis : layout)
    if (shape[axis] > 1)
      copy.setVectorLoop(axis);
  return copy;
}
