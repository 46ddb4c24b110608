// Every byte that a run of a compiled model needs.
#ifndef DLC_CODEGEN_MEMORYREPORT_H
#define DLC_CODEGEN_MEMORYREPORT_H

#include "llvm/Support/raw_ostream.h"

#include <vector>

namespace dlc {

struct MemoryReport {
  /// A part of the workspace, and the op that writes it.
  struct Buffer {
    std::string owner;
    std::string type;
    int64_t bytes = 0;
  };

  int threads = 1;
  int64_t inputs = 0, outputs = 0, weights = 0, code = 0;
  /// Both are for all the threads together.
  int64_t workspace = 0, stack = 0;
  /// What a GPU holds of the above, with the padding between tensors.
  int64_t device = 0;
  std::vector<Buffer> largestBuffers;

  int64_t total() const {
    return inputs + outputs + weights + code + workspace + stack;
  }
  void printTable(llvm::raw_ostream &out) const;
  void printJson(llvm::raw_ostream &out) const;
};

} // namespace dlc

#endif // DLC_CODEGEN_MEMORYREPORT_H
