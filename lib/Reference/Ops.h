// The pinned ops that compute, on the bytes of their operands.
#ifndef DLC_LIB_REFERENCE_OPS_H
#define DLC_LIB_REFERENCE_OPS_H

#include "dlc/Dialect/SortOps.h"

namespace dlc::reference {

using Operands = llvm::ArrayRef<const char *>;

void run(MapOp op, Operands operands, char *result);
void run(ContractOp op, Operands operands, char *result);
void run(AccumulateOp op, Operands operands, char *result);
void run(ScatterRowsOp op, Operands operands, char *result);
void run(ArgsortOp op, Operands operands, char *result);
void run(PrefixOp op, Operands operands, char *result);
void run(SuppressOp op, Operands operands, char *result);

} // namespace dlc::reference

#endif // DLC_LIB_REFERENCE_OPS_H
