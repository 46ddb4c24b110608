// The folder of compiled models that every dlc process of a user shares.
//
// A record is a small JSON file named by a key. It points to payloads, which
// are named by the hash of their contents. Every file appears by a rename and
// is checked when it is read, so processes need no lock, and damage is a miss.
#ifndef DLC_DRIVER_CACHE_H
#define DLC_DRIVER_CACHE_H

#include "dlc/Support/Files.h"
#include "llvm/Support/JSON.h"

namespace dlc {

/// XXH3-128 in hexadecimal.
std::string contentHash(llvm::StringRef bytes);

/// Reads "4096", "64K", "1.5GiB" and the like. Units are powers of 1024.
std::optional<uint64_t> parseByteSize(llvm::StringRef text);

class Cache {
public:
  /// The cache that `DLC_CACHE_DIR` and `DLC_CACHE_SIZE` describe. Records of
  /// another `compilerBuild` are not seen.
  static llvm::Expected<Cache> open(llvm::StringRef compilerBuild);

  /// A cache in a new temporary folder, which the caller removes.
  llvm::Expected<Cache> makeTemporary() const;

  const std::string &directory() const { return folder; }
  std::string path(llvm::StringRef name) const;

  std::optional<llvm::json::Value> readRecord(llvm::StringRef key) const;
  llvm::Error writeRecord(llvm::StringRef key,
                          const llvm::json::Value &record) const;

  /// Whether the payload is there and whole.
  bool holds(llvm::StringRef name) const;
  /// Keeps what `write` produces, and returns the payload's name.
  llvm::Expected<std::string> store(llvm::StringRef extension,
                                    FileWriter write) const;

  /// Removes the least recently used files until the rest fit the size limit,
  /// but none that was used in the last minute.
  void trim() const;
  /// Returns the bytes freed. Files that are not the cache's own stay, and so
  /// do those that are being written.
  llvm::Expected<uint64_t> clear() const;

private:
  std::string recordName(llvm::StringRef key) const;

  std::string folder, build;
  uint64_t sizeLimit = uint64_t{10} << 30;
};

} // namespace dlc

#endif // DLC_DRIVER_CACHE_H
