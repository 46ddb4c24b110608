// Floats that are computed from an extent, as in `ceil(height / 7.0)`.
#ifndef DLC_LIB_IMPORT_REALEXTENT_H
#define DLC_LIB_IMPORT_REALEXTENT_H

#include "dlc/Dialect/Extent.h"

namespace dlc::importer {

/// An extent, and the rounded steps that were then taken with constants. It
/// becomes an extent again only if that is exact at every size.
class RealExtent {
public:
  enum Operation : uint8_t { Add, Multiply, Divide };

  explicit RealExtent(double constant) : constant(constant) {}
  /// `isSingle` rounds to f32.
  RealExtent(Extent whole, bool isSingle);
  RealExtent then(Operation operation, double operand, bool isSingle) const;

  /// The extent that it varies with, which is fixed for a constant.
  Extent source() const { return base; }
  double fixed() const { return constant; }

  /// The extent that equals `round` of this at all sizes, if one is found.
  std::optional<Extent> rounded(double (*round)(double)) const;
  std::optional<Extent> whole() const {
    return rounded([](double value) { return value; });
  }

private:
  struct Step {
    Operation operation;
    double operand;
    bool isSingle;
    double operator()(double value) const;
  };
  double at(int64_t size) const;

  Extent base;
  double constant = 0;
  llvm::SmallVector<Step, 0> steps;
};

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_REALEXTENT_H
