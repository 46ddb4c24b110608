#include "Common/Copies.h"

#include "dlc/Dialect/Constants.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Fills `result`, row-major over `extents`, with what `map` reads of `source`.
template <typename Element>
static void copyElements(ArrayRef<char> source, ArrayRef<int64_t> shape,
                         const LinearMap &map, ArrayRef<int64_t> extents,
                         MutableArrayRef<char> result) {
  const auto *from = reinterpret_cast<const Element *>(source.data());
  auto *to = reinterpret_cast<Element *>(result.data());
  LinearIndex offset = map.flatten(rowMajorStrides(Shape(shape)));
  SmallVector<size_t> unsafeAxes;
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!map.axes[axis].staysBelow(size, Shape(extents)))
      unsafeAxes.push_back(axis);

  int64_t width = extents.back(), step = offset.steps.back().fixed();
  Numbers point(extents.size(), 0);
  auto indexAt = [&](const LinearIndex &index, int64_t column) {
    return std::inner_product(point.begin(), point.end(), index.steps.begin(),
                              index.offset + column * index.steps.back())
        .fixed();
  };
  auto isInside = [&](int64_t column) {
    return llvm::all_of(unsafeAxes, [&](size_t axis) {
      return uint64_t(indexAt(map.axes[axis], column)) < uint64_t(shape[axis]);
    });
  };
  for (int64_t row = llvm::product_of(extents) / width; row > 0; --row) {
    int64_t first = indexAt(offset, 0);
    bool allInside = isInside(0) && isInside(width - 1);
    for (int64_t column = 0; column < width; ++column)
      *to++ = allInside || isInside(column) ? from[first + column * step] : 0;
    for (size_t loop = point.size() - 1;
         loop-- > 0 && ++point[loop] == extents[loop];)
      point[loop] = 0;
  }
}

ElementsAttr kernel::copyOfConstant(ElementsAttr source, const LinearMap &map,
                                    ArrayRef<int64_t> extents,
                                    RankedTensorType type) {
  SmallVector<char> storage;
  ArrayRef<char> bytes = constantBytes(source, storage);
  static constexpr std::array copiers = {
      copyElements<uint8_t>, copyElements<uint16_t>, copyElements<uint32_t>,
      copyElements<uint64_t>};
  return makeConstant(type, [&](MutableArrayRef<char> result) {
    copiers[llvm::Log2_64(elementBytes(source.getElementType()))](
        bytes, source.getShapedType().getShape(), map, extents, result);
  });
}

Value kernel::derivedConstant(OpBuilder &builder, ConstantOp source,
                              ElementsAttr value) {
  auto derived = ConstantOp::create(builder, source.getLoc(), value);
  derived->setDiscardableAttrs(source->getDiscardableAttrDictionary());
  return derived;
}

std::pair<int, int> kernel::byteRange(ConstantOp constant, bool areUnsigned) {
  SmallVector<char> storage;
  int lowest = 0, highest = 0;
  for (char byte : constantBytes(constant.getValue(), storage)) {
    int value = areUnsigned ? int{uint8_t(byte)} : llvm::SignExtend32<8>(byte);
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  return {lowest, highest};
}
