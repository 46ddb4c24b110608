#include "ScratchFile.h"

#include "dlc/Support/Files.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;

/// MLIR's allocators are inlined into instrumented code and also compiled into
/// its plain library, so their own poisoning would raise false alarms.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0";
}

namespace {
struct Folder {
  ~Folder() { std::ignore = sys::fs::remove_directories(path); }
  std::string path = cantFail(dlc::makeTemporaryFolder());
};
} // namespace

StringRef dlc::scratchFile(const uint8_t *data, size_t size) {
  static const Folder folder;
  static const std::string path = folder.path + "/input";
  cantFail(writeFile(path, [&](raw_ostream &out) {
    out.write(reinterpret_cast<const char *>(data), size);
  }));
  return path;
}
