// Each elementwise op as one `dlc.map`.
#include "Conversions.h"
#include "Exponentials.h"
#include "Functions.h"
#include "Lowering.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

static Scalar divide(Scalar a, Scalar b) {
  if (a.isFloat())
    return a / b;
  // Dividing by 0 or -1 may trap; multiplying by them gives what is defined.
  Scalar special = a.isUnsigned() ? b == 0 : (b + 1).unsignedBits() <= 1;
  return select(special, a * b, a / select(special, 1, b));
}

static Scalar shift(Scalar a, Scalar amount, bool left) {
  Scalar bits = a.unsignedBits(), safe = amount & (a.width() - 1);
  Scalar shifted = left ? bits << safe : bits >> safe;
  return select(amount.unsignedBits() < a.width(), shifted, 0);
}

static Scalar compare(Comparison predicate, Scalar a, Scalar b) {
  switch (predicate) {
  case Comparison::Eq:
    return a == b;
  case Comparison::Ne:
    return a != b;
  case Comparison::Lt:
    return a < b;
  case Comparison::Le:
    return a <= b;
  case Comparison::Gt:
    return a > b;
  case Comparison::Ge:
    return a >= b;
  }
  llvm_unreachable("unknown comparison");
}

/// The op's function of one element `in[i]` of each operand, if dlc has it.
static std::optional<Scalar> compute(Operation *op, ArrayRef<Scalar> in) {
  Scalar x = in.front(), y = in.back();
  Type result = tensorType(op->getResult(0)).getElementType();
  return llvm::TypeSwitch<Operation *, std::optional<Scalar>>(op)
      .Case([&](AddOp) { return x + y; })
      .Case([&](SubOp) { return x - y; })
      .Case([&](MulOp) { return x * y; })
      .Case([&](DivOp) { return divide(x, y); })
      .Case([&](MaxOp) { return maximum(x, y); })
      .Case([&](MinOp) { return minimum(x, y); })
      .Case([&](AndOp) { return x & y; })
      .Case([&](OrOp) { return x | y; })
      .Case([&](XorOp) { return x ^ y; })
      .Case([&](ShiftLeftOp) { return shift(x, y, /*left=*/true); })
      .Case([&](ShiftRightOp) { return shift(x, y, /*left=*/false); })
      .Case([&](NotOp) { return ~x; })
      .Case([&](NegOp) { return -x; })
      .Case([&](AbsOp) { return abs(x); })
      .Case([&](ReluOp) { return maximum(x, 0); })
      .Case([&](FloorOp) { return x.apply<math::FloorOp>(); })
      .Case([&](CeilOp) { return x.apply<math::CeilOp>(); })
      .Case([&](RoundOp) { return roundEven(x); })
      .Case([&](SqrtOp) { return sqrt(x); })
      .Case([&](ExpOp) { return exp(x); })
      .Case([&](Expm1Op) { return expm1(x); })
      .Case([&](LogOp) { return log(x); })
      .Case([&](Log1pOp) { return log1p(x); })
      .Case([&](TanhOp) { return tanh(x); })
      .Case([&](SigmoidOp) { return sigmoid(x); })
      .Case([&](ErfOp) { return erf(x); })
      .Case([&](SinOp) { return sin(x); })
      .Case([&](CosOp) { return cos(x); })
      .Case([&](AtanOp) { return atan(x); })
      .Case([&](PowOp) { return pow(x, y); })
      .Case([&](RemainderOp) { return remainder(x, y); })
      .Case([&](FmaOp) { return fma(in[0], in[1], in[2]); })
      .Case([&](SelectOp) { return select(in[0], in[1], in[2]); })
      .Case([&](CompareOp is) { return compare(is.getPredicate(), x, y); })
      .Case([&](CastOp) { return castTo(x, result); })
      .Case([&](BitcastOp) { return x.bitcast(result); })
      .Case([&](QuantizeOp quantize) {
        return toLevel(quantize, x, in[1], in[2]);
      })
      .Case([&](DequantizeOp) { return fromLevel(x, in[1], in[2]); })
      .Default(std::nullopt);
}

Value dlc::batchNormFactor(Emitter &builder, BatchNormOp norm) {
  MapBuilder map(builder, norm.getScale().getType());
  Scalar scale = map.read(norm.getScale());
  Scalar variance = map.read(norm.getVariance());
  return map.yield(scale /
                   sqrt(variance + norm.getEpsilon().convertToDouble()));
}

/// The mean is subtracted first, so that a large one cancels exactly.
static Value normalize(Emitter &builder, BatchNormOp norm) {
  Value factors = batchNormFactor(builder, norm);
  MapBuilder map(builder, norm.getType());
  Scalar x = map.read(norm.getInput());
  Scalar centered = x - map.readAlong(norm.getMean(), 1);
  Scalar factor = map.readAlong(factors, 1);
  return map.yield(fma(centered, factor, map.readAlong(norm.getShift(), 1)));
}

Lowered dlc::lowerElementwise(Emitter &builder, Operation *op) {
  if (auto norm = dyn_cast<BatchNormOp>(op))
    return normalize(builder, norm);
  if (!op->hasTrait<Pointwise>())
    return Value();
  MapBuilder map(builder, tensorType(op->getResult(0)));
  auto elements = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return map.read(operand); });
  if (std::optional<Scalar> result = compute(op, elements))
    return map.yield(*result);
  return emitError(op->getLoc())
         << op->getName() << " from " << elements.front().type() << " to "
         << tensorType(op->getResult(0)).getElementType()
         << " is not supported";
}
