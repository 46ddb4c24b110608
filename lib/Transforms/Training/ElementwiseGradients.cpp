// The gradients of elementwise ops. At a kink they follow PyTorch.
#include "Autodiff.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace dlc;

using PerOperand = SmallVector<Tensor, 3>;

/// A tie is shared, unless one side is a fixed bound.
static PerOperand extreme(const Backward &at, bool isMax) {
  Tensor a = at.x(0), b = at.x(1), dy = at.dy;
  if (at.needs(0) && at.needs(1))
    dy = where(equal(a, b), dy * 0.5, dy);
  return {where(isMax ? a < b : a > b, 0, dy),
          where(isMax ? b < a : b > a, 0, dy)};
}

static PerOperand power(const Backward &at) {
  Tensor base = at.x(0), exponent = at.x(1);
  Tensor slope = exponent * pow(base, exponent - 1);
  Tensor flat = equal(base, 0) & (exponent >= 0);
  return {where(equal(exponent, 0), 0, at.dy * slope),
          where(flat, 0, at.dy * at.y * log(base))};
}

/// In the result's shape; a null one for an operand that holds no floats.
static std::optional<PerOperand> gradientsOf(const Backward &at) {
  Tensor x = at.x(0), other = at.x(at.op->getNumOperands() > 1 ? 1 : 0);
  Tensor y = at.y, dy = at.dy;
  using Each = PerOperand;
  return llvm::TypeSwitch<Operation *, std::optional<Each>>(at.op)
      .Case([&](AddOp) { return Each{dy, dy}; })
      .Case([&](SubOp) { return Each{dy, -dy}; })
      .Case([&](MulOp) { return Each{dy * other, dy * x}; })
      .Case([&](DivOp) { return Each{dy / other, -dy * y / other}; })
      .Case([&](FmaOp) { return Each{dy * other, dy * x, dy}; })
      .Case([&](RemainderOp) { return Each{dy, dy * round((y - x) / other)}; })
      .Case<MaxOp, MinOp>([&](auto) { return extreme(at, isa<MaxOp>(at.op)); })
      .Case([&](PowOp) { return power(at); })
      .Case(
          [&](SelectOp) { return Each{{}, where(x, dy, 0), where(x, 0, dy)}; })
      .Case([&](NegOp) { return Each{-dy}; })
      .Case([&](AbsOp) { return Each{where(x > 0, dy, where(x < 0, -dy, 0))}; })
      .Case([&](ReluOp) { return Each{where(y <= 0, 0, dy)}; })
      .Case<FloorOp, CeilOp, RoundOp>(
          [&](auto) { return Each{dy.scalar(0).broadcast(dy.shape())}; })
      .Case([&](SqrtOp) { return Each{dy / (y * 2)}; })
      .Case([&](ExpOp) { return Each{dy * y}; })
      .Case([&](Expm1Op) { return Each{dy * (y + 1)}; })
      .Case([&](LogOp) { return Each{dy / x}; })
      .Case([&](Log1pOp) { return Each{dy / (x + 1)}; })
      .Case([&](TanhOp) { return Each{dy * fma(-y, y, 1)}; })
      .Case([&](SigmoidOp) { return Each{dy * y * (1 - y)}; })
      .Case([&](ErfOp) {
        return Each{dy * exp(-x * x) * (2 * std::numbers::inv_sqrtpi)};
      })
      .Case([&](SinOp) { return Each{dy * cos(x)}; })
      .Case([&](CosOp) { return Each{-dy * sin(x)}; })
      .Case([&](AtanOp) { return Each{dy / fma(x, x, 1)}; })
      .Case([&](CastOp) { return Each{dy.to(x.element())}; })
      .Case([&](BroadcastOp) { return Each{dy}; })
      .Default(std::nullopt);
}

/// With given statistics, which are operands like any other.
static void differentiate(const Backward &at, BatchNormOp norm) {
  int64_t rank = at.y.rank();
  Tensor scale = at.x(1), mean = at.x(3);
  Tensor spread = at.x(4) + norm.getEpsilon().convertToDouble();
  Tensor factor = at.tensor(batchNormFactor(at.builder(), norm));
  Tensor dShift = at.sumPerChannel(at.dy);
  Tensor dScale = at.sumPerChannel(at.dy * (at.x() - mean.along(0, rank - 1))) /
                  sqrt(spread);
  at.give(0, at.dy * factor.along(0, rank - 1));
  at.give(1, dScale);
  at.give(2, dShift);
  at.give(3, -dShift * factor);
  at.give(4, dScale * scale / spread * -0.5);
}

bool dlc::differentiateElementwise(const Backward &at) {
  if (auto norm = dyn_cast<BatchNormOp>(at.op)) {
    ::differentiate(at, norm);
    return true;
  }
  std::optional<PerOperand> gradients = gradientsOf(at);
  if (!gradients)
    return false;
  for (auto [operand, gradient] : llvm::enumerate(*gradients))
    at.giveBroadcast(operand, gradient);
  return true;
}
