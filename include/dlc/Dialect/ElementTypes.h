// The element types of tensors. Signless integers are signed, and `i1` is bool.
#ifndef DLC_DIALECT_ELEMENTTYPES_H
#define DLC_DIALECT_ELEMENTTYPES_H

#include "mlir/IR/BuiltinTypes.h"

namespace dlc {

/// A type's number in ONNX and in `dlc_element_type`; 0 if dlc lacks the type.
int64_t elementCode(mlir::Type element);
/// Null for a number that stands for none.
mlir::Type elementWithCode(mlir::MLIRContext *context, int64_t code);

/// The type as which a scalar body sees an element: see `dlc.map`.
mlir::Type scalarType(mlir::Type element);

/// A bool or a number of 2 or 4 bits takes one byte, and lies in its low bits.
int64_t elementBytes(mlir::Type element);

/// Whether such elements are only stored and moved. `dlc.cast` widens them for
/// arithmetic.
bool isStorageOnly(mlir::Type element);

/// The type in which products of such factors are summed, or null if there are
/// no such products.
mlir::Type sumType(mlir::Type lhs, mlir::Type rhs);

/// Of an integer type narrower than 64 bits.
int64_t lowestOf(mlir::Type integer);
int64_t highestOf(mlir::Type integer);

} // namespace dlc

#endif // DLC_DIALECT_ELEMENTTYPES_H
