#include "RealExtent.h"

#include <cmath>

namespace dlc::importer {

/// Up to here an f32 holds every integer, and trying them all is quick.
constexpr int64_t kLargestTried = int64_t{1} << 24;
constexpr int64_t kLargestDenominator = 4096;
constexpr size_t kMaxSteps = 16;

RealExtent::RealExtent(Extent whole, bool isSingle) {
  if (whole.isFixed()) {
    constant = isSingle ? static_cast<float>(whole.fixed())
                        : static_cast<double>(whole.fixed());
    return;
  }
  base = whole;
  if (isSingle && std::max(-whole.lowest(), whole.highest()) > kLargestTried)
    steps.push_back({Multiply, 1, isSingle});
}

// On f32 operands, rounding to f64 first does not change the f32 result.
double RealExtent::Step::operator()(double value) const {
  value = operation == Add        ? value + operand
          : operation == Multiply ? value * operand
                                  : value / operand;
  return isSingle ? static_cast<float>(value) : value;
}

RealExtent RealExtent::then(Operation operation, double operand,
                            bool isSingle) const {
  Step step{operation, operand, isSingle};
  if (base.isFixed())
    return RealExtent(step(constant));
  RealExtent next = *this;
  // A longer chain is never rounded, so it need not be kept.
  if (steps.size() <= kMaxSteps)
    next.steps.push_back(step);
  return next;
}

double RealExtent::at(int64_t size) const {
  auto value = static_cast<double>(size);
  for (const Step &step : steps)
    value = step(value);
  return value;
}

/// Whether `value` is a small integer, but for the rounding of a few f32s.
static bool isNearlyWhole(double value) {
  return std::abs(value) <= kLargestTried &&
         std::abs(value - std::round(value)) <= 0x1p-21 * std::abs(value);
}

/// Guesses the fraction that the steps stand for, and tries it on every size:
/// `floor(n * 0.7f)` is `floordiv(7 * n, 10)`, but not all constants are so
/// kind.
std::optional<Extent> RealExtent::rounded(double (*round)(double)) const {
  if (base.isFixed()) {
    double value = round(constant);
    if (value != std::floor(value) || std::abs(value) >= 0x1p53)
      return std::nullopt;
    return static_cast<int64_t>(value);
  }
  int64_t largest = std::max(-base.lowest(), base.highest());
  if (steps.empty() && largest < int64_t{1} << 53)
    return base;
  if (largest > kLargestTried || steps.size() > kMaxSteps)
    return std::nullopt;

  double slope = 1, offset = 0;
  for (Step step : steps) {
    step.isSingle = false;
    offset = step(offset);
    slope = step.operation == Add ? slope : step(slope);
  }
  double denominator = 1;
  while (!isNearlyWhole(slope * denominator) ||
         !isNearlyWhole(offset * denominator))
    if (++denominator > kLargestDenominator)
      return std::nullopt;
  int64_t factor = std::llround(slope * denominator);
  int64_t divisor = std::llround(denominator);
  for (int64_t upward : {int64_t{0}, divisor - 1}) {
    int64_t addend = std::llround(offset * denominator) + upward;
    auto agrees = [&](int64_t size) {
      return round(at(size)) == static_cast<double>(llvm::divideFloorSigned(
                                    size * factor + addend, divisor));
    };
    if (llvm::all_of(llvm::seq_inclusive(base.lowest(), base.highest()),
                     agrees))
      return floorDiv(base * factor + addend, divisor);
  }
  return std::nullopt;
}

} // namespace dlc::importer
