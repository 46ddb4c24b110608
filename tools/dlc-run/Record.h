// The digests of one run, op by op: what locates a difference in bits.
#ifndef DLC_RUN_RECORD_H
#define DLC_RUN_RECORD_H

#include "Job.h"

namespace dlc {

struct Record {
  struct Entry {
    /// Of the tensor, or of the op's source node.
    std::string name;
    std::string type, digest;
    /// The position of the pinned op in `@main`, or -1 for an input or output.
    int64_t op = -1;
  };

  std::string target;
  uint64_t threads = 0, seed = 0, step = 0;
  /// `ops` has only the values that reach memory, which fusion decides.
  std::vector<Entry> inputs, ops, outputs;

  /// Runs `job` once. To be observed, its slices must take turns.
  static llvm::Expected<Record> make(Job &job, bool observesOps = true);

  static llvm::Expected<Record> read(llvm::StringRef path);
  void print(llvm::raw_ostream &out) const;
};

/// Fails with the first input, op or output that differs, and otherwise returns
/// the number of ops that both hold.
llvm::Expected<size_t> compareRecords(const Record &first,
                                      const Record &second);

} // namespace dlc

#endif // DLC_RUN_RECORD_H
