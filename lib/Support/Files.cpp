#include "dlc/Support/Files.h"

#include "dlc/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"

using namespace llvm;

Expected<std::unique_ptr<MemoryBuffer>> dlc::readFile(StringRef path) {
  auto buffer = MemoryBuffer::getFile(path, /*IsText=*/false,
                                      /*RequiresNullTerminator=*/false);
  if (!buffer)
    return userError("cannot read {0}: {1}", path, buffer.getError().message());
  return std::move(*buffer);
}

/// A stream that is destroyed with an unread error aborts the program.
static std::error_code finish(raw_fd_ostream &stream) {
  stream.flush();
  std::error_code failure = stream.error();
  stream.clear_error();
  return failure;
}

static Error writeOrFail(StringRef path,
                         function_ref<void(raw_ostream &)> write) {
  // Renaming over a device or a pipe would replace it.
  bool isDevice = false;
  if (path == "-" || (!sys::fs::is_other(path, isDevice) && isDevice)) {
    std::error_code failure;
    raw_fd_ostream stream(path, failure);
    if (failure)
      return errorCodeToError(failure);
    write(stream);
    return errorCodeToError(finish(stream));
  }
  SmallString<128> name;
  int descriptor = -1;
  // A '%' in the user's path must stay one, so only the suffix is a pattern.
  SmallString<16> suffix;
  sys::fs::createUniquePath(".tmp-%%%%%%%%", suffix, /*MakeAbsolute=*/false);
  (path + suffix).toVector(name);
  if (std::error_code failure =
          sys::fs::openFileForWrite(name, descriptor, sys::fs::CD_CreateNew))
    return errorCodeToError(failure);
  sys::RemoveFileOnSignal(name);
  raw_fd_ostream stream(descriptor, /*shouldClose=*/false);
  write(stream);
  std::error_code failure = finish(stream);
  if (std::error_code closing = sys::fs::closeFile(descriptor); !failure)
    failure = closing;
  if (!failure)
    failure = sys::fs::rename(name, path);
  if (failure)
    std::ignore = sys::fs::remove(name);
  sys::DontRemoveFileOnSignal(name);
  return errorCodeToError(failure);
}

Error dlc::writeFile(StringRef path, function_ref<void(raw_ostream &)> write) {
  if (Error error = writeOrFail(path, write))
    return userError("cannot write {0}: {1}", path, toString(std::move(error)));
  return Error::success();
}

Expected<std::string> dlc::makeTemporaryFolder() {
  SmallString<128> folder;
  if (std::error_code failure = sys::fs::createUniqueDirectory("dlc", folder))
    return userError("cannot create a temporary folder: {0}",
                     failure.message());
  return folder.str().str();
}
