#include "dlc/Driver/Cache.h"

#include "dlc/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/xxhash.h"

#include <sys/time.h>

using namespace llvm;

namespace dlc {
namespace {

constexpr size_t kHashDigits = 32;
/// Another process may be between finding a file and opening it.
constexpr auto kGracePeriod = std::chrono::seconds(60);

struct CacheFile {
  std::string path;
  uint64_t bytes;
  sys::TimePoint<> used;
};

/// The files whose names begin with a hash. `DLC_CACHE_DIR` may hold others.
std::vector<CacheFile> listFiles(StringRef folder) {
  std::vector<CacheFile> files;
  std::error_code failure;
  for (sys::fs::directory_iterator entry(folder, failure), end;
       !failure && entry != end; entry.increment(failure)) {
    auto [stem, extensions] = sys::path::filename(entry->path()).split('.');
    if (stem.size() != kHashDigits || !all_of(stem, isHexDigit) ||
        !extensions.starts_with("dlc."))
      continue;
    if (auto status = entry->status())
      files.push_back({entry->path(), status->getSize(),
                       status->getLastModificationTime()});
  }
  return files;
}

/// The time of a file's last change stands for its last use.
void markUsed(const std::string &path) { utimes(path.c_str(), nullptr); }

Error makeFolder(StringRef folder) {
  if (folder.empty())
    return userError("there is no home folder, and DLC_CACHE_DIR is not set");
  // What is in the cache gets run, so nobody else may write there.
  if (std::error_code failure = sys::fs::create_directories(
          folder, /*IgnoreExisting=*/true, sys::fs::owner_all))
    return userError("cannot create {0}: {1}", folder, failure.message());
  return Error::success();
}

} // namespace

std::string contentHash(StringRef bytes) {
  XXH128_hash_t hash = xxh3_128bits(arrayRefFromStringRef(bytes));
  return formatv("{0:x-16}{1:x-16}", hash.high64, hash.low64);
}

std::optional<uint64_t> parseByteSize(StringRef text) {
  StringRef digits =
      text.take_while([](char c) { return isDigit(c) || c == '.'; });
  std::string unit = text.drop_front(digits.size()).trim().upper();
  StringRef prefix = unit;
  if (prefix.consume_back("B") && prefix.size() == 2)
    prefix.consume_back("I");
  size_t power = prefix.empty() ? 0 : StringRef(" KMGT").find(prefix);
  double number = 0;
  if (!to_float(digits, number) || digits.empty() || prefix.size() > 1 ||
      power == StringRef::npos)
    return std::nullopt;
  number = std::ldexp(number, 10 * static_cast<int>(power));
  if (number >= 0x1p63)
    return std::nullopt;
  return static_cast<uint64_t>(number);
}

Expected<Cache> Cache::open(StringRef compilerBuild) {
  Cache cache;
  cache.build = compilerBuild;
  SmallString<128> folder(sys::Process::GetEnv("DLC_CACHE_DIR").value_or(""));
  if (folder.empty() && sys::path::cache_directory(folder))
    sys::path::append(folder, "dlc");
  if (!folder.empty())
    std::ignore = sys::fs::make_absolute(folder);
  cache.folder = folder.str();
  if (auto text = sys::Process::GetEnv("DLC_CACHE_SIZE")) {
    std::optional<uint64_t> limit = parseByteSize(*text);
    if (!limit)
      return userError("DLC_CACHE_SIZE is '{0}', but must be a size like 4G",
                       *text);
    cache.sizeLimit = *limit;
  }
  return cache;
}

Expected<Cache> Cache::makeTemporary() const {
  Cache cache = *this;
  if (Error error = makeTemporaryFolder().moveInto(cache.folder))
    return error;
  return cache;
}

std::string Cache::path(StringRef name) const {
  return (folder + "/" + name).str();
}

std::string Cache::recordName(StringRef key) const {
  return contentHash((build + " " + key).str()) + ".dlc.record";
}

// A record is a checksum, which covers its file's name too, and then JSON.
std::optional<json::Value> Cache::readRecord(StringRef key) const {
  std::string name = recordName(key);
  auto file = expectedToOptional(readFile(path(name)));
  if (!file)
    return std::nullopt;
  auto [checksum, text] = (*file)->getBuffer().split('\n');
  if (checksum != contentHash((name + text).str()))
    return std::nullopt;
  markUsed(path(name));
  return expectedToOptional(json::parse(text));
}

Error Cache::writeRecord(StringRef key, const json::Value &record) const {
  if (Error error = makeFolder(folder))
    return error;
  std::string name = recordName(key), text = formatv("{0}", record);
  return writeFile(path(name), [&](raw_ostream &out) {
    out << contentHash(name + text) << '\n' << text;
  });
}

bool Cache::holds(StringRef name) const {
  markUsed(path(name));
  auto file = expectedToOptional(readFile(path(name)));
  return file && name.starts_with(contentHash((*file)->getBuffer()));
}

Expected<std::string> Cache::store(StringRef extension,
                                   FileWriter write) const {
  if (Error error = makeFolder(folder))
    return error;
  // The name is one of the cache's, so that what a kill leaves gets trimmed.
  Expected<Draft> draft =
      Draft::write(path(std::string(kHashDigits, '0') + ".dlc.new"), write);
  if (!draft)
    return draft.takeError();
  auto file = readFile(draft->path());
  if (!file)
    return file.takeError();
  std::string name =
      (contentHash((*file)->getBuffer()) + ".dlc." + extension).str();
  // Keeping a good copy lets the processes that map it go on sharing pages.
  if (holds(name))
    return name;
  if (Error error = draft->renameTo(path(name)))
    return error;
  return name;
}

void Cache::trim() const {
  std::vector<CacheFile> files = listFiles(folder);
  sort(files, [](const auto &a, const auto &b) { return a.used > b.used; });
  auto recent = std::chrono::system_clock::now() - kGracePeriod;
  uint64_t total = 0;
  for (const CacheFile &file : files)
    if ((total += file.bytes) > sizeLimit && file.used < recent)
      consumeError(removeUnlessInUse(file.path).takeError());
}

Expected<uint64_t> Cache::clear() const {
  uint64_t freed = 0;
  for (const CacheFile &file : listFiles(folder)) {
    Expected<bool> isRemoved = removeUnlessInUse(file.path);
    if (!isRemoved)
      return isRemoved.takeError();
    freed += *isRemoved ? file.bytes : 0;
  }
  return freed;
}

} // namespace dlc
