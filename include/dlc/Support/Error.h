// Errors that a user can cause. Each carries one complete message.
#ifndef DLC_SUPPORT_ERROR_H
#define DLC_SUPPORT_ERROR_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace dlc {

template <typename... Args>
llvm::Error userError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

} // namespace dlc

#endif // DLC_SUPPORT_ERROR_H
