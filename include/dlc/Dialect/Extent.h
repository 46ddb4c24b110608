// Integers that may depend on the named dimensions of a graph.
#ifndef DLC_DIALECT_EXTENT_H
#define DLC_DIALECT_EXTENT_H

#include "mlir/IR/Attributes.h"
#include "llvm/ADT/SetVector.h"

namespace dlc {

class DimAttr;

namespace detail {
struct Sum;
} // namespace detail

/// Stands for no bound. Extents that reach it are refused before a run.
constexpr int64_t kUnbounded = int64_t{1} << 62;

/// A number, or a polynomial in dimensions and in quotients, minima and maxima
/// of other extents. It is kept in one normal form, so `==` is cheap and holds
/// for `2 * (n + 1)` and `n + n + 2`. Extents that are not `==` may still have
/// one value at some sizes, or even at all of them.
///
/// There is no `<`, since it has no one answer. Code that must be right asks
/// `surely`; code that must be fast may look at `typical`.
class Extent {
public:
  // NOLINTBEGIN(google-explicit-constructor)
  Extent() = default;
  Extent(std::integral auto number) : number(static_cast<int64_t>(number)) {}
  Extent(DimAttr dim);
  // NOLINTEND(google-explicit-constructor)

  bool isFixed() const { return !sum; }
  int64_t fixed() const {
    assert(isFixed());
    return number;
  }
  /// Null unless this is a dimension and nothing else.
  DimAttr asDim() const;

  /// Proven for all sizes in the ranges, but not always reached.
  int64_t lowest() const { return sum ? bound(/*isLowest=*/true) : number; }
  int64_t highest() const { return sum ? bound(/*isLowest=*/false) : number; }
  /// The value at the sizes that code is tuned for.
  int64_t typical() const;

  /// The last operation that computes an extent, for walking it as a tree.
  struct Node;
  Node node() const;

  Extent substitute(llvm::function_ref<Extent(DimAttr)> sizeOf) const;
  void collectDims(llvm::SetVector<DimAttr> &dims) const;

  friend Extent operator+(Extent a, Extent b) {
    return a.sum && b.sum ? add(a, b)
                          : Extent(uint64_t(a.number) + uint64_t(b.number),
                                   a.sum ? a.sum : b.sum);
  }
  friend Extent operator*(Extent a, Extent b) {
    return a.sum || b.sum ? multiply(a, b)
                          : Extent(uint64_t(a.number) * uint64_t(b.number));
  }
  friend Extent operator-(Extent a) { return a * -1; }
  friend Extent operator-(Extent a, Extent b) { return a + -b; }
  Extent &operator+=(Extent other) { return *this = *this + other; }
  Extent &operator-=(Extent other) { return *this = *this - other; }
  Extent &operator*=(Extent other) { return *this = *this * other; }

  friend bool operator==(const Extent &, const Extent &) = default;
  friend llvm::hash_code hash_value(Extent extent) {
    return llvm::hash_combine(extent.number, extent.sum);
  }

private:
  friend class Polynomial;
  friend llvm::DenseMapInfo<Extent>;
  Extent(uint64_t number, const detail::Sum *sum)
      : number(int64_t(number)), sum(sum) {}

  static Extent add(Extent a, Extent b);
  static Extent multiply(Extent a, Extent b);
  int64_t bound(bool isLowest) const;

  int64_t number = 0;
  /// The terms that vary, which the MLIR context owns.
  const detail::Sum *sum = nullptr;
};

struct Extent::Node {
  enum Kind : uint8_t { Number, Dim, Add, Multiply, FloorDiv, Min, Max };
  Kind kind;
  /// Of the operations, which are the kinds from `Add` on.
  Extent lhs, rhs;
};

/// Rounds toward minus infinity. The divisor is not negative, and 0 gives 0.
Extent floorDiv(Extent dividend, Extent divisor);
inline Extent ceilDiv(Extent dividend, Extent divisor) {
  return floorDiv(dividend + divisor - 1, divisor);
}
/// In [0, divisor).
inline Extent floorMod(Extent dividend, Extent divisor) {
  return dividend - floorDiv(dividend, divisor) * divisor;
}
inline Extent roundUp(Extent count, Extent size) {
  return ceilDiv(count, size) * size;
}
/// The polynomial that gives `dividend` when multiplied by `divisor`, if any.
std::optional<Extent> exactQuotient(Extent dividend, Extent divisor);

Extent min(Extent a, Extent b);
Extent max(Extent a, Extent b);
/// 1 where `a >= b`, and otherwise 0.
inline Extent oneIfAtLeast(Extent a, Extent b) {
  return min(max(a - b + 1, 0), 1);
}

/// Whether these hold at all sizes. False means "not proven", and no more.
namespace surely {
inline bool atLeast(Extent a, Extent b) {
  return a.isFixed() && b.isFixed() ? a.fixed() >= b.fixed()
                                    : (a - b).lowest() >= 0;
}
inline bool atMost(Extent a, Extent b) { return atLeast(b, a); }
inline bool below(Extent a, Extent b) { return atLeast(b, a + 1); }
inline bool unequal(Extent a, Extent b) { return below(a, b) || below(b, a); }
inline bool multipleOf(Extent a, Extent b) {
  return a == 0 || exactQuotient(a, b);
}
} // namespace surely

/// As a user reads it, such as `floordiv(height + 1, 2) * batch`.
llvm::raw_ostream &operator<<(llvm::raw_ostream &out, Extent extent);
mlir::Diagnostic &operator<<(mlir::Diagnostic &diagnostic, Extent extent);
/// The same, with `printDim` for each dimension.
void printExtent(llvm::raw_ostream &out, Extent extent,
                 llvm::function_ref<void(DimAttr)> printDim);

using Extents = llvm::ArrayRef<Extent>;

/// A list of extents. Its parts are copies, so `shapeOf(x).drop_back()` is
/// safe.
class Shape : public llvm::SmallVector<Extent, 6> {
public:
  using SmallVector::SmallVector;
  // NOLINTBEGIN(google-explicit-constructor)
  Shape(Extents extents) : SmallVector(extents) {}
  Shape(llvm::ArrayRef<int64_t> numbers)
      : SmallVector(numbers.begin(), numbers.end()) {}
  template <typename Element>
  Shape(const llvm::SmallVectorImpl<Element> &list)
      : SmallVector(list.begin(), list.end()) {}
  // NOLINTEND(google-explicit-constructor)

  Shape take_front(size_t n = 1) const { return Extents(*this).take_front(n); }
  Shape take_back(size_t n = 1) const { return Extents(*this).take_back(n); }
  Shape drop_front(size_t n = 1) const { return Extents(*this).drop_front(n); }
  Shape drop_back(size_t n = 1) const { return Extents(*this).drop_back(n); }
};

Extent product(Extents extents);
Shape joined(Extents first, Extents second);
inline bool areFixed(Extents extents) {
  return llvm::all_of(extents, [](Extent each) { return each.isFixed(); });
}
llvm::SmallVector<int64_t> fixedValues(Extents extents);

/// "[2, batch]", for messages.
std::string listText(Extents values);
std::string listText(llvm::ArrayRef<int64_t> values);

} // namespace dlc

template <> struct llvm::DenseMapInfo<dlc::Extent> {
  using Sums = DenseMapInfo<const void *>;
  static dlc::Extent key(const void *sum) {
    return {0, static_cast<const dlc::detail::Sum *>(sum)};
  }
  static dlc::Extent getEmptyKey() { return key(Sums::getEmptyKey()); }
  static dlc::Extent getTombstoneKey() { return key(Sums::getTombstoneKey()); }
  static unsigned getHashValue(dlc::Extent extent) {
    return hash_value(extent);
  }
  static bool isEqual(dlc::Extent a, dlc::Extent b) { return a == b; }
};

#endif // DLC_DIALECT_EXTENT_H
