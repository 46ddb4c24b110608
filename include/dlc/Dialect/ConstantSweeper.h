// Frees the bytes of large constants that a graph has dropped. MLIR keeps them
// as long as the context, and each rewrite of the weights makes another copy.
#ifndef DLC_DIALECT_CONSTANTSWEEPER_H
#define DLC_DIALECT_CONSTANTSWEEPER_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace dlc {

class ConstantSweeper {
public:
  /// No graph but the one that is swept may hold it, in any shape.
  void own(mlir::Attribute value);
  void ownThoseOf(mlir::Operation *graph);

  /// Frees what is owned, unless it is in `graph` or is `kept`.
  void sweep(mlir::Operation *graph) { sweep(constantsOf(graph)); }
  void sweep(llvm::ArrayRef<mlir::Attribute> kept);

  /// Of the constants that were given since the last sweep.
  size_t newBytes() const { return bytes; }

private:
  static llvm::SmallVector<mlir::Attribute> constantsOf(mlir::Operation *graph);

  llvm::DenseSet<mlir::DialectResourceBlobManager::BlobEntry *> owned;
  size_t bytes = 0;
};

} // namespace dlc

#endif // DLC_DIALECT_CONSTANTSWEEPER_H
