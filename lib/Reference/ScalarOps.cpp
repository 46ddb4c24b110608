#include "ScalarOps.h"

#include "Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <bit>

using namespace mlir;
using namespace dlc::reference;

namespace {

/// Reads bits as a float, as an unsigned integer, or as a signed one.
template <typename T> T decode(uint64_t bits, unsigned width) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  else if constexpr (std::is_same_v<T, int64_t>)
    return static_cast<int64_t>(bits << (64 - width)) >> (64 - width);
  else
    return std::bit_cast<T>(bits);
}

uint64_t encode(float value) { return std::bit_cast<uint32_t>(value); }
uint64_t encode(double value) { return std::bit_cast<uint64_t>(value); }
uint64_t encode(std::integral auto value) { return value; }

/// One op at each point of a chunk.
struct Application {
  Operation *op;
  ArrayRef<const Bits *> operands;
  Bits *results;
  int count;

  unsigned operandWidth() const {
    return op->getOperand(0).getType().getIntOrFloatBitWidth();
  }

  /// Sets a result to `function` of the one or two operands, read as `T`.
  template <typename T, typename Function>
  void apply(Function function, int result = 0) const {
    unsigned width = operandWidth();
    auto mask = llvm::maskTrailingOnes<uint64_t>(
        op->getResult(result).getType().getIntOrFloatBitWidth());
    const Bits &a = *operands.front(), &b = *operands.back();
    Bits &out = results[result];
    for (int i = 0, size = count; i < size; ++i)
      if constexpr (std::is_invocable_v<Function, T, T>)
        out[i] = mask & encode(function(decode<T>(a[i], width),
                                        decode<T>(b[i], width)));
      else
        out[i] = mask & encode(function(decode<T>(a[i], width)));
  }

  /// Applies `function` if the op is one of `Ops`.
  template <typename T, typename... Ops, typename Function>
  bool define(Function function) const {
    if (isa<Ops...>(op))
      apply<T>(function);
    return isa<Ops...>(op);
  }
};

} // namespace

template <typename T>
static bool compareFloats(arith::CmpFPredicate predicate, T a, T b) {
  using enum arith::CmpFPredicate;
  if (std::isnan(a) || std::isnan(b))
    return llvm::is_contained({UEQ, UGT, UGE, ULT, ULE, UNE, UNO, AlwaysTrue},
                              predicate);
  if (llvm::is_contained({ORD, AlwaysTrue}, predicate))
    return true;
  if (a == b)
    return llvm::is_contained({OEQ, OGE, OLE, UEQ, UGE, ULE}, predicate);
  return a < b ? llvm::is_contained({OLT, OLE, ONE, ULT, ULE, UNE}, predicate)
               : llvm::is_contained({OGT, OGE, ONE, UGT, UGE, UNE}, predicate);
}

/// Extending the sign keeps the unsigned order too.
static bool compareIntegers(arith::CmpIPredicate predicate, int64_t a,
                            int64_t b) {
  using enum arith::CmpIPredicate;
  if (a == b)
    return llvm::is_contained({eq, sle, sge, ule, uge}, predicate);
  if (llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return (a < b) == llvm::is_contained({slt, sle}, predicate);
  if (llvm::is_contained({ult, ule, ugt, uge}, predicate))
    return (static_cast<uint64_t>(a) < static_cast<uint64_t>(b)) ==
           llvm::is_contained({ult, ule}, predicate);
  return predicate == ne;
}

template <typename T> static bool runFma(const Application &at) {
  std::array<Column<T>, 3> values;
  for (auto [column, bits] : llvm::zip_equal(values, at.operands))
    for (int i = 0; i < at.count; ++i)
      column[i] = decode<T>((*bits)[i], 0);
  multiplyAdd(values[0].data(), values[1].data(), values[2].data(), at.count);
  for (int i = 0; i < at.count; ++i)
    (*at.results)[i] = encode(values[2][i]);
  return true;
}

template <typename T> static bool runOnFloats(const Application &at) {
  using namespace arith;
  using namespace math;
  if (isa<FmaOp>(at.op))
    return runFma<T>(at);
  if (auto compare = dyn_cast<CmpFOp>(at.op))
    return at.define<T, CmpFOp>([predicate = compare.getPredicate()](T a, T b) {
      return compareFloats(predicate, a, b);
    });
  return at.define<T, AddFOp>([](T a, T b) { return a + b; }) ||
         at.define<T, SubFOp>([](T a, T b) { return a - b; }) ||
         at.define<T, MulFOp>([](T a, T b) { return a * b; }) ||
         at.define<T, DivFOp>([](T a, T b) { return a / b; }) ||
         at.define<T, MaximumFOp>([](T a, T b) { return maximum(a, b); }) ||
         at.define<T, MinimumFOp>([](T a, T b) { return minimum(a, b); }) ||
         at.define<T, CopySignOp>(
             [](T a, T b) { return std::copysign(a, b); }) ||
         at.define<T, NegFOp>([](T a) { return -a; }) ||
         at.define<T, AbsFOp>([](T a) { return std::abs(a); }) ||
         at.define<T, SqrtOp>([](T a) { return std::sqrt(a); }) ||
         at.define<T, FloorOp>([](T a) { return std::floor(a); }) ||
         at.define<T, CeilOp>([](T a) { return std::ceil(a); }) ||
         at.define<T, TruncOp>([](T a) { return std::trunc(a); }) ||
         at.define<T, RoundEvenOp>([](T a) { return std::rint(a); }) ||
         at.define<T, ExtFOp>([](T a) { return static_cast<double>(a); }) ||
         at.define<T, TruncFOp>([](T a) { return static_cast<float>(a); }) ||
         at.define<T, FPToSIOp>([](T a) {
           return a >= -0x1p63 && a < 0x1p63 ? static_cast<int64_t>(a) : 0;
         }) ||
         at.define<T, FPToUIOp>([](T a) {
           return a > -1 && a < 0x1p64 ? static_cast<uint64_t>(a) : 0;
         });
}

template <typename Float> static bool runToFloat(const Application &at) {
  auto convert = [](auto a) { return static_cast<Float>(a); };
  return at.define<int64_t, arith::SIToFPOp>(convert) ||
         at.define<uint64_t, arith::UIToFPOp>(convert);
}

static bool runOnIntegers(const Application &at) {
  using namespace arith;
  using U = uint64_t;
  using S = int64_t;
  if (auto compare = dyn_cast<CmpIOp>(at.op))
    return at.define<S, CmpIOp>([predicate = compare.getPredicate()](S a, S b) {
      return compareIntegers(predicate, a, b);
    });
  if (isa<MulUIExtendedOp>(at.op))
    at.apply<U>(
        [width = at.operandWidth()](U a, U b) {
          return static_cast<U>(static_cast<__uint128_t>(a) * b >> width);
        },
        /*result=*/1);
  return at.define<U, AddIOp>([](U a, U b) { return a + b; }) ||
         at.define<U, SubIOp>([](U a, U b) { return a - b; }) ||
         at.define<U, MulIOp, MulUIExtendedOp>(
             [](U a, U b) { return a * b; }) ||
         at.define<U, AndIOp>([](U a, U b) { return a & b; }) ||
         at.define<U, OrIOp>([](U a, U b) { return a | b; }) ||
         at.define<U, XOrIOp>([](U a, U b) { return a ^ b; }) ||
         at.define<U, ShLIOp>([](U a, U b) { return a << (b & 63); }) ||
         at.define<U, ShRUIOp>([](U a, U b) { return a >> (b & 63); }) ||
         at.define<S, ShRSIOp>([](S a, S b) { return a >> (b & 63); }) ||
         at.define<U, MaxUIOp>([](U a, U b) { return std::max(a, b); }) ||
         at.define<U, MinUIOp>([](U a, U b) { return std::min(a, b); }) ||
         at.define<S, MaxSIOp>([](S a, S b) { return std::max(a, b); }) ||
         at.define<S, MinSIOp>([](S a, S b) { return std::min(a, b); }) ||
         at.define<U, ExtUIOp, TruncIOp>([](U a) { return a; }) ||
         at.define<S, ExtSIOp>([](S a) { return a; }) ||
         at.define<U, DivUIOp>([](U a, U b) { return b == 0 ? 0 : a / b; }) ||
         at.define<U, RemUIOp>([](U a, U b) { return b == 0 ? 0 : a % b; }) ||
         at.define<S, DivSIOp>([](S a, S b) -> U {
           return b == 0 || b == -1 ? static_cast<U>(a) * b : a / b;
         }) ||
         at.define<S, RemSIOp>(
             [](S a, S b) { return b == 0 || b == -1 ? 0 : a % b; });
}

static uint64_t bitsOf(arith::ConstantOp constant) {
  if (auto number = dyn_cast<FloatAttr>(constant.getValue()))
    return number.getValue().bitcastToAPInt().getZExtValue();
  return cast<IntegerAttr>(constant.getValue()).getValue().getZExtValue();
}

/// The ops that move bits without reading them as numbers.
static bool runOnBits(const Application &at) {
  Bits &result = *at.results;
  if (auto constant = dyn_cast<arith::ConstantOp>(at.op))
    result.fill(bitsOf(constant));
  else if (isa<arith::BitcastOp>(at.op))
    result = *at.operands[0];
  else if (isa<arith::SelectOp>(at.op))
    for (int i = 0; i < at.count; ++i)
      result[i] = (*at.operands[(*at.operands[0])[i] ? 1 : 2])[i];
  else
    return false;
  return true;
}

static float widenHalf(uint64_t bits) {
  int exponent = static_cast<int>(bits >> 10 & 31);
  auto fraction = static_cast<float>(bits & 1023);
  float magnitude = exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                    : exponent == 0
                        ? fraction * 0x1p-24F
                        : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

static bool runOnNumbers(const Application &at) {
  Type from = at.op->getOperand(0).getType();
  Type to = at.op->getResult(0).getType();
  if (from.isF16())
    return to.isF32() ? at.define<uint64_t, arith::ExtFOp>(widenHalf)
                      : at.define<uint64_t, arith::ExtFOp>([](uint64_t bits) {
                          return static_cast<double>(widenHalf(bits));
                        });
  if (from.isFloat())
    return from.isF32() ? runOnFloats<float>(at) : runOnFloats<double>(at);
  if (to.isFloat())
    return to.isF32() ? runToFloat<float>(at) : runToFloat<double>(at);
  return runOnIntegers(at);
}

void dlc::reference::runScalarOp(Operation *op, ArrayRef<const Bits *> operands,
                                 Bits *results, int count) {
  Application at{op, operands, results, count};
  if (!runOnBits(at) && !runOnNumbers(at))
    llvm::reportFatalInternalError("the interpreter lacks " +
                                   op->getName().getStringRef());
}
