// How the importer gives up on a model.
#ifndef DLC_LIB_IMPORT_REFUSAL_H
#define DLC_LIB_IMPORT_REFUSAL_H

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace dlc::importer {

/// Nearly every step of a rule can fail on a bad file. Throwing lets a rule
/// read as its formula. A refusal never crosses a frame of MLIR or leaves
/// Onnx.cpp, which turns it into an llvm::Error.
struct Refusal {
  std::string message;
  /// The dimensions with whose sizes fixed the model may be imported.
  std::vector<std::string> dims;
  bool needsBound = false;
};

template <typename... Args>
[[noreturn]] void refuse(const char *format, Args &&...args) {
  throw Refusal{llvm::formatv(format, std::forward<Args>(args)...).str()};
}

/// Runs `step`, and starts the message of its refusal with `context()`.
template <typename Context, typename Step>
decltype(auto) within(Context context, Step step) {
  try {
    return step();
  } catch (Refusal &refusal) {
    refusal.message = llvm::formatv("{0}: {1}", context(), refusal.message);
    throw;
  }
}

inline void checkCount(llvm::StringRef list, size_t count, int64_t needed) {
  if (std::cmp_not_equal(count, needed))
    refuse("{0} has {1} entries but needs {2}", list, count, needed);
}

/// Limits on a model, which docs/onnx.md lists.
constexpr int64_t kMaxNodes = 1'000'000;
constexpr int64_t kMaxOps = 1'000'000;
constexpr int64_t kMaxNesting = 32;
constexpr int64_t kMaxInlinedBytes = int64_t{1} << 30;
constexpr int64_t kMaxComputedElements = int64_t{1} << 24;
constexpr int64_t kMaxSpecializedElements = 64;
constexpr int64_t kMaxExtentNodes = 256;
/// An extent with more measured dimensions gets a name of its own.
constexpr size_t kMaxSummedDims = 4;
constexpr int64_t kOldestOpset = 6;
constexpr int64_t kNewestOpset = 28;

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_REFUSAL_H
