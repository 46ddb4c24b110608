// The generated part of the network ops. Their rules are in a file per family.
#include "ShapeRules.h"
#include "dlc/Dialect/CompositeOps.h"
#include "mlir/IR/Builders.h"

#include "dlc/Dialect/NetworkEnums.cpp.inc"
#define GET_OP_CLASSES
#include "dlc/Dialect/NetworkOps.cpp.inc"

void dlc::DlcDialect::registerNetworkOps() {
  addOperations<
#define GET_OP_LIST
#include "dlc/Dialect/NetworkOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dlc/Dialect/CompositeOps.cpp.inc"
      >();
}
