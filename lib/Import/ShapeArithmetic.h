// The elements of small tensors that depend on the sizes of a run alone.
#ifndef DLC_LIB_IMPORT_SHAPEARITHMETIC_H
#define DLC_LIB_IMPORT_SHAPEARITHMETIC_H

#include "Conditions.h"
#include "RealExtent.h"

#include <variant>

namespace dlc::importer {

/// An integer, a bool as 0 or 1, or a float, whose zero may have either sign.
using Formula = std::variant<Extent, RealExtent>;
/// In row-major order.
using Formulas = std::vector<Formula>;

/// Whether a tensor of this type can have formulas.
bool canFollow(mlir::Type tensor);

/// The elements of the result of `op`, if they are exactly what it computes in
/// every run.
std::optional<Formulas> follow(mlir::Operation *op,
                               llvm::ArrayRef<Formulas> operands,
                               Conditions &conditions);

/// Nothing for a float that is not a whole number at every size.
std::optional<Extent> wholeValue(const Formula &formula);
/// The extent that it varies with.
Extent sourceOf(const Formula &formula);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_SHAPEARITHMETIC_H
