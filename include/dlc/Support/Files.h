// Reading files, and writing them so that a crash leaves the old or the new.
#ifndef DLC_SUPPORT_FILES_H
#define DLC_SUPPORT_FILES_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace dlc {

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path);

/// Replaces `path` atomically with what `write` produces. "-" is stdout.
llvm::Error writeFile(llvm::StringRef path,
                      llvm::function_ref<void(llvm::raw_ostream &)> write);

/// The path of a new folder, which the caller removes.
llvm::Expected<std::string> makeTemporaryFolder();

} // namespace dlc

#endif // DLC_SUPPORT_FILES_H
