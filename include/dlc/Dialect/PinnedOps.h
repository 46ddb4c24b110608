// The primitives of a pinned graph.
#ifndef DLC_DIALECT_PINNEDOPS_H
#define DLC_DIALECT_PINNEDOPS_H

#include "dlc/Dialect/Dialect.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dlc/Dialect/PinnedEnums.h.inc"
#define GET_OP_CLASSES
#include "dlc/Dialect/PinnedOps.h.inc"

namespace dlc {

/// Whether `op` is one that a pinned graph may hold, outside scalar bodies.
bool isPinned(mlir::Operation *op);

/// Blocks of whole inner loops and one partial loop, up to `chain` terms each.
OrderAttr orderOfChains(mlir::MLIRContext *context, Extents over, int64_t chain,
                        int64_t fanIn, int64_t lanes);

/// For verifiers: what `region` yields, which is a value for each result.
mlir::FailureOr<mlir::ValueRange> yieldedBy(mlir::Operation *op,
                                            mlir::Region &region);

/// The assembly directives for extents.
mlir::ParseResult parseExpression(mlir::AsmParser &parser, Extent &extent);
void printExpression(mlir::AsmPrinter &printer, Extent extent);
mlir::ParseResult parseExtents(mlir::AsmParser &parser, mlir::Attribute &list);
void printExtents(mlir::AsmPrinter &printer, mlir::Operation *,
                  mlir::Attribute list);
mlir::ParseResult parseOneExtent(mlir::AsmParser &parser, ExtentAttr &extent);
void printOneExtent(mlir::AsmPrinter &printer, mlir::Operation *,
                    ExtentAttr extent);

} // namespace dlc

#endif // DLC_DIALECT_PINNEDOPS_H
