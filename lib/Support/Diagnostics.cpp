#include "dlc/Support/Diagnostics.h"

#include "dlc/Support/Error.h"

using namespace mlir;

dlc::FirstError::FirstError(MLIRContext &context)
    : handler(&context, [this](Diagnostic &diagnostic) {
        if (!message.empty() ||
            diagnostic.getSeverity() != DiagnosticSeverity::Error)
          return;
        Location location = diagnostic.getLocation();
        if (auto node = location->findInstanceOf<NameLoc>()) {
          message = llvm::formatv("node '{0}': ", node.getName().strref());
        } else if (auto place = location->findInstanceOf<FileLineColLoc>()) {
          message = llvm::formatv("{0}:{1}:{2}: ", place.getFilename().strref(),
                                  place.getLine(), place.getColumn());
          namesFile = true;
        }
        message += diagnostic.str();
      }) {}

llvm::Error dlc::FirstError::take(llvm::StringRef file) {
  if (message.empty())
    message = "internal error: a step failed without a diagnostic";
  if (namesFile || file.empty())
    return userError("{0}", message);
  return userError("{0}: {1}", file, message);
}
