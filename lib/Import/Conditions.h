// What the nodes imported so far require of the sizes of a run.
#ifndef DLC_LIB_IMPORT_CONDITIONS_H
#define DLC_LIB_IMPORT_CONDITIONS_H

#include "Refusal.h"
#include "dlc/Dialect/Sizes.h"

namespace dlc::importer {

/// A run that breaks a requirement is refused, so later nodes may rely on it:
/// after a window of 3 without padding, `height - 2` is known to be positive.
class Conditions {
public:
  /// As those of `Requirements`. Each refuses what no size can satisfy.
  void requireAtLeast(Extent value, Extent least, mlir::Location source,
                      const llvm::Twine &reason);
  void requireEqual(Extent a, Extent b, mlir::Location source,
                    const llvm::Twine &reason);
  void requireThoseOf(mlir::Operation *op);
  /// For what holds without a check, such as a bound that the run enforces.
  void assumeAtLeast(Extent value, Extent least);
  /// Extents without such dimensions count as simpler than any with them.
  void markMeasured(DimAttr dim) { measured.insert(dim); }
  const Requirements &required() const { return requirements; }

  /// Whether these hold in every run. False means "not proven".
  bool atLeast(Extent a, Extent b) const;
  bool below(Extent a, Extent b) const {
    return a != INT64_MAX && atLeast(b, a + 1);
  }
  bool unequal(Extent a, Extent b) const { return below(a, b) || below(b, a); }

  Extent min(Extent a, Extent b) const;
  Extent max(Extent a, Extent b) const;
  /// 1 where `a >= b`, and otherwise 0.
  Extent oneIfAtLeast(Extent a, Extent b) const;
  /// Rounds toward zero, as `dlc.div` does. The divisor is not negative.
  Extent quotient(Extent dividend, Extent divisor) const;

  /// Of two extents that must be equal, the one to go on with.
  Extent simpler(Extent a, Extent b) const;
  /// Without the dimensions that must equal a simpler extent. Reshapes are then
  /// proven, also where two inputs name their batch differently.
  Extent simplest(Extent extent) const;
  Shape simplest(Extents extents) const;
  /// Arithmetic on extents can double their size at every step.
  bool isTooLarge(Extent extent) const;

private:
  struct Cost {
    bool isMeasured = false;
    /// Quotients, minima and maxima, which few proofs see through.
    int64_t functions = 0;
    int64_t nodes = 1;
    auto operator<=>(const Cost &) const = default;
  };
  Cost costOf(Extent extent) const;
  Extent narrowed(Extent extent) const;
  void learnNewRequirements();
  void narrow(DimAttr dim, Extent margin);

  Requirements requirements;
  llvm::DenseSet<DimAttr> measured;
  size_t learned = 0;
  llvm::DenseMap<DimAttr, Extent> aliases;
  /// Dimensions with the part of their range that the requirements leave.
  llvm::DenseMap<DimAttr, DimAttr> ranges;
  /// The least value of a sum without its constant term.
  llvm::DenseMap<Extent, int64_t> floors;
  mutable llvm::DenseMap<Extent, Cost> costs;
};

llvm::SetVector<DimAttr> dimsIn(Extents extents);

/// A refusal that fixed sizes for `dims`, if there are any, may lift.
[[noreturn]] void refuseSizes(const llvm::SetVector<DimAttr> &dims,
                              const llvm::Twine &message);
/// Adds to a refusal the dimensions of an extent that may be its cause.
void mayLiftAtFixedSizes(Refusal &refusal, Extent cause);

/// `what` is the thing that must be known at compile time.
[[noreturn]] void needFixedSizes(const llvm::SetVector<DimAttr> &dims,
                                 const llvm::Twine &what);

/// The only way from an extent to a number, for rules that cannot do without.
int64_t fixedSize(Extent extent, const llvm::Twine &what);
llvm::SmallVector<int64_t> fixedSizes(Extents extents, const llvm::Twine &what);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_CONDITIONS_H
