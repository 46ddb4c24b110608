#include "Scalar.h"

#include "dlc/Dialect/Dialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;
using namespace dlc;

Scalar Scalar::constant(Emitter &builder, Type element, Scalar number) {
  if (!number.isLiteral())
    return number;
  Type type = scalarType(element);
  TypedAttr value;
  if (type.isFloat())
    value = builder.getFloatAttr(
        type, std::visit([](auto n) { return static_cast<double>(n); },
                         number.literal));
  else
    value = builder.getIntegerAttr(type,
                                   APInt(64, std::get<int64_t>(number.literal))
                                       .trunc(type.getIntOrFloatBitWidth()));
  return {builder, arith::ConstantOp::create(builder, value), element};
}

Scalar Scalar::like(Scalar number) const {
  return constant(*emitter, element, number);
}

Scalar Scalar::bitcast(Type to) const {
  if (scalarType(to) == result.getType())
    return {*emitter, result, to};
  return {*emitter, BitcastOp::create(*emitter, scalarType(to), result), to};
}

Scalar Scalar::signedBits() const {
  return bitcast(emitter->getIntegerType(width()));
}

Scalar Scalar::unsignedBits() const {
  return bitcast(emitter->getIntegerType(width(), /*isSigned=*/false));
}

Scalar Scalar::convert(Type to) const {
  Type type = scalarType(to);
  auto emit = [&]<typename Op>() -> Scalar {
    return {*emitter, Op::create(*emitter, type, result), to};
  };
  bool widens = type.getIntOrFloatBitWidth() > width();
  if (type == result.getType())
    return bitcast(to);
  if (isFloat() && to.isFloat())
    return widens ? emit.operator()<ExtFOp>() : emit.operator()<TruncFOp>();
  if (isFloat())
    return to.isUnsignedInteger() ? emit.operator()<FPToUIOp>()
                                  : emit.operator()<FPToSIOp>();
  if (to.isFloat())
    return isUnsigned() ? emit.operator()<UIToFPOp>()
                        : emit.operator()<SIToFPOp>();
  if (!widens)
    return emit.operator()<TruncIOp>();
  return isUnsigned() ? emit.operator()<ExtUIOp>() : emit.operator()<ExtSIOp>();
}

/// `a`, in the type of `b` if it has none of its own.
static Scalar typed(Scalar a, Scalar b) {
  return a.isLiteral() ? b.like(a) : a;
}

template <typename Signed, typename Unsigned = Signed>
static Scalar onIntegers(Scalar a, Scalar b) {
  a = typed(a, b);
  return a.isUnsigned() ? a.apply<Unsigned>(b) : a.apply<Signed>(b);
}

template <typename Float, typename Signed, typename Unsigned = Signed>
static Scalar onNumbers(Scalar a, Scalar b) {
  a = typed(a, b);
  return a.isFloat() ? a.apply<Float>(b) : onIntegers<Signed, Unsigned>(a, b);
}

Scalar dlc::operator-(Scalar a) {
  return a.isFloat() ? a.apply<NegFOp>() : 0 - a;
}
Scalar dlc::operator~(Scalar a) { return a ^ -1; }
Scalar dlc::operator+(Scalar a, Scalar b) {
  return onNumbers<AddFOp, AddIOp>(a, b);
}
Scalar dlc::operator-(Scalar a, Scalar b) {
  return onNumbers<SubFOp, SubIOp>(a, b);
}
Scalar dlc::operator*(Scalar a, Scalar b) {
  return onNumbers<MulFOp, MulIOp>(a, b);
}
Scalar dlc::operator/(Scalar a, Scalar b) {
  return onNumbers<DivFOp, DivSIOp, DivUIOp>(a, b);
}
Scalar dlc::operator%(Scalar a, Scalar b) {
  return onIntegers<RemSIOp, RemUIOp>(a, b);
}
Scalar dlc::operator&(Scalar a, Scalar b) { return onIntegers<AndIOp>(a, b); }
Scalar dlc::operator|(Scalar a, Scalar b) { return onIntegers<OrIOp>(a, b); }
Scalar dlc::operator^(Scalar a, Scalar b) { return onIntegers<XOrIOp>(a, b); }
Scalar dlc::operator<<(Scalar a, Scalar b) { return onIntegers<ShLIOp>(a, b); }
Scalar dlc::operator>>(Scalar a, Scalar b) {
  return onIntegers<ShRSIOp, ShRUIOp>(a, b);
}

static Scalar compare(Scalar a, Scalar b, CmpFPredicate onFloats,
                      CmpIPredicate onSigned, CmpIPredicate onUnsigned) {
  a = typed(a, b);
  Emitter &builder = a.builder();
  Value lhs = a.value(), rhs = a.like(b).value(), holds;
  if (a.isFloat())
    holds = CmpFOp::create(builder, onFloats, lhs, rhs);
  else
    holds = CmpIOp::create(builder, a.isUnsigned() ? onUnsigned : onSigned, lhs,
                           rhs);
  return {builder, holds, builder.getI1Type()};
}

using Floats = CmpFPredicate;
using Integers = CmpIPredicate;

Scalar dlc::operator==(Scalar a, Scalar b) {
  return compare(a, b, Floats::OEQ, Integers::eq, Integers::eq);
}
Scalar dlc::operator!=(Scalar a, Scalar b) {
  return compare(a, b, Floats::UNE, Integers::ne, Integers::ne);
}
Scalar dlc::operator<(Scalar a, Scalar b) {
  return compare(a, b, Floats::OLT, Integers::slt, Integers::ult);
}
Scalar dlc::operator<=(Scalar a, Scalar b) {
  return compare(a, b, Floats::OLE, Integers::sle, Integers::ule);
}
Scalar dlc::operator>(Scalar a, Scalar b) { return b < a; }
Scalar dlc::operator>=(Scalar a, Scalar b) { return b <= a; }

Scalar dlc::select(Scalar condition, Scalar onTrue, Scalar onFalse) {
  onTrue = typed(onTrue, onFalse);
  Value chosen =
      arith::SelectOp::create(condition.builder(), condition.value(),
                              onTrue.value(), onTrue.like(onFalse).value());
  return {condition.builder(), chosen, onTrue.type()};
}

Scalar dlc::maximum(Scalar a, Scalar b) {
  return onNumbers<MaximumFOp, MaxSIOp, MaxUIOp>(a, b);
}

Scalar dlc::minimum(Scalar a, Scalar b) {
  return onNumbers<MinimumFOp, MinSIOp, MinUIOp>(a, b);
}

Scalar dlc::abs(Scalar a) {
  if (a.isFloat())
    return a.apply<math::AbsFOp>();
  return a.isUnsigned() ? a : maximum(a, -a);
}

Scalar dlc::sqrt(Scalar a) { return a.apply<math::SqrtOp>(); }

Scalar dlc::roundEven(Scalar a) { return a.apply<math::RoundEvenOp>(); }

Scalar dlc::copySign(Scalar magnitude, Scalar sign) {
  return typed(magnitude, sign).apply<math::CopySignOp>(sign);
}

Scalar dlc::fma(Scalar a, Scalar b, Scalar addend) {
  return typed(a, b.isLiteral() ? addend : b).apply<math::FmaOp>(b, addend);
}

Scalar dlc::isFinite(Scalar a) { return abs(a) < HUGE_VAL; }

Scalar dlc::polynomial(Scalar x, ArrayRef<double> coefficients) {
  Scalar sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}
