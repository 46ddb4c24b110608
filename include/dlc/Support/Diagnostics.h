// Turns MLIR's diagnostics into the one message that a user sees.
#ifndef DLC_SUPPORT_DIAGNOSTICS_H
#define DLC_SUPPORT_DIAGNOSTICS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Error.h"

namespace dlc {

/// Keeps the first error emitted in its lifetime: the rest follow from it.
class FirstError {
public:
  explicit FirstError(mlir::MLIRContext &context);

  /// `file` is named unless the diagnostic points into a file itself.
  llvm::Error take(llvm::StringRef file);

private:
  std::string message;
  bool namesFile = false;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace dlc

#endif // DLC_SUPPORT_DIAGNOSTICS_H
