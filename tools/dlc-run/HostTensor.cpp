#include "HostTensor.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SHA256.h"
#include "llvm/Support/xxhash.h"

#include <map>
#include <random>

using namespace llvm;

namespace dlc {
namespace {

const fltSemantics *floatFormat(uint64_t type) {
  static const std::map<uint64_t, const fltSemantics *> formats = {
      {DLC_F32, &APFloat::IEEEsingle()},
      {DLC_F64, &APFloat::IEEEdouble()},
      {DLC_F16, &APFloat::IEEEhalf()},
      {DLC_BF16, &APFloat::BFloat()},
      {DLC_F8_E4M3FN, &APFloat::Float8E4M3FN()},
      {DLC_F8_E4M3FNUZ, &APFloat::Float8E4M3FNUZ()},
      {DLC_F8_E5M2, &APFloat::Float8E5M2()},
      {DLC_F8_E5M2FNUZ, &APFloat::Float8E5M2FNUZ()},
      {DLC_F8_E8M0, &APFloat::Float8E8M0FNU()},
      {DLC_F4_E2M1, &APFloat::Float4E2M1FN()}};
  auto found = formats.find(type);
  return found == formats.end() ? nullptr : found->second;
}

APFloat asFloat(const fltSemantics &format, uint64_t bits) {
  return {format, APInt(64, bits).trunc(APFloat::getSizeInBits(format))};
}

/// The bits of a signed integer type, or else 0.
unsigned signedBits(uint64_t type) {
  const runtime::ElementType &element = runtime::elementType(type);
  return type == DLC_I2        ? 2
         : type == DLC_I4      ? 4
         : element.kind == 'i' ? 8 * element.bytes
                               : 0;
}

uint64_t loadBits(const char *element, size_t bytes) {
  uint64_t bits = 0;
  memcpy(&bits, element, bytes);
  return bits;
}

/// The strides are in elements of `width` bytes.
void copyBox(char *out, ArrayRef<int64_t> outStrides, const char *in,
             ArrayRef<int64_t> inStrides, ArrayRef<int64_t> extents,
             int64_t width) {
  if (extents.empty() || (extents.size() == 1 && inStrides[0] == 1)) {
    std::copy_n(in, product_of(extents) * width, out);
    return;
  }
  for (int64_t i = 0; i < extents[0]; ++i)
    copyBox(out + i * outStrides[0] * width, outStrides.drop_front(),
            in + i * inStrides[0] * width, inStrides.drop_front(),
            extents.drop_front(), width);
}

} // namespace

HostTensor::HostTensor(TensorDescription description)
    : TensorDescription(std::move(description)),
      storage(WritableMemoryBuffer::getNewUninitMemBuffer(
          bytes(), "", Align(DLC_WORKSPACE_ALIGNMENT))) {
  if (!storage)
    reportFatalUsageError("not enough memory for '" + Twine(name) + "'");
}

void HostTensor::fillBox(ArrayRef<int64_t> start, ArrayRef<int64_t> extents,
                         const void *source, ArrayRef<int64_t> strides) {
  if (is_contained(extents, 0))
    return;
  SmallVector<int64_t> ownStrides;
  int64_t offset = 0;
  for (auto [axis, position] : enumerate(start))
    offset += position * ownStrides.emplace_back(
                             product_of(ArrayRef(shape).drop_front(axis + 1)));
  copyBox(data() + offset * elementBytes(), ownStrides,
          static_cast<const char *>(source), strides, extents, elementBytes());
}

double HostTensor::at(size_t index) const {
  size_t width = elementBytes();
  uint64_t bits = loadBits(data() + index * width, width);
  if (type == DLC_F32)
    return bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == DLC_F64)
    return bit_cast<double>(bits);
  if (const fltSemantics *narrow = floatFormat(type))
    return asFloat(*narrow, bits).convertToDouble();
  if (signedBits(type) != 0)
    return static_cast<double>(SignExtend64(bits, signedBits(type)));
  return static_cast<double>(bits);
}

std::string HostTensor::format(size_t index) const {
  if (floatFormat(type))
    return formatv("{0}", llvm::format("%.7g", at(index)));
  size_t width = elementBytes();
  uint64_t bits = loadBits(data() + index * width, width);
  if (type == DLC_BOOL)
    return bits ? "true" : "false";
  return signedBits(type) != 0 ? itostr(SignExtend64(bits, signedBits(type)))
                               : utostr(bits);
}

std::string HostTensor::digest() const {
  SHA256 hash;
  size_t hashed = 0;
  // In the other formats there is one NaN at most.
  if (const fltSemantics *floats = floatFormat(type);
      floats && (APFloat::semanticsHasInf(*floats) || type == DLC_F8_E4M3FN)) {
    size_t width = elementBytes();
    uint64_t infinity =
        APFloat::getLargest(*floats).bitcastToAPInt().getZExtValue() +
        APFloat::semanticsHasInf(*floats);
    uint64_t nan = APFloat::getQNaN(*floats).bitcastToAPInt().getZExtValue();
    auto magnitude = maskTrailingOnes<uint64_t>(8 * width - 1);
    for (size_t offset = 0, end = bytes(); offset < end; offset += width) {
      if ((loadBits(data() + offset, width) & magnitude) <= infinity)
        continue;
      hash.update(StringRef(data() + hashed, offset - hashed));
      hash.update(StringRef(reinterpret_cast<const char *>(&nan), width));
      hashed = offset + width;
    }
  }
  hash.update(StringRef(data() + hashed, bytes() - hashed));
  return toHex(hash.final(), /*LowerCase=*/true);
}

void HostTensor::fillRandomly(uint64_t seed) {
  // The standard fixes this engine's output, but not that of a distribution.
  std::mt19937_64 engine(seed ^ xxh3_64bits(name));
  size_t width = elementBytes();
  const fltSemantics *floats = floatFormat(type);
  for (size_t i = 0, count = size(); i < count; ++i) {
    uint64_t word = engine(), bits = word & 1;
    float uniform = static_cast<float>(word >> 40) * 0x1p-23F - 1;
    if (type == DLC_F32) {
      bits = bit_cast<uint32_t>(uniform);
    } else if (floats) {
      APFloat value(type == DLC_F8_E8M0 ? std::abs(uniform) : uniform);
      bool inexact = false;
      value.convert(*floats, APFloat::rmTowardZero, &inexact);
      bits = value.bitcastToAPInt().getZExtValue();
    }
    memcpy(data() + i * width, &bits, width);
  }
}

} // namespace dlc
