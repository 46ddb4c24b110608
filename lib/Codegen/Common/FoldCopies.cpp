#include "Common/Layout.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/Sizes.h"
#include "mlir/IR/Threading.h"

namespace dlc {
#define GEN_PASS_DEF_FOLDCOPIES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Fills `result`, row-major over `extents`, with what `map` reads of `source`.
template <typename Element>
void copyElements(ArrayRef<char> source, ArrayRef<int64_t> shape,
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

bool isFoldable(NestOp op) {
  return isCopy(op) && op.getInputs().front().getDefiningOp<ConstantOp>() &&
         !op->hasAttr(kPinnedOpAttr) && !op.getLoops().empty() &&
         !op->hasAttr(kLayoutAttr) && dimsOf(op).empty() &&
         LinearMap::from(op.getWrites()) ==
             LinearMap::identity(op.getLoops().size());
}

ElementsAttr evaluate(NestOp copy) {
  Access read = Nest::of(copy).inputs.front();
  auto constant = read.source.getDefiningOp<ConstantOp>();
  SmallVector<char> storage;
  ArrayRef<char> bytes = constantBytes(constant.getValue(), storage);
  RankedTensorType type = tensorType(copy.getResult());
  static constexpr std::array copiers = {
      copyElements<uint8_t>, copyElements<uint16_t>, copyElements<uint32_t>,
      copyElements<uint64_t>};
  return makeConstant(type, [&](MutableArrayRef<char> result) {
    copiers[llvm::Log2_64(elementBytes(type.getElementType()))](
        bytes, constant.getType().getShape(), read.map,
        fixedValues(copy.getLoops()), result);
  });
}

struct FoldCopies : dlc::impl::FoldCopiesBase<FoldCopies> {
  void runOnOperation() override {
    auto copies = llvm::filter_to_vector(nestsOf(getOperation()), isFoldable);
    SmallVector<ElementsAttr> values(copies.size());
    parallelFor(&getContext(), 0, copies.size(),
                [&](size_t i) { values[i] = evaluate(copies[i]); });
    for (auto [copy, value] : llvm::zip_equal(copies, values)) {
      OpBuilder builder(copy);
      Operation *source = copy.getInputs().front().getDefiningOp();
      auto folded = ConstantOp::create(builder, source->getLoc(), value);
      folded->setDiscardableAttrs(source->getDiscardableAttrDictionary());
      copy->replaceAllUsesWith(folded);
      copy.erase();
      if (source->use_empty())
        source->erase();
    }
  }
};

} // namespace
