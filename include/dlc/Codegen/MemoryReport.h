// Every byte that a run of a compiled model needs.
#ifndef DLC_CODEGEN_MEMORYREPORT_H
#define DLC_CODEGEN_MEMORYREPORT_H

#include "dlc/Runtime/Tensors.h"
#include "llvm/Support/raw_ostream.h"

#include <vector>

namespace dlc {

struct MemoryReport : runtime::MemoryNeed {
  /// A part of the workspace, and the op that writes it.
  struct Buffer {
    std::string owner;
    std::string type;
    int64_t bytes = 0;
  };

  int threads = 1;

  std::vector<Buffer> largestBuffers;

  void printTable(llvm::raw_ostream &out) const;
  void printJson(llvm::raw_ostream &out) const;
};

} // namespace dlc

#endif // DLC_CODEGEN_MEMORYREPORT_H
