#include "dlc/Dialect/Constants.h"

#include "dlc/Dialect/Dialect.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace dlc;

/// Constants up to this size are printed in place, where people can read them.
constexpr int64_t kMaxInlineBytes = 1024;

ArrayRef<char> dlc::constantBytes(ElementsAttr value,
                                  SmallVectorImpl<char> &storage) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return resource.getData();
  auto dense = cast<DenseElementsAttr>(value);
  storage.clear();
  if (dense.getElementType().isInteger(1)) {
    llvm::append_range(storage, dense.getValues<bool>());
    return storage;
  }
  if (!dense.isSplat())
    return dense.getRawData();
  storage.reserve(tensorBytes(dense.getType()).fixed());
  for (int64_t i = 0, count = dense.getNumElements(); i < count; ++i)
    llvm::append_range(storage, dense.getRawData());
  return storage;
}

static ElementsAttr inlineConstant(RankedTensorType type,
                                   ArrayRef<char> bytes) {
  if (type.getElementType().isInteger(1))
    return DenseElementsAttr::get(
        type, ArrayRef(SmallVector<bool>(bytes.begin(), bytes.end())));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

ElementsAttr dlc::makeConstant(RankedTensorType type,
                               function_ref<void(MutableArrayRef<char>)> fill) {
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(
      tensorBytes(type).fixed(), alignof(uint64_t));
  fill(blob.getMutableData());
  if (tensorBytes(type).fixed() <= kMaxInlineBytes)
    return inlineConstant(type, blob.getData());
  return DenseResourceElementsAttr::get(type, "weights", std::move(blob));
}

ElementsAttr dlc::borrowConstant(RankedTensorType type, ArrayRef<char> bytes,
                                 std::shared_ptr<const void> owner) {
  assert(std::ssize(bytes) == tensorBytes(type).fixed());
  llvm::Align alignment(elementBytes(type.getElementType()));
  if (std::ssize(bytes) <= kMaxInlineBytes ||
      !llvm::isAddrAligned(alignment, bytes.data()))
    return makeConstant(type, [&](MutableArrayRef<char> copy) {
      llvm::copy(bytes, copy.begin());
    });
  return DenseResourceElementsAttr::get(
      type, "weights",
      UnmanagedAsmResourceBlob::allocateWithAlign(
          bytes, alignment.value(),
          [owner = std::move(owner)](void *, size_t, size_t) {}));
}

ElementsAttr dlc::reshapeConstant(ElementsAttr value, RankedTensorType type) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  return cast<DenseElementsAttr>(value).reshape(type);
}
