#include "dlc/Codegen/MemoryReport.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace dlc;

static std::string bytesText(uint64_t bytes) {
  return formatv("{0,15:N} B {1,10:F2} MiB", bytes, double(bytes) / (1 << 20));
}

void MemoryReport::printTable(raw_ostream &out) const {
  out << formatv("Memory of one run on {0} thread{1}\n", threads,
                 threads == 1 ? "" : "s");
  forEachLine([&](StringRef name, uint64_t bytes) {
    out << formatv("  {0,-10}{1}\n", name, bytesText(bytes));
  });
  if (!largestBuffers.empty())
    out << "\nLargest buffers in the workspace (those not in use at the same "
           "time share bytes)\n";
  for (const Buffer &buffer : largestBuffers)
    out << formatv("  {0}  {1,-24} {2}\n", bytesText(buffer.bytes), buffer.type,
                   buffer.owner);
}

void MemoryReport::printJson(raw_ostream &out) const {
  json::OStream json(out);
  json.object([&] {
    forEachLine(
        [&](StringRef name, uint64_t bytes) { json.attribute(name, bytes); });
  });
  out << "\n";
}
