// The gradients of elementwise ops. At a kink they follow PyTorch.
#include "Autodiff.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace dlc;

using enum Comparison;
using PerOperand = SmallVector<Tensor, 3>;

/// A tie is shared, unless one side is a fixed bound.
static PerOperand extreme(const Backward &at, Comparison loses) {
  Tensor a = at.x(0), b = at.x(1), zero = at.dy.with(0), dy = at.dy;
  if (at.needs(0) && at.needs(1))
    dy = (dy * 0.5).where(a.is(Eq, b), dy);
  return {zero.where(a.is(loses, b), dy), zero.where(b.is(loses, a), dy)};
}

static PerOperand power(const Backward &at) {
  Tensor base = at.x(0), exponent = at.x(1), zero = at.dy.with(0);
  Tensor slope = exponent * base.apply<PowOp>(exponent - 1);
  Tensor flat = base.is(Eq, 0).apply<AndOp>(exponent.is(Ge, 0));
  return {zero.where(exponent.is(Eq, 0), at.dy * slope),
          zero.where(flat, at.dy * at.y * base.apply<LogOp>())};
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
      .Case([&](RemainderOp) {
        return Each{dy, dy * ((y - x) / other).apply<RoundOp>()};
      })
      .Case([&](MaxOp) { return extreme(at, Lt); })
      .Case([&](MinOp) { return extreme(at, Gt); })
      .Case([&](PowOp) { return power(at); })
      .Case([&](SelectOp) {
        return Each{{}, dy.where(x, 0), dy.with(0).where(x, dy)};
      })
      .Case([&](NegOp) { return Each{-dy}; })
      .Case([&](AbsOp) {
        return Each{dy.where(x.is(Gt, 0), (-dy).where(x.is(Lt, 0), 0))};
      })
      .Case([&](ReluOp) { return Each{dy.with(0).where(y.is(Le, 0), dy)}; })
      .Case<FloorOp, CeilOp, RoundOp>(
          [&](auto) { return Each{dy.with(0).broadcast(dy.shape())}; })
      .Case([&](SqrtOp) { return Each{dy / (y * 2)}; })
      .Case([&](ExpOp) { return Each{dy * y}; })
      .Case([&](Expm1Op) { return Each{dy * (y + 1)}; })
      .Case([&](LogOp) { return Each{dy / x}; })
      .Case([&](Log1pOp) { return Each{dy / (x + 1)}; })
      .Case([&](TanhOp) { return Each{dy * (-y).apply<FmaOp>(y, 1)}; })
      .Case([&](SigmoidOp) { return Each{dy * y * (1 - y)}; })
      .Case([&](ErfOp) {
        return Each{dy * (-x * x).apply<ExpOp>() *
                    (2 * std::numbers::inv_sqrtpi)};
      })
      .Case([&](SinOp) { return Each{dy * x.apply<CosOp>()}; })
      .Case([&](CosOp) { return Each{-dy * x.apply<SinOp>()}; })
      .Case([&](AtanOp) { return Each{dy / x.apply<FmaOp>(x, 1)}; })
      .Case([&](CastOp) { return Each{dy.cast(x.type().getElementType())}; })
      .Case([&](BroadcastOp) { return Each{dy}; })
      .Default(std::nullopt);
}

/// With given statistics, which are operands like any other.
static void differentiate(const Backward &at, BatchNormOp norm) {
  int64_t rank = at.y.rank();
  Tensor scale = at.x(1), mean = at.x(3);
  Tensor spread = at.x(4) + norm.getEpsilon().convertToDouble();
  Tensor factor = at.y.with(batchNormFactor(at.builder(), norm));
  Tensor dShift = at.sumPerChannel(at.dy);
  Tensor dScale =
      at.sumPerChannel(at.dy * (at.x() - mean.alongChannels(rank))) /
      spread.apply<SqrtOp>();
  at.give(0, at.dy * factor.alongChannels(rank));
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
