// What the rules that pick elements by their values have in common.
#ifndef DLC_LIB_IMPORT_RULES_SORTING_H
#define DLC_LIB_IMPORT_RULES_SORTING_H

#include "Rules.h"
#include "dlc/Dialect/SortOps.h"

namespace dlc::importer {

/// `dlc.argsort` of the last axis, up to `count` positions.
Tensor argsort(Tensor keys, Extent count, bool descending = false);

/// The row-major positions of the true elements, as many as there are.
Tensor positionsOfTrue(Tensor mask);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_RULES_SORTING_H
