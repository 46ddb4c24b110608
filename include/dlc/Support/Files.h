// Reading files, and writing them so that a crash leaves the old or the new.
#ifndef DLC_SUPPORT_FILES_H
#define DLC_SUPPORT_FILES_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace dlc {

/// In upper or lower case. `extension` includes its dot.
bool hasExtension(llvm::StringRef path, llvm::StringRef extension);

/// The error for a file that is not what it should be. It gives `reason`,
/// unless the file is a Git LFS pointer, which explains more.
llvm::Error cannotRead(llvm::StringRef path, llvm::StringRef reason);

/// Refuses a Git LFS pointer.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path);

/// The same, with a null after the end and without a UTF-8 byte order mark.
/// "-" is standard input.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readText(llvm::StringRef path);

using FileWriter = llvm::function_ref<void(llvm::raw_ostream &)>;

/// Gives `write` a stream on `descriptor`, and reports what became of it.
std::error_code writeToDescriptor(int descriptor, FileWriter write);

/// A file that is written in full, but does not have its name yet. Unless it
/// gets it, it goes with this object, or with a signal that ends the process.
class Draft {
public:
  /// The draft lies beside `destination`, which stays as it is.
  static llvm::Expected<Draft> write(llvm::StringRef destination,
                                     FileWriter write);
  Draft(Draft &&other) noexcept;
  ~Draft();

  const std::string &path() const { return name; }
  const std::string &destination() const { return intended; }

  /// Waits until the disk has the contents.
  llvm::Error sync() const;
  /// Replaces `path`, which is in the draft's folder, atomically.
  llvm::Error renameTo(llvm::StringRef path);

  /// Removes the drafts for `destination` that killed processes left.
  static void removeAbandoned(llvm::StringRef destination);

private:
  explicit Draft(llvm::StringRef destination) : intended(destination) {}
  std::error_code create();
  void discard();

  std::string intended, name;
  /// Holds a lock, which tells other processes that the draft is in use.
  int descriptor = -1;
};

/// Removes a file, unless it is a draft that is in use, and says if it did.
llvm::Expected<bool> removeUnlessInUse(llvm::StringRef path);

/// Replaces `path` atomically with what `write` produces. A tool's outputs go
/// through an OutputSet instead.
llvm::Error writeFile(llvm::StringRef path, FileWriter write);

/// The path of a new folder, which the caller removes.
llvm::Expected<std::string> makeTemporaryFolder();

} // namespace dlc

#endif // DLC_SUPPORT_FILES_H
