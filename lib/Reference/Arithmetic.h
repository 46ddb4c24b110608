// The scalar operations that C++ spells differently or leaves undefined.
#ifndef DLC_LIB_REFERENCE_ARITHMETIC_H
#define DLC_LIB_REFERENCE_ARITHMETIC_H

#include "dlc/Dialect/PinnedOps.h"

#include <cmath>
#include <limits>

namespace dlc::reference {

/// IEEE 754's maximum: NaN wins, and -0 is below +0.
template <typename T> T maximum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>)
    if (std::isnan(a) || (a == b && std::signbit(b)))
      return a;
  return a > b ? a : b;
}

template <typename T> T minimum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>)
    if (std::isnan(a) || (a == b && std::signbit(a)))
      return a;
  return a < b ? a : b;
}

template <typename T> T combine(Combiner combiner, T a, T b) {
  // Unsigned arithmetic wraps around.
  using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (combiner) {
  case Combiner::Add:
    return static_cast<T>(static_cast<Ring>(a) + static_cast<Ring>(b));
  case Combiner::Mul:
    return static_cast<T>(static_cast<Ring>(a) * static_cast<Ring>(b));
  case Combiner::Max:
    return maximum(a, b);
  case Combiner::Min:
    return minimum(a, b);
  }
  llvm_unreachable("unknown combiner");
}

template <typename T> T identityOf(Combiner combiner) {
  using Limits = std::numeric_limits<T>;
  if (combiner == Combiner::Max)
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (combiner == Combiner::Min)
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return combiner == Combiner::Mul ? 1 : 0;
}

/// Calls `visit` with a zero of the unsigned type as large as `element`.
template <typename Visit>
void withStorageType(mlir::Type element, Visit visit) {
  switch (elementBytes(element)) {
  case 1:
    return visit(uint8_t{});
  case 2:
    return visit(uint16_t{});
  case 4:
    return visit(uint32_t{});
  default:
    return visit(uint64_t{});
  }
}

/// Calls `visit` with a zero of the C++ type for `element`. A bool or a 16-bit
/// float comes as an integer, fit only for copying.
template <typename Visit> void withNumberType(mlir::Type element, Visit visit) {
  if (element.isF32())
    return visit(float{});
  if (element.isF64())
    return visit(double{});
  withStorageType(element, [&]<typename Bits>(Bits zero) {
    if (element.isUnsignedInteger())
      visit(zero);
    else
      visit(std::make_signed_t<Bits>{});
  });
}

} // namespace dlc::reference

#endif // DLC_LIB_REFERENCE_ARITHMETIC_H
