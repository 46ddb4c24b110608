#include "dlc/Support/Files.h"

#include "dlc/Runtime/LfsPointer.h"
#include "dlc/Support/Error.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <sys/file.h>

using namespace llvm;
using namespace dlc;

constexpr StringLiteral kDraftMark = ".dlc-tmp-", kDraftDigits = "%%%%%%%%";

bool dlc::hasExtension(StringRef path, StringRef extension) {
  return path.ends_with_insensitive(extension);
}

Error dlc::cannotRead(StringRef path, StringRef reason) {
  if (int descriptor = -1; sys::fs::is_regular_file(path) &&
                           !sys::fs::openFileForRead(path, descriptor)) {
    if (runtime::isLfsPointer(descriptor))
      reason = runtime::kLfsReason;
    close(descriptor);
  }
  return userError("cannot read {0}: {1}", path, reason);
}

static Expected<std::unique_ptr<MemoryBuffer>>
admit(StringRef path, ErrorOr<std::unique_ptr<MemoryBuffer>> buffer) {
  if (!buffer)
    return cannotRead(path, buffer.getError().message());
  if ((*buffer)->getBuffer().starts_with(runtime::kLfsSignature))
    return cannotRead(path, runtime::kLfsReason);
  return std::move(*buffer);
}

Expected<std::unique_ptr<MemoryBuffer>> dlc::readFile(StringRef path) {
  return admit(path, MemoryBuffer::getFile(path, /*IsText=*/false,
                                           /*RequiresNullTerminator=*/false));
}

Expected<std::unique_ptr<MemoryBuffer>> dlc::readText(StringRef path) {
  auto file = admit(path, MemoryBuffer::getFileOrSTDIN(path));
  if (!file)
    return file;
  if (StringRef text = (*file)->getBuffer(); text.consume_front("\xef\xbb\xbf"))
    return MemoryBuffer::getMemBufferCopy(text, (*file)->getBufferIdentifier());
  return file;
}

std::error_code dlc::writeToDescriptor(int descriptor, FileWriter write) {
  // A network file system may report a full disk only when a descriptor closes.
  int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (copy < 0)
    return errnoAsErrorCode();
  raw_fd_ostream stream(copy, /*shouldClose=*/true);
  write(stream);
  stream.close();
  // A stream that is destroyed with an unread error aborts the program.
  std::error_code failure = stream.error();
  stream.clear_error();
  return failure;
}

static Error cannotWrite(StringRef path, std::error_code failure) {
  return failure ? userError("cannot write {0}: {1}", path, failure.message())
                 : Error::success();
}

Draft::Draft(Draft &&other) noexcept
    : intended(std::move(other.intended)), name(std::exchange(other.name, {})),
      descriptor(std::exchange(other.descriptor, -1)) {}

Draft::~Draft() { discard(); }

void Draft::discard() {
  if (descriptor >= 0) {
    unlink(name.c_str());
    close(std::exchange(descriptor, -1));
  }
  if (!name.empty())
    sys::DontRemoveFileOnSignal(std::exchange(name, {}));
}

std::error_code Draft::create() {
  // Until it is locked, another process may take the file for an abandoned one.
  do {
    discard();
    // A '%' in the user's path must stay one, so only the suffix is a pattern.
    SmallString<32> suffix;
    sys::fs::createUniquePath(kDraftMark + kDraftDigits, suffix,
                              /*MakeAbsolute=*/false);
    name = (intended + suffix).str();
    sys::RemoveFileOnSignal(name);
    if (std::error_code failure =
            sys::fs::openFileForWrite(name, descriptor, sys::fs::CD_CreateNew))
      return failure;
    flock(descriptor, LOCK_EX);
  } while (!sys::fs::exists(name));
  return {};
}

Expected<Draft> Draft::write(StringRef destination, FileWriter write) {
  Draft draft(destination);
  std::error_code failure = draft.create();
  if (!failure)
    failure = writeToDescriptor(draft.descriptor, write);
  if (failure)
    return cannotWrite(destination, failure);
  return draft;
}

Error Draft::sync() const {
  // EINVAL is from a file system that has no such thing.
  return fsync(descriptor) == 0 || errno == EINVAL
             ? Error::success()
             : cannotWrite(intended, errnoAsErrorCode());
}

Error Draft::renameTo(StringRef path) {
  if (std::error_code failure = sys::fs::rename(name, path))
    return cannotWrite(path, failure);
  close(std::exchange(descriptor, -1));
  return Error::success();
}

void Draft::removeAbandoned(StringRef destination) {
  StringRef folder = sys::path::parent_path(destination);
  std::string start = (sys::path::filename(destination) + kDraftMark).str();
  std::error_code failure;
  for (sys::fs::directory_iterator
           entry(folder.empty() ? "." : folder, failure),
       end;
       !failure && entry != end; entry.increment(failure))
    if (StringRef file = sys::path::filename(entry->path());
        file.consume_front(start) && file.size() == kDraftDigits.size())
      consumeError(removeUnlessInUse(entry->path()).takeError());
}

Expected<bool> dlc::removeUnlessInUse(StringRef path) {
  int descriptor = open(path.str().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  scope_exit unlock([&] {
    if (descriptor >= 0)
      close(descriptor);
  });
  if (flock(descriptor, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK)
    return false;
  if (std::error_code failure = sys::fs::remove(path))
    return userError("cannot remove {0}: {1}", path, failure.message());
  return true;
}

Error dlc::writeFile(StringRef path, FileWriter write) {
  Expected<Draft> draft = Draft::write(path, write);
  return draft ? draft->renameTo(path) : draft.takeError();
}

Expected<std::string> dlc::makeTemporaryFolder() {
  SmallString<128> folder;
  if (std::error_code failure = sys::fs::createUniqueDirectory("dlc", folder))
    return userError("cannot create a temporary folder: {0}",
                     failure.message());
  return folder.str().str();
}
