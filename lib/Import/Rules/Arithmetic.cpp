// Elementwise arithmetic, logic and comparisons.
#include "Rules.h"

#include <numbers>

using namespace mlir;

namespace dlc::importer {

/// Before opset 7, `axis` says where the second operand's axes line up, and
/// `broadcast` only permits shapes that differ.
template <auto Function> static Tensor binaryRule(Node &node) {
  Tensor a = node.input(0);
  Tensor b = node.input(1);
  if (node.opset() < 7)
    node.ignore("broadcast");
  if (node.opset() < 7 && node.has("axis"))
    b = b.unsqueeze(-1, a.rank() - a.axis(node.integer("axis")) - b.rank());
  return Function(a, b);
}

template <auto Function> static Tensor variadicRule(Node &node) {
  Tensor result = node.input(0);
  for (int index = 1; index < node.inputCount(); ++index)
    result = Function(result, node.input(index));
  return result;
}

static Tensor importMean(Node &node) {
  return variadicRule<std::plus{}>(node) / node.inputCount();
}

static Tensor larger(Tensor a, Tensor b) { return max(a, b); }
static Tensor smaller(Tensor a, Tensor b) { return min(a, b); }

static Tensor equalOfAnyType(Tensor a, Tensor b) {
  return a.isBool() ? ~(a ^ b) : equal(a, b);
}

/// By squaring. A negative power is the quotient rounded toward zero.
static Tensor integerPower(Tensor base, Tensor exponent) {
  Tensor result = base.scalar(1);
  Tensor square = base;
  Tensor rest = exponent;
  for (unsigned bit = 0; bit < exponent.element().getIntOrFloatBitWidth();
       ++bit) {
    result = where(equal(rest & 1, 0), result, result * square);
    square = square * square;
    rest =
        graphOf(base).infer<ShiftRightOp>(Value(rest), Value(rest.scalar(1)));
  }
  return where((exponent < 0) & unequal(abs(base), 1), 0, result);
}

/// Whether converting `x` to the float `type` is sure to change no value.
static bool convertsExactly(Tensor x, Type type) {
  unsigned width = x.element().getIntOrFloatBitWidth();
  unsigned digits = cast<FloatType>(type).getFPMantissaWidth();
  if (width <= (x.isFloat() ? type.getIntOrFloatBitWidth() : digits))
    return true;
  if (graphOf(x).isSized(x))
    graphOf(x).refuseUnknown(x, "an exponent of a wider type");
  if (!graphOf(x).isKnown(x) || x.size().lowest() > kMaxComputedElements)
    return false;
  return llvm::all_of(graphOf(x).knownFloats(x), [](double value) {
    return std::abs(value) <= 0x1p24 && static_cast<float>(value) == value;
  });
}

/// A rounded exponent would be another power, and may have another sign.
static Tensor floatPower(Tensor base, Tensor exponent) {
  if (convertsExactly(exponent, base.element()))
    return pow(base, exponent.to(base.element()));
  Type f64 = graphOf(base).getF64Type();
  Tensor y = pow(base.to(f64), exponent.to(f64)).to(base.element());
  if (!exponent.element().isInteger(64))
    return y;
  // From 2^53 on, every f64 is even.
  Tensor wasOdd = (abs(exponent.to(f64)) >= 0x1p53) & equal(exponent & 1, 1);
  return where(wasOdd & ((base < 0) | (1 / base < 0)), -y, y);
}

static Tensor power(Tensor base, Tensor exponent) {
  Graph &graph = graphOf(base);
  // Norms and Gelu spell their squares and cubes as powers.
  bool mayBeScalar =
      !surely::unequal(exponent.size(), 1) && exponent.rank() <= base.rank();
  if (mayBeScalar && graph.isSized(exponent) && base.isFloat())
    graph.refuseUnknown(exponent, "an exponent that decides the rounding");
  if (mayBeScalar && graph.isKnown(exponent)) {
    double known = graph.knownFloats(exponent).front();
    if (known == 2)
      return base * base;
    if (known == 3)
      return base * base * base;
  }
  if (base.isFloat())
    return floatPower(base, exponent);
  if (!exponent.isFloat())
    return integerPower(base, exponent);
  Type f64 = graph.getF64Type();
  Tensor isWhole = equal(floor(exponent), exponent) & (abs(exponent) < 0x1p63);
  return where(isWhole, integerPower(base, exponent.to(graph.getI64Type())),
               pow(base.to(f64), exponent.to(f64)).to(base.element()));
}

static Tensor importMod(Node &node) {
  Tensor divisor = node.input(1);
  Tensor rest = node.input(0) % divisor;
  if (node.flag("fmod"))
    return rest;
  rest = where(unequal(rest, 0) & ((rest < 0) ^ (divisor < 0)), rest + divisor,
               rest);
  // A zero has the divisor's sign too.
  return rest.isFloat() ? where(divisor < 0, -(0 - rest), rest + 0) : rest;
}

static Tensor importBitShift(Node &node) {
  Tensor bits = node.input(0);
  Value amount = node.input(1);
  // Unlike other choices, it has no default.
  node.string("direction");
  if (node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT")
    return node.graph().infer<ShiftLeftOp>(Value(bits), amount);
  auto shifted = [&](Value x) {
    return node.graph().infer<ShiftRightOp>(x, amount);
  };
  if (bits.element().isUnsignedInteger())
    return shifted(bits);
  return where(bits < 0, ~shifted(~bits), shifted(bits));
}

static Tensor importClip(Node &node) {
  Tensor x = node.input(0);
  if (node.opset() < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return min(max(x, node.number("min", -kLargest)),
               node.number("max", kLargest));
  }
  if (node.hasInput(1))
    x = max(x, node.input(1).reshape({}));
  return node.hasInput(2) ? min(x, node.input(2).reshape({})) : x;
}

static Tensor importIsInf(Node &node) {
  Tensor x = node.input(0);
  auto equalsIf = [&](StringRef side, double infinity) {
    return equal(x, node.flag(side, true) ? infinity : std::nan(""));
  };
  return equalsIf("detect_positive", kInfinity) |
         equalsIf("detect_negative", -kInfinity);
}

static Tensor isNan(Tensor x) { return unequal(x, x); }
static Tensor reciprocal(Tensor x) { return 1 / x; }
static Tensor sign(Tensor x) { return where(x > 0, 1, where(x < 0, -1, x)); }
static Tensor tan(Tensor x) { return sin(x) / cos(x); }
static Tensor asin(Tensor x) { return atan(x / sqrt((1 - x) * (1 + x))); }
static Tensor acos(Tensor x) { return 2 * atan(sqrt((1 - x) / (1 + x))); }

/// An odd function of `x`, given its value at `|x|`. Zero keeps its sign.
static Tensor odd(Tensor x, Tensor magnitude) {
  return where(x < 0, -magnitude, where(equal(x, 0), x, magnitude));
}

/// Past this, `exp(-x)` no longer counts beside `exp(x)`, even in f64.
constexpr double kOneSidedExp = 40;
/// Past this, 1 no longer counts beside `x`, even in f64.
constexpr double kHuge = 0x1p56;

/// `exp(x) / 2`, which is still finite where `exp(x)` has just overflowed.
static Tensor halfExp(Tensor x) {
  Tensor root = exp(x * 0.5);
  return root * 0.5 * root;
}

// The branch that `where` discards is clamped, to keep its gradient finite.
static Tensor sinh(Tensor x) {
  Tensor a = abs(x);
  Tensor e = expm1(min(a, kOneSidedExp + 1));
  return odd(x, where(a > kOneSidedExp, halfExp(a), (e + e / (e + 1)) * 0.5));
}

static Tensor cosh(Tensor x) {
  Tensor a = abs(x);
  Tensor e = exp(min(a, kOneSidedExp + 1));
  return where(a > kOneSidedExp, halfExp(a), (e + 1 / e) * 0.5);
}

/// `log(1 + excess)` for the inverse hyperbolic functions, or `log(2 * x)`
/// where `excess` would overflow.
static Tensor logOfSum(Tensor x, Tensor excess) {
  Tensor huge = x > kHuge;
  Tensor logarithm = log1p(where(huge, x, excess));
  return where(huge, logarithm + std::numbers::ln2, logarithm);
}

static Tensor asinh(Tensor x) {
  Tensor a = abs(x);
  return odd(x, logOfSum(a, a + a * a / (1 + sqrt(1 + a * a))));
}

static Tensor acosh(Tensor x) {
  return logOfSum(x, (x - 1) + sqrt(x - 1) * sqrt(x + 1));
}

static Tensor atanh(Tensor x) {
  Tensor a = abs(x);
  return odd(x, log1p(a / (1 - a) * 2) * 0.5);
}

static Tensor importWhere(Node &node) {
  return where(node.stored(0), node.stored(1), node.stored(2));
}

Rules arithmeticRules() {
  return {
      {"Abs", unaryRule<abs>},
      {"Acos", unaryRule<acos>},
      {"Acosh", unaryRule<acosh>},
      {"Add", binaryRule<std::plus{}>},
      {"And", binaryRule<std::bit_and{}>},
      {"Asin", unaryRule<asin>},
      {"Asinh", unaryRule<asinh>},
      {"Atan", unaryRule<atan>},
      {"Atanh", unaryRule<atanh>},
      {"BitShift", importBitShift},
      {"BitwiseAnd", binaryRule<std::bit_and{}>},
      {"BitwiseNot", unaryRule<(operator~)>},
      {"BitwiseOr", binaryRule<std::bit_or{}>},
      {"BitwiseXor", binaryRule<std::bit_xor{}>},
      {"Ceil", unaryRule<ceil>},
      {"Clip", importClip},
      {"Cos", unaryRule<cos>},
      {"Cosh", unaryRule<cosh>},
      {"Div", binaryRule<std::divides{}>},
      {"Equal", binaryRule<equalOfAnyType>},
      {"Erf", unaryRule<erf>},
      {"Exp", unaryRule<exp>},
      {"Floor", unaryRule<floor>},
      {"Greater", binaryRule<std::greater{}>},
      {"GreaterOrEqual", binaryRule<std::greater_equal{}>},
      {"IsInf", importIsInf},
      {"IsNaN", unaryRule<isNan>},
      {"Less", binaryRule<std::less{}>},
      {"LessOrEqual", binaryRule<std::less_equal{}>},
      {"Log", unaryRule<log>},
      {"Max", variadicRule<larger>},
      {"Mean", importMean},
      {"Min", variadicRule<smaller>},
      {"Mod", importMod},
      {"Mul", binaryRule<std::multiplies{}>},
      {"Neg", unaryRule<(operator-)>},
      {"Not", unaryRule<(operator~)>},
      {"Or", binaryRule<std::bit_or{}>},
      {"Pow", binaryRule<power>},
      {"Reciprocal", unaryRule<reciprocal>},
      {"Round", unaryRule<round>},
      {"Sign", unaryRule<sign>},
      {"Sin", unaryRule<sin>},
      {"Sinh", unaryRule<sinh>},
      {"Sqrt", unaryRule<sqrt>},
      {"Sub", binaryRule<std::minus{}>},
      {"Sum", variadicRule<std::plus{}>},
      {"Tan", unaryRule<tan>},
      {"Where", importWhere},
      {"Xor", binaryRule<std::bit_xor{}>},
  };
}

} // namespace dlc::importer
