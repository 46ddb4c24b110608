#include "dlc/Support/OutputSet.h"

#include "dlc/Runtime/format.h"
#include "dlc/Support/Error.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <csignal>
#include <fcntl.h>
#include <unistd.h>

using namespace llvm;
using namespace dlc;

namespace {

/// While it lives, a request to end the process waits. A signal mask would not
/// do, since the compiler's other threads have their own.
class HeldSignals {
public:
  HeldSignals() {
    struct sigaction hold{};
    hold.sa_handler = [](int number) { pending = number; };
    hold.sa_flags = SA_RESTART;
    for (auto [number, action] : zip_equal(kNumbers, former))
      sigaction(number, &hold, &action);
  }
  ~HeldSignals() {
    for (auto [number, action] : zip_equal(kNumbers, former))
      sigaction(number, &action, nullptr);
    if (int number = pending.exchange(0))
      raise(number);
  }

private:
  static constexpr int kNumbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
  static inline std::atomic<int> pending = 0;
  struct sigaction former[std::size(kNumbers)];
};

StringRef folderOf(StringRef path) {
  StringRef folder = sys::path::parent_path(path);
  return folder.empty() ? "." : folder;
}

/// It also holds for a file that does not exist yet.
bool isSameFile(StringRef a, StringRef b) {
  return sys::fs::equivalent(a, b) ||
         (sys::path::filename(a) == sys::path::filename(b) &&
          sys::fs::equivalent(folderOf(a), folderOf(b)));
}

/// These two lie beside an output without being named, and other programs use
/// the same extensions.
bool isForeign(StringRef path) {
  bool isHeader = hasExtension(path, ".h");
  if ((!isHeader && !hasExtension(path, ".weights")) ||
      !sys::fs::is_regular_file(path))
    return false;
  auto file = expectedToOptional(isHeader ? readText(path) : readFile(path));
  StringRef bytes = file ? (*file)->getBuffer() : "";
  if (isHeader)
    return !bytes.starts_with(kHeaderMark);
  return bytes.size() < sizeof(uint64_t) ||
         support::endian::read64le(bytes.data()) != DLC_WEIGHTS_MAGIC;
}

std::error_code writeToStream(StringRef path, FileWriter contents) {
  outs().flush();
  if (path == "-")
    return writeToDescriptor(STDOUT_FILENO, contents);
  int descriptor = -1;
  if (std::error_code failure = sys::fs::openFileForWrite(
          path, descriptor, sys::fs::CD_OpenExisting, sys::fs::OF_Append))
    return failure;
  scope_exit closing([&] { close(descriptor); });
  return writeToDescriptor(descriptor, contents);
}

} // namespace

bool dlc::isStream(StringRef path) {
  // These stand for a descriptor, which the shell may have opened on a file.
  if (path == "-" || path == "/dev/stdout" || path == "/dev/stderr" ||
      path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/"))
    return true;
  bool isDevice = false;
  return !sys::fs::is_other(path, isDevice) && isDevice;
}

void OutputSet::protect(StringRef path, StringRef role) {
  inputs.push_back({path.str(), role.str()});
}

Error OutputSet::claim(StringRef path) {
  StringRef file = path == "-" ? "/dev/stdout" : path;
  // A terminal or /dev/null loses nothing by serving twice.
  if (sys::fs::get_file_type(file) == sys::fs::file_type::character_file)
    return Error::success();
  for (const Input &input : inputs)
    if (sys::fs::is_regular_file(file) && sys::fs::equivalent(file, input.path))
      return userError("the output {0} would replace {1} {2}", path, input.role,
                       input.path);
  for (const std::string &other : claimed)
    if (isSameFile(file, other))
      return userError("two outputs, {0} and {1}, would go to the same file",
                       other, file);
  if (sys::fs::is_directory(file))
    return userError("cannot write {0}: it is a folder", path);
  if (std::error_code failure =
          sys::fs::access(folderOf(file), sys::fs::AccessMode::Exist))
    return userError("cannot write {0}: {1}", path, failure.message());
  if (isForeign(file))
    return userError("dlc did not write {0}, and will not replace it: remove "
                     "it, or give the output another name",
                     path);
  claimed.push_back(file.str());
  return Error::success();
}

Error OutputSet::write(StringRef path, FileWriter contents) {
  if (isStream(path)) {
    if (std::error_code failure = writeToStream(path, contents))
      return userError("cannot write {0}: {1}", path, failure.message());
    return Error::success();
  }
  assert(is_contained(claimed, path) && "an output was not claimed");
  Draft::removeAbandoned(path);
  Expected<Draft> draft = Draft::write(path, contents);
  if (!draft)
    return draft.takeError();
  // Otherwise a power cut could leave the new name on a file with holes.
  return drafts.emplace_back(std::move(*draft)).sync();
}

Error OutputSet::commit() {
  // Freeing a large file takes long. While it is open, that waits until after
  // the last rename.
  SmallVector<int> replaced;
  for (const Draft &draft : drafts)
    if (int old = open(draft.destination().c_str(), O_PATH | O_CLOEXEC);
        old >= 0)
      replaced.push_back(old);
  scope_exit closing([&] { for_each(replaced, close); });
  HeldSignals held;
  for (Draft &draft : std::exchange(drafts, {}))
    if (Error error = draft.renameTo(draft.destination()))
      return error;
  return Error::success();
}
