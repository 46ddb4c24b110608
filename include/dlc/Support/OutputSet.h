// The files that one command writes.
#ifndef DLC_SUPPORT_OUTPUTSET_H
#define DLC_SUPPORT_OUTPUTSET_H

#include "dlc/Support/Files.h"

#include <vector>

namespace dlc {

/// How every generated C header begins, in every release.
constexpr llvm::StringLiteral kHeaderMark = "/* A model that dlc compiled for ";

/// Whether `path` is "-", a pipe or a device: what is written to, not replaced.
bool isStream(llvm::StringRef path);

/// Protects the inputs, claims the outputs, writes each, and then commits. No
/// file changes before that, so an error on the way leaves all the old ones.
class OutputSet {
public:
  /// `role` says what the file is, as in "the model".
  void protect(llvm::StringRef path, llvm::StringRef role);

  /// Refuses a path that leads to an input, to another output, to a folder,
  /// nowhere, or to a header or a weights file that dlc did not write.
  llvm::Error claim(llvm::StringRef path);

  /// `path` has been claimed. A stream gets its contents at once.
  llvm::Error write(llvm::StringRef path, FileWriter contents);

  /// Replaces the files in the order in which they were written. Only a kill
  /// that cannot be caught, or a failing disk, stops it half way.
  llvm::Error commit();

private:
  struct Input {
    std::string path, role;
  };
  std::vector<Input> inputs;
  std::vector<std::string> claimed;
  std::vector<Draft> drafts;
};

} // namespace dlc

#endif // DLC_SUPPORT_OUTPUTSET_H
