#include "dlc/Dialect/ElementTypes.h"

#include "dlc/Runtime/format.h"

using namespace mlir;
using namespace dlc;

namespace {

struct IntegerCodes {
  unsigned bits;
  dlc_element_type whenSigned, whenUnsigned;
};

constexpr IntegerCodes kIntegers[] = {
    {1, DLC_BOOL, {}},     {2, DLC_I2, DLC_U2},    {4, DLC_I4, DLC_U4},
    {8, DLC_I8, DLC_U8},   {16, DLC_I16, DLC_U16}, {32, DLC_I32, DLC_U32},
    {64, DLC_I64, DLC_U64}};

struct FloatCode {
  template <typename Float>
  static constexpr FloatCode of(dlc_element_type code) {
    return {code, [](Type type) { return isa<Float>(type); },
            [](MLIRContext *context) -> Type { return Float::get(context); }};
  }

  dlc_element_type code;
  bool (*matches)(Type);
  Type (*get)(MLIRContext *);
};

constexpr FloatCode kFloats[] = {
    FloatCode::of<Float32Type>(DLC_F32),
    FloatCode::of<Float64Type>(DLC_F64),
    FloatCode::of<Float16Type>(DLC_F16),
    FloatCode::of<BFloat16Type>(DLC_BF16),
    FloatCode::of<Float8E4M3FNType>(DLC_F8_E4M3FN),
    FloatCode::of<Float8E4M3FNUZType>(DLC_F8_E4M3FNUZ),
    FloatCode::of<Float8E5M2Type>(DLC_F8_E5M2),
    FloatCode::of<Float8E5M2FNUZType>(DLC_F8_E5M2FNUZ),
    FloatCode::of<Float8E8M0FNUType>(DLC_F8_E8M0),
    FloatCode::of<Float4E2M1FNType>(DLC_F4_E2M1)};

} // namespace

int64_t dlc::elementCode(Type element) {
  for (const FloatCode &known : kFloats)
    if (known.matches(element))
      return known.code;
  for (const IntegerCodes &known : kIntegers)
    if (element.isInteger(known.bits) && !element.isSignedInteger())
      return element.isUnsignedInteger() ? known.whenUnsigned
                                         : known.whenSigned;
  return 0;
}

Type dlc::elementWithCode(MLIRContext *context, int64_t code) {
  for (const FloatCode &known : kFloats)
    if (code == known.code)
      return known.get(context);
  for (const IntegerCodes &known : kIntegers)
    if (code != 0 && (code == known.whenSigned || code == known.whenUnsigned))
      return IntegerType::get(context, known.bits,
                              code == known.whenSigned ? IntegerType::Signless
                                                       : IntegerType::Unsigned);
  return {};
}

Type dlc::scalarType(Type element) {
  if (element.isF32() || element.isF64() || element.isInteger(1))
    return element;
  return IntegerType::get(element.getContext(), 8 * elementBytes(element));
}

int64_t dlc::elementBytes(Type element) {
  return llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

bool dlc::isStorageOnly(Type element) {
  return isa<FloatType>(element) ? element.getIntOrFloatBitWidth() < 32
                                 : element.isInteger(2) || element.isInteger(4);
}

Type dlc::sumType(Type lhs, Type rhs) {
  if (lhs.isInteger(8) && rhs.isInteger(8))
    return IntegerType::get(lhs.getContext(), 32);
  return lhs == rhs && isa<FloatType>(lhs) ? lhs : Type();
}

int64_t dlc::lowestOf(Type integer) {
  return integer.isUnsignedInteger()
             ? 0
             : llvm::minIntN(integer.getIntOrFloatBitWidth());
}

int64_t dlc::highestOf(Type integer) {
  return lowestOf(integer) +
         int64_t(llvm::maxUIntN(integer.getIntOrFloatBitWidth()));
}
