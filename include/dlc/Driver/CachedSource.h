// A model file, compiled through the cache for whatever will run it.
#ifndef DLC_DRIVER_CACHEDSOURCE_H
#define DLC_DRIVER_CACHEDSOURCE_H

#include "dlc/Driver/Cache.h"
#include "dlc/Driver/Compiler.h"
#include "dlc/Driver/Signature.h"

namespace dlc {

constexpr llvm::StringLiteral kReferenceTarget = "reference";

struct Artifact {
  /// For the reference target, the model is a pinned graph.
  ModelLocation location;
  /// Set if the files are not in the cache. The caller removes the folder,
  /// which it may do as soon as the model is open.
  std::string temporaryDirectory;
  /// Why the cache could not be written, if that is so.
  std::string cacheFailure;
};

/// Files in the cache may be removed at any time, even before their compile
/// has opened them. Whoever meets that asks again, for files of its own.
enum class Storage : uint8_t { Shared, Private };

/// The error of a compile that was told to stop if the model has bounds.
class HasBounds : public llvm::ErrorInfo<HasBounds> {
public:
  static inline char ID = 0;
  void log(llvm::raw_ostream &out) const override {
    out << "the model has bounds";
  }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }
};

class CachedSource {
public:
  static llvm::Expected<CachedSource> open(const Cache &cache,
                                           llvm::StringRef path);

  const Signature &signature() const { return described; }
  /// Of the file and its external data.
  const std::string &digest() const { return hash; }

  /// Whether `options` gives a shape to each input that lacks one.
  bool isBoundBy(const GraphOptions &options) const;

  llvm::Expected<Artifact> compile(GraphOptions options, llvm::StringRef target,
                                   Storage storage,
                                   const StageListener &onStage,
                                   bool stopsAtBounds = false) const;

private:
  Cache cache;
  std::string path, hash;
  Signature described;
};

/// Where a compiled shared object is, and who can run it.
llvm::Expected<ModelLocation> locateSharedObject(llvm::StringRef path);

} // namespace dlc

#endif // DLC_DRIVER_CACHEDSOURCE_H
