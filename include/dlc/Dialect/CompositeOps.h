// Network ops that stand for a formula in simpler ones.
#ifndef DLC_DIALECT_COMPOSITEOPS_H
#define DLC_DIALECT_COMPOSITEOPS_H

#include "dlc/Dialect/NetworkOps.h"

#define GET_OP_CLASSES
#include "dlc/Dialect/CompositeOps.h.inc"

#endif // DLC_DIALECT_COMPOSITEOPS_H
