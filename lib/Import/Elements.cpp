#include "Elements.h"

#include "Refusal.h"
#include "dlc/Dialect/Constants.h"

using namespace mlir;
using onnx::TensorProto;

namespace dlc::importer {

static_assert(std::endian::native == std::endian::little,
              "ONNX stores tensors in little-endian order");

static std::string dataTypeName(int64_t dataType) {
  constexpr std::array kAfterBfloat16{
      "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ",
      "UINT4",        "INT4",           "FLOAT4E2M1", "FLOAT8E8M0",
      "UINT2",        "INT2",           "FLOAT6E2M3", "FLOAT6E3M2"};
  if (dataType < 0 ||
      dataType > TensorProto::BFLOAT16 + std::ssize(kAfterBfloat16))
    return std::to_string(dataType);
  if (dataType > TensorProto::BFLOAT16)
    return kAfterBfloat16[dataType - TensorProto::BFLOAT16 - 1];
  return TensorProto::DataType_Name(
      static_cast<TensorProto::DataType>(dataType));
}

Type elementType(MLIRContext &context, int64_t dataType) {
  Type element = elementWithCode(&context, dataType);
  if (!element)
    refuse("the element type {0} is not supported", dataTypeName(dataType));
  return element;
}

/// ONNX puts several numbers of 2 or 4 bits into a byte.
static int64_t numbersInByte(RankedTensorType type) {
  unsigned bits = type.getElementTypeBitWidth();
  return bits == 2 || bits == 4 ? 8 / bits : 1;
}

static int64_t storedBytes(RankedTensorType type) {
  return ceilDiv(tensorBytes(type), numbersInByte(type)).fixed();
}

static StringRef externalBytes(const TensorProto &tensor, const Model &model,
                               uint64_t size) {
  auto number = [&](StringRef key, uint64_t value) {
    StringRef entry = externalEntry(tensor, key);
    if (!entry.empty() && entry.getAsInteger(10, value))
      refuse("its external data has the {0} '{1}'", key, entry);
    return value;
  };
  const llvm::MemoryBuffer &file =
      *model.externalData.at(externalEntry(tensor, "location"));
  uint64_t offset = number("offset", 0);
  uint64_t length = number("length", size);
  StringRef bytes = file.getBuffer().substr(offset, length);
  if (bytes.size() != length)
    refuse("it takes {0} bytes from offset {1} of {2}, which has only {3}",
           length, offset, file.getBufferIdentifier(), file.getBufferSize());
  return bytes;
}

static ElementsAttr fromBytes(RankedTensorType type, StringRef bytes,
                              std::shared_ptr<const void> owner) {
  if (storedBytes(type) != std::ssize(bytes))
    refuse("it has {0} bytes of data but a {1} takes {2}", bytes.size(), type,
           storedBytes(type));
  if (size_t count = numbersInByte(type); count > 1)
    return makeConstant(type, [&](MutableArrayRef<char> numbers) {
      size_t bits = 8 / count;
      for (auto [i, number] : llvm::enumerate(numbers))
        number =
            char(bytes[i / count] >> (i % count * bits) & ((1 << bits) - 1));
    });
  if (!type.getElementType().isInteger(1))
    return borrowConstant(type, {bytes.data(), bytes.size()}, std::move(owner));
  return makeConstant(type, [&](MutableArrayRef<char> bools) {
    llvm::transform(bytes, bools.begin(), [](char byte) { return byte != 0; });
  });
}

template <typename Number>
static StringRef bytesOf(const google::protobuf::RepeatedField<Number> &field) {
  return {reinterpret_cast<const char *>(field.data()),
          field.size() * sizeof(Number)};
}

/// Each entry of `field` holds one narrower element in its low bytes.
template <typename Number>
static ElementsAttr
fromWider(RankedTensorType type,
          const google::protobuf::RepeatedField<Number> &field) {
  auto bytes = std::make_shared<std::string>();
  for (const Number &entry : field)
    bytes->append(reinterpret_cast<const char *>(&entry),
                  elementBytes(type.getElementType()));
  return fromBytes(type, *bytes, bytes);
}

ElementsAttr readTensor(TensorBuilder &builder, const TensorProto &tensor,
                        const std::shared_ptr<const Model> &model) {
  RankedTensorType type = builder.checkedType(
      Shape(tensor.dims().begin(), tensor.dims().end()),
      elementType(*builder.getContext(), tensor.data_type()));
  if (tensor.data_location() == TensorProto::EXTERNAL)
    return fromBytes(type, externalBytes(tensor, *model, storedBytes(type)),
                     model);
  if (tensor.has_raw_data())
    return fromBytes(type, tensor.raw_data(), model);
  switch (tensor.data_type()) {
  case TensorProto::FLOAT:
    return fromBytes(type, bytesOf(tensor.float_data()), model);
  case TensorProto::DOUBLE:
    return fromBytes(type, bytesOf(tensor.double_data()), model);
  case TensorProto::INT64:
    return fromBytes(type, bytesOf(tensor.int64_data()), model);
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    return fromWider(type, tensor.uint64_data());
  default:
    return fromWider(type, tensor.int32_data());
  }
}

} // namespace dlc::importer
