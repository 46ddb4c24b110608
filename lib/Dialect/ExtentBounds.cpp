// What can be proven about the values of an extent.
#include "Polynomial.h"

using namespace mlir;
using namespace dlc;
using dlc::detail::Factor, dlc::detail::Sum, dlc::detail::Term;
using Node = Extent::Node;

/// Factors that one proof may replace. The work doubles with each.
constexpr int kMaxSteps = 5;

static int64_t saturate(__int128 value) {
  return int64_t(std::clamp<__int128>(value, -kUnbounded, kUnbounded));
}

static std::pair<int64_t, int64_t> rangeOf(const Term &term) {
  std::pair range(term.coefficient, term.coefficient);
  for (const Factor *factor : term.factors) {
    auto [low, high] = std::pair<__int128, __int128>(range);
    range = std::minmax(
        {saturate(low * factor->lowest), saturate(low * factor->highest),
         saturate(high * factor->lowest), saturate(high * factor->highest)});
  }
  return range;
}

/// A bound that takes each term on its own.
static int64_t lowestOfTerms(const Polynomial &terms) {
  __int128 total = 0;
  for (const Term &term : terms) {
    int64_t lowest = rangeOf(term).first;
    if (lowest <= -kUnbounded)
      return -kUnbounded;
    total += lowest;
  }
  return saturate(total);
}

/// Above every coefficient and every partial sum of `extent`.
static double magnitudeOf(Extent extent) {
  double total = 1;
  for (const Term &term : Polynomial(extent)) {
    double magnitude = std::abs(double(term.coefficient));
    for (const Factor *factor : term.factors)
      magnitude *=
          double(std::max<int64_t>({-factor->lowest, factor->highest, 1}));
    total += magnitude;
  }
  return total;
}

static int64_t lowestOfSum(Extent extent, int steps);

namespace {

/// An extent written as `factor * times + rest`.
struct Split {
  Split(const Polynomial &terms, const Factor *factor) : factor(factor) {
    Polynomial with, without;
    for (Term term : terms) {
      auto *place = llvm::find(term.factors, factor);
      bool has = place != term.factors.end();
      if (has)
        term.factors.erase(place);
      (has ? with : without).push_back(std::move(term));
    }
    times = std::move(with).toExtent();
    rest = std::move(without).toExtent();
  }

  /// The bound with `value / divisor` in the place of the factor.
  int64_t lowestWith(Extent value, int64_t divisor, int steps) const {
    if (magnitudeOf(value) * magnitudeOf(times) +
            double(divisor) * magnitudeOf(rest) >=
        double(kUnbounded))
      return -kUnbounded;
    int64_t scaled = lowestOfSum(value * times + rest * divisor, steps);
    return scaled <= -kUnbounded ? scaled
                                 : llvm::divideCeilSigned(scaled, divisor);
  }

  /// Replaces the factor by what is known to lie on the right side of it. So
  /// `n - 2 * floordiv(n, 2)` becomes `n - n`.
  int64_t lowest(int steps) const {
    bool rises = lowestOfSum(times, steps) >= 0;
    if (!rises && lowestOfSum(-times, steps) < 0)
      return -kUnbounded;
    int64_t best =
        lowestWith(rises ? factor->lowest : factor->highest, 1, steps);
    if (factor->kind == Node::FloorDiv && factor->rhs.isFixed()) {
      int64_t divisor = factor->rhs.fixed();
      best = std::max(best, lowestWith(factor->lhs - (rises ? divisor - 1 : 0),
                                       divisor, steps));
    } else if (factor->kind == Node::Min || factor->kind == Node::Max) {
      auto [less, more] = std::minmax({lowestWith(factor->lhs, 1, steps),
                                       lowestWith(factor->rhs, 1, steps)});
      best = std::max(best, rises == (factor->kind == Node::Max) ? more : less);
    }
    return best;
  }

  const Factor *factor;
  Extent times, rest;
};

} // namespace

static int64_t lowestOfSum(Extent extent, int steps) {
  Polynomial terms(extent);
  int64_t plain = lowestOfTerms(terms);
  // Terms of one sign are lowest together, or nearly so.
  auto hasSign = [&](int sign) {
    return llvm::any_of(terms, [&](const Term &term) {
      return !term.factors.empty() && (term.coefficient > 0) == (sign > 0);
    });
  };
  if (steps == 0 || !hasSign(1) || !hasSign(-1))
    return plain;

  const Factor *deepest = terms.front().factors.front();
  for (const Term &term : terms)
    for (const Factor *factor : term.factors)
      if (factor->depth > deepest->depth)
        deepest = factor;
  return std::max(plain, Split(terms, deepest).lowest(steps - 1));
}

int64_t Extent::bound(bool isLowest) const {
  std::atomic<int64_t> &known = sum->bounds[isLowest];
  if (known == Sum::kUnknown)
    known = lowestOfSum(Extent(0, sum) * (isLowest ? 1 : -1), kMaxSteps);
  __int128 varying = isLowest ? known.load() : -known;
  return known <= -kUnbounded ? int64_t(varying) : saturate(varying + number);
}

int64_t Extent::typical() const {
  if (!sum)
    return number;
  __int128 total = number;
  for (const Term &term : sum->terms) {
    int64_t value = term.coefficient;
    for (const Factor *factor : term.factors)
      value = saturate(__int128(value) * factor->typical);
    total += value;
  }
  return saturate(total);
}

/// Long enough to fill every tile, and short enough that sums with few results
/// are still split among threads.
constexpr int64_t kTypicalSize = 256;

void dlc::measure(Factor &factor) {
  Extent a = factor.lhs, b = factor.rhs;
  auto set = [&](Extent lowest, Extent highest, Extent typical) {
    factor.lowest = lowest.fixed();
    factor.highest = highest.fixed();
    factor.typical = std::clamp(typical.fixed(), factor.lowest, factor.highest);
  };
  if (factor.dim)
    return set(factor.dim.getLowest(), factor.dim.getHighest(), kTypicalSize);
  if (factor.kind != Node::FloorDiv) {
    auto pick = factor.kind == Node::Min ? dlc::min : dlc::max;
    return set(pick(a.lowest(), b.lowest()), pick(a.highest(), b.highest()),
               pick(a.typical(), b.typical()));
  }
  int64_t least = std::max<int64_t>(b.lowest(), 1), most = b.highest();
  auto divide = [](int64_t bound, int64_t divisor) {
    return std::abs(bound) == kUnbounded ? bound : floorDiv(bound, divisor);
  };
  Extent lowest = divide(a.lowest(), a.lowest() < 0 ? least : most);
  Extent highest = divide(a.highest(), a.highest() < 0 ? most : least);
  bool mayDivideByZero = b.lowest() < 1;
  set(mayDivideByZero ? min(lowest, 0) : lowest,
      mayDivideByZero ? max(highest, 0) : highest,
      floorDiv(a.typical(), b.typical()));
}
