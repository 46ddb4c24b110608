// The arithmetic of extents, which simplifies as it goes.
#include "Polynomial.h"

#include "llvm/Support/InterleavedRange.h"

#include <numeric>

using namespace mlir;
using namespace dlc;
using dlc::detail::Factor, dlc::detail::Term;
using Node = Extent::Node;

Extent::Extent(DimAttr dim)
    : Extent(dim.getLowest() == dim.getHighest()
                 ? Extent(dim.getLowest())
                 : Polynomial::of(Node::Dim, 0, 0, dim)) {}

DimAttr Extent::asDim() const {
  const Factor *factor = Polynomial::loneFactor(*this);
  return factor ? factor->dim : DimAttr();
}

Extent Extent::add(Extent a, Extent b) {
  Polynomial terms(a);
  terms.append(Polynomial(b));
  return std::move(terms).toExtent();
}

Extent Extent::multiply(Extent a, Extent b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  Polynomial terms, others(b);
  for (const Term &term : Polynomial(a))
    for (const Term &other : others) {
      terms.push_back({(Extent(term.coefficient) * other.coefficient).fixed(),
                       term.factors});
      terms.back().factors.append(other.factors);
    }
  return std::move(terms).toExtent();
}

std::optional<Extent> dlc::exactQuotient(Extent dividend, Extent divisor) {
  if (divisor == 0)
    return std::nullopt;
  if (divisor == -1)
    return -dividend;
  Term lead = Polynomial(divisor).front();
  Extent quotient;
  while (dividend != 0) {
    Term term = Polynomial(dividend).front();
    for (const Factor *factor : lead.factors) {
      auto *place = llvm::find(term.factors, factor);
      if (place == term.factors.end())
        return std::nullopt;
      term.factors.erase(place);
    }
    if (term.coefficient % lead.coefficient != 0)
      return std::nullopt;
    term.coefficient /= lead.coefficient;
    Extent part = Polynomial::of(std::move(term));
    quotient += part;
    dividend -= part * divisor;
  }
  return quotient;
}

/// A factor that has one value at all sizes is that number.
static Extent makeFactor(Node::Kind kind, Extent lhs, Extent rhs) {
  Extent factor = Polynomial::of(kind, lhs, rhs);
  return factor.lowest() == factor.highest() ? factor.lowest() : factor;
}

/// Leaves inside the quotient only coefficients below the divisor, and no
/// further quotient. Two ways to halve an image twice then give one extent.
static Extent divideByNumber(Extent dividend, int64_t divisor) {
  Polynomial whole(dividend), left(dividend);
  int64_t common = divisor;
  for (auto [outside, inside] : llvm::zip_equal(whole, left)) {
    outside.coefficient = llvm::divideFloorSigned(outside.coefficient, divisor);
    inside.coefficient = llvm::mod(inside.coefficient, divisor);
    if (!inside.factors.empty())
      common = std::gcd(common, inside.coefficient);
  }
  Extent outside = std::move(whole).toExtent();
  if (common == divisor)
    return outside;
  divisor /= common;
  for (Term &term : left)
    term.coefficient /= common;
  Extent inside = Polynomial(left).toExtent();

  for (const Term &term : left) {
    const Factor *nested = Polynomial::loneFactor(Polynomial::of(term));
    if (nested && nested->kind == Node::FloorDiv && nested->rhs.isFixed() &&
        nested->rhs.fixed() <= kMaxElements / divisor)
      return outside +
             floorDiv(nested->lhs +
                          (inside - Polynomial::of(nested)) * nested->rhs,
                      nested->rhs * divisor);
  }
  return outside + makeFactor(Node::FloorDiv, inside, divisor);
}

Extent dlc::floorDiv(Extent dividend, Extent divisor) {
  if (divisor.highest() <= 0 || dividend == 0)
    return 0;
  if (divisor.isFixed())
    return dividend.isFixed()
               ? llvm::divideFloorSigned(dividend.fixed(), divisor.fixed())
               : divideByNumber(dividend, divisor.fixed());
  if (divisor.lowest() > 0)
    if (std::optional<Extent> exact = exactQuotient(dividend, divisor))
      return *exact;
  return makeFactor(Node::FloorDiv, dividend, divisor);
}

static Extent extreme(Node::Kind kind, Extent a, Extent b) {
  bool isMin = kind == Node::Min;
  // The bounds come first: a number such as INT64_MAX leaves no room to
  // subtract.
  auto isBelow = [](Extent low, Extent high) {
    return low.highest() <= high.lowest() && low.highest() != kUnbounded &&
           high.lowest() != -kUnbounded;
  };
  if (isBelow(a, b) || isBelow(b, a))
    return isBelow(a, b) == isMin ? a : b;
  if (surely::atMost(a, b) || surely::atMost(b, a))
    return surely::atMost(a, b) == isMin ? a : b;
  if (Polynomial::compare(b, a) < 0)
    std::swap(a, b);
  return makeFactor(kind, a, b);
}

Extent dlc::min(Extent a, Extent b) { return extreme(Node::Min, a, b); }
Extent dlc::max(Extent a, Extent b) { return extreme(Node::Max, a, b); }

Node Extent::node() const {
  if (isFixed())
    return {Node::Number};
  Polynomial terms(*this);
  Term last = terms.pop_back_val();
  if (!terms.empty())
    return {Node::Add, std::move(terms).toExtent(), Polynomial::of(last)};
  if (last.coefficient != 1)
    return {Node::Multiply, Polynomial::of({1, last.factors}),
            last.coefficient};
  const Factor *factor = last.factors.pop_back_val();
  if (!last.factors.empty())
    return {Node::Multiply, Polynomial::of(last), Polynomial::of(factor)};
  return {factor->kind, factor->lhs, factor->rhs};
}

Extent Extent::substitute(function_ref<Extent(DimAttr)> sizeOf) const {
  // Formulas share parts, and simplifying one again is costly.
  DenseMap<Extent, Extent> done;
  auto visit = [&](auto &visit, Extent extent) -> Extent {
    if (extent.isFixed())
      return extent;
    if (auto known = done.find(extent); known != done.end())
      return known->second;
    Extent total;
    for (const Term &term : Polynomial(extent)) {
      Extent value = term.coefficient;
      for (const Factor *factor : term.factors) {
        if (factor->dim) {
          value *= sizeOf(factor->dim);
          continue;
        }
        Extent a = visit(visit, factor->lhs), b = visit(visit, factor->rhs);
        value *= a == factor->lhs && b == factor->rhs ? Polynomial::of(factor)
                 : factor->kind == Node::FloorDiv ? floorDiv(a, b)
                                                  : extreme(factor->kind, a, b);
      }
      total += value;
    }
    return done[extent] = total;
  };
  return visit(visit, *this);
}

void Extent::collectDims(llvm::SetVector<DimAttr> &dims) const {
  if (isFixed())
    return;
  for (const Term &term : sum->terms)
    for (const Factor *factor : term.factors) {
      if (factor->dim)
        dims.insert(factor->dim);
      factor->lhs.collectDims(dims);
      factor->rhs.collectDims(dims);
    }
}

void dlc::printExtent(raw_ostream &out, Extent extent,
                      function_ref<void(DimAttr)> printDim) {
  if (extent.isFixed()) {
    out << extent.fixed();
    return;
  }
  auto printFactor = [&](const Factor *factor) {
    if (factor->dim)
      return printDim(factor->dim);
    out << (factor->kind == Node::FloorDiv ? "floordiv("
            : factor->kind == Node::Min    ? "min("
                                           : "max(");
    printExtent(out, factor->lhs, printDim);
    out << ", ";
    printExtent(out, factor->rhs, printDim);
    out << ")";
  };
  for (auto [number, term] : llvm::enumerate(Polynomial(extent))) {
    bool isSubtracted = number > 0 && term.coefficient < 0;
    if (number > 0)
      out << (isSubtracted ? " - " : " + ");
    Extent coefficient = Extent(term.coefficient) * (isSubtracted ? -1 : 1);
    if (coefficient != 1 || term.factors.empty())
      out << coefficient.fixed() << (term.factors.empty() ? "" : " * ");
    llvm::interleave(term.factors, out, printFactor, " * ");
  }
}

raw_ostream &dlc::operator<<(raw_ostream &out, Extent extent) {
  printExtent(out, extent,
              [&](DimAttr dim) { out << dim.getName().getValue(); });
  return out;
}

Diagnostic &dlc::operator<<(Diagnostic &diagnostic, Extent extent) {
  return diagnostic << Twine(llvm::formatv("{0}", extent).str());
}

Extent dlc::product(Extents extents) {
  return std::accumulate(extents.begin(), extents.end(), Extent(1),
                         std::multiplies());
}

Shape dlc::joined(Extents first, Extents second) {
  Shape both(first);
  llvm::append_range(both, second);
  return both;
}

SmallVector<int64_t> dlc::fixedValues(Extents extents) {
  return llvm::map_to_vector(extents, [](Extent each) { return each.fixed(); });
}

std::string dlc::listText(Extents values) {
  return llvm::interleaved_array(values).str();
}

std::string dlc::listText(ArrayRef<int64_t> values) {
  return llvm::interleaved_array(values).str();
}
