#include "Polynomial.h"

using namespace mlir;
using namespace dlc;
using dlc::detail::Factor, dlc::detail::Sum, dlc::detail::Term;

Factor *Factor::construct(StorageUniquer::StorageAllocator &allocator,
                          const KeyTy &key) {
  auto *factor = new (allocator.allocate<Factor>()) Factor;
  std::tie(factor->kind, factor->dim, factor->lhs, factor->rhs) = key;
  return factor;
}

llvm::hash_code Sum::hashKey(KeyTy key) {
  llvm::hash_code hash(0);
  for (const Term &term : key)
    hash = llvm::hash_combine(hash, term.coefficient,
                              llvm::hash_combine_range(term.factors));
  return hash;
}

Sum *Sum::construct(StorageUniquer::StorageAllocator &allocator, KeyTy key) {
  auto *sum = new (allocator.allocate<Sum>()) Sum;
  sum->terms.assign(key.begin(), key.end());
  return sum;
}

void Polynomial::registerStorage(MLIRContext *context) {
  context->getAttributeUniquer().registerParametricStorageType<Factor>();
  context->getAttributeUniquer().registerParametricStorageType<Sum>();
}

static std::strong_ordering compareFactors(const Factor *a, const Factor *b) {
  if (a == b)
    return std::strong_ordering::equal;
  if (auto order =
          std::pair(a->depth, a->kind) <=> std::pair(b->depth, b->kind);
      order != 0)
    return order;
  auto keyOf = [](DimAttr dim) {
    return std::tuple(std::string_view(dim.getName().getValue()),
                      dim.getLowest(), dim.getHighest());
  };
  if (a->dim)
    return keyOf(a->dim) <=> keyOf(b->dim);
  return a->lhs != b->lhs ? Polynomial::compare(a->lhs, b->lhs)
                          : Polynomial::compare(a->rhs, b->rhs);
}

/// By degree and then by factors. Products keep this order, as long division
/// needs.
static std::strong_ordering compareProducts(const Term &a, const Term &b) {
  if (a.factors.size() != b.factors.size())
    return b.factors.size() <=> a.factors.size();
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
      compareFactors);
}

std::strong_ordering Polynomial::compare(Extent a, Extent b) {
  Polynomial first(a), second(b);
  return std::lexicographical_compare_three_way(
      first.begin(), first.end(), second.begin(), second.end(),
      [](const Term &x, const Term &y) {
        std::strong_ordering order = compareProducts(x, y);
        return order != 0 ? order : x.coefficient <=> y.coefficient;
      });
}

Polynomial::Polynomial(Extent extent) {
  if (extent.sum)
    append(extent.sum->terms);
  if (extent.number != 0)
    push_back({extent.number, {}});
}

Extent Polynomial::toExtent() && {
  for (Term &term : *this)
    llvm::sort(term.factors, [](const Factor *a, const Factor *b) {
      return compareFactors(a, b) < 0;
    });
  llvm::sort(*this, [](const Term &a, const Term &b) {
    return compareProducts(a, b) < 0;
  });

  Extent number;
  Polynomial terms;
  for (Term &term : *this) {
    if (term.factors.empty())
      number += term.coefficient;
    else if (!terms.empty() && terms.back().factors == term.factors)
      terms.back().coefficient =
          (Extent(terms.back().coefficient) + term.coefficient).fixed();
    else
      terms.push_back(std::move(term));
  }
  llvm::erase_if(terms, [](const Term &term) { return term.coefficient == 0; });
  if (terms.empty())
    return number;
  MLIRContext *context = terms.front().factors.front()->context;
  return {uint64_t(number.fixed()),
          context->getAttributeUniquer().get<Sum>({}, Sum::KeyTy(terms))};
}

Extent Polynomial::of(Term term) {
  Polynomial alone;
  alone.push_back(std::move(term));
  return std::move(alone).toExtent();
}

Extent Polynomial::of(Extent::Node::Kind kind, Extent lhs, Extent rhs,
                      DimAttr dim) {
  // Measuring makes extents, so it cannot run under the uniquer's lock.
  Factor measured;
  std::tie(measured.kind, measured.dim, measured.lhs, measured.rhs) =
      std::tie(kind, dim, lhs, rhs);
  measured.context = dim ? dim.getContext() : nullptr;
  for (Extent operand : {lhs, rhs})
    for (const Term &term : Polynomial(operand))
      for (const Factor *inner : term.factors) {
        measured.context = inner->context;
        measured.depth = std::max(measured.depth, inner->depth + 1);
      }
  measure(measured);
  return of(measured.context->getAttributeUniquer().get<Factor>(
      [&](Factor *factor) { *factor = measured; }, kind, dim, lhs, rhs));
}

const Factor *Polynomial::loneFactor(Extent extent) {
  if (extent.number != 0 || !extent.sum || extent.sum->terms.size() != 1)
    return nullptr;
  const Term &term = extent.sum->terms.front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0]
                                                           : nullptr;
}
