// Scalar expressions for the body of a `dlc.map`, written as C++ expressions.
#ifndef DLC_LIB_TRANSFORMS_SCALAR_H
#define DLC_LIB_TRANSFORMS_SCALAR_H

#include "mlir/IR/Builders.h"

#include <variant>

namespace dlc {

using Emitter = mlir::ImplicitLocOpBuilder;

/// A value in a map's body. Each operator emits one `arith` op, chosen by the
/// element type. A C++ number converts to a Scalar and takes the type of the
/// other operand. C++ leaves the order of a call's arguments open, so the order
/// of the emitted ops may vary with the C++ compiler; their values do not.
class Scalar {
public:
  /// `element` is a tensor's element type, so it tells unsigned from signed.
  Scalar(Emitter &builder, mlir::Value value, mlir::Type element)
      : emitter(&builder), result(value), element(element) {}
  // NOLINTBEGIN(google-explicit-constructor)
  Scalar(double number) : literal(number) {}
  Scalar(std::integral auto number) : literal(static_cast<int64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  static Scalar constant(Emitter &builder, mlir::Type element, Scalar number);
  /// `number` in this value's type. One that has a type already stays.
  Scalar like(Scalar number) const;

  bool isLiteral() const { return !result; }
  Emitter &builder() const { return *emitter; }
  mlir::Value value() const { return result; }
  mlir::Type type() const { return element; }
  unsigned width() const { return result.getType().getIntOrFloatBitWidth(); }
  bool isFloat() const { return element.isFloat(); }
  bool isUnsigned() const {
    return element.isUnsignedInteger() || element.isInteger(1);
  }

  /// Emits `Op` on this value and `others`, for a result of this value's type.
  template <typename Op, typename... Others>
  Scalar apply(const Others &...others) const {
    return {*emitter, Op::create(*emitter, result, like(others).result...),
            element};
  }

  /// The same bits as another type of the same width.
  Scalar bitcast(mlir::Type to) const;
  Scalar signedBits() const;
  Scalar unsignedBits() const;
  /// As C++ converts, so a float must fit the integer type that it goes to.
  Scalar convert(mlir::Type to) const;

private:
  Emitter *emitter = nullptr;
  mlir::Value result;
  mlir::Type element;
  std::variant<int64_t, double> literal;
};

Scalar operator-(Scalar a);
Scalar operator~(Scalar a);
Scalar operator+(Scalar a, Scalar b);
Scalar operator-(Scalar a, Scalar b);
Scalar operator*(Scalar a, Scalar b);
/// An integer division must neither be by zero nor overflow.
Scalar operator/(Scalar a, Scalar b);
/// For integers, with the same conditions.
Scalar operator%(Scalar a, Scalar b);
Scalar operator&(Scalar a, Scalar b);
Scalar operator|(Scalar a, Scalar b);
Scalar operator^(Scalar a, Scalar b);
/// The amount must be below the width. `>>` keeps a signed value's sign.
Scalar operator<<(Scalar a, Scalar b);
Scalar operator>>(Scalar a, Scalar b);

/// With a NaN, only `!=` holds.
Scalar operator==(Scalar a, Scalar b);
Scalar operator!=(Scalar a, Scalar b);
Scalar operator<(Scalar a, Scalar b);
Scalar operator<=(Scalar a, Scalar b);
Scalar operator>(Scalar a, Scalar b);
Scalar operator>=(Scalar a, Scalar b);

/// At least one of the two values must have a type.
Scalar select(Scalar condition, Scalar onTrue, Scalar onFalse);
Scalar maximum(Scalar a, Scalar b);
Scalar minimum(Scalar a, Scalar b);
Scalar abs(Scalar a);
Scalar sqrt(Scalar a);
Scalar roundEven(Scalar a);
Scalar copySign(Scalar magnitude, Scalar sign);
Scalar fma(Scalar a, Scalar b, Scalar addend);
Scalar isFinite(Scalar a);

/// Horner's rule. The constant term comes first.
Scalar polynomial(Scalar x, llvm::ArrayRef<double> coefficients);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_SCALAR_H
