// The few lines of text that a clone without Git LFS has in place of a file.
#ifndef DLC_RUNTIME_LFSPOINTER_H
#define DLC_RUNTIME_LFSPOINTER_H

#include <string_view>
#include <unistd.h>

namespace dlc::runtime {

constexpr std::string_view kLfsSignature = "version https://git-lfs.";
constexpr char kLfsReason[] =
    "it is a Git LFS pointer; `git lfs pull` fetches the file itself";

inline bool isLfsPointer(int descriptor) {
  char start[kLfsSignature.size()] = {};
  return pread(descriptor, start, sizeof start, 0) > 0 &&
         std::string_view(start, sizeof start) == kLfsSignature;
}

} // namespace dlc::runtime

#endif // DLC_RUNTIME_LFSPOINTER_H
