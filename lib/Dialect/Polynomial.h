// The normal form behind an Extent.
#ifndef DLC_LIB_DIALECT_POLYNOMIAL_H
#define DLC_LIB_DIALECT_POLYNOMIAL_H

#include "dlc/Dialect/Dialect.h"
#include "mlir/Support/StorageUniquer.h"

#include <atomic>

namespace dlc {
namespace detail {

/// A dimension, or a quotient, minimum or maximum that did not simplify.
struct Factor : mlir::StorageUniquer::BaseStorage {
  using KeyTy = std::tuple<Extent::Node::Kind, DimAttr, Extent, Extent>;
  bool operator==(const KeyTy &key) const {
    return key == KeyTy(kind, dim, lhs, rhs);
  }
  static llvm::hash_code hashKey(const KeyTy &key) {
    return llvm::hash_value(key);
  }
  static Factor *construct(mlir::StorageUniquer::StorageAllocator &allocator,
                           const KeyTy &key);

  Extent::Node::Kind kind;
  DimAttr dim;
  Extent lhs, rhs;

  /// These follow from the above.
  mlir::MLIRContext *context;
  int64_t lowest, highest, typical;
  /// More than that of any factor inside it.
  int depth = 0;
};

struct Term {
  int64_t coefficient = 0;
  /// In the order of `compare`.
  llvm::SmallVector<const Factor *, 3> factors;

  bool operator==(const Term &) const = default;
};

struct Sum : mlir::StorageUniquer::BaseStorage {
  using KeyTy = llvm::ArrayRef<Term>;
  bool operator==(KeyTy key) const { return key == KeyTy(terms); }
  static llvm::hash_code hashKey(KeyTy key);
  static Sum *construct(mlir::StorageUniquer::StorageAllocator &allocator,
                        KeyTy key);

  /// The highest degree first. None is constant.
  llvm::SmallVector<Term, 1> terms;

  /// The lowest value of the sum and of its negation, once they are proven.
  static constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();
  mutable std::atomic<int64_t> bounds[2] = {kUnknown, kUnknown};
};

} // namespace detail

/// The terms of an extent, to take apart and put together. A constant is the
/// last term, and has no factors.
class Polynomial : public llvm::SmallVector<detail::Term, 4> {
public:
  Polynomial() = default;
  explicit Polynomial(Extent extent);

  /// Sorts the terms and joins like ones.
  Extent toExtent() &&;

  static Extent of(detail::Term term);
  static Extent of(const detail::Factor *factor) { return of({1, {factor}}); }
  /// A new factor, which must not simplify.
  static Extent of(Extent::Node::Kind kind, Extent lhs, Extent rhs,
                   DimAttr dim = {});
  /// Null unless `extent` is one factor and nothing else.
  static const detail::Factor *loneFactor(Extent extent);

  /// An order that does not depend on addresses, so that output is repeatable.
  static std::strong_ordering compare(Extent a, Extent b);

  static void registerStorage(mlir::MLIRContext *context);
};

/// Sets the bounds and the typical value of a new factor.
void measure(detail::Factor &factor);

} // namespace dlc

#endif // DLC_LIB_DIALECT_POLYNOMIAL_H
