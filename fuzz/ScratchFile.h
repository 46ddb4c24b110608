// The readers take paths, so each input goes through a file.
#ifndef DLC_FUZZ_SCRATCHFILE_H
#define DLC_FUZZ_SCRATCHFILE_H

#include "llvm/ADT/StringRef.h"

namespace dlc {

/// The path of a file with these bytes, alone in a folder until the next call.
llvm::StringRef scratchFile(const uint8_t *data, size_t size);

} // namespace dlc

#endif // DLC_FUZZ_SCRATCHFILE_H
