#include "CachedKernels.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace dlc;

std::string CachedKernels::keyOf(StringRef symbol) const {
  return formatv("kernel {0} on {1}", symbol, target);
}

std::optional<MachineCode> CachedKernels::find(StringRef symbol) {
  std::optional<json::Value> record = cache.readRecord(keyOf(symbol));
  if (!record)
    return std::nullopt;
  json::Path::Root root;
  json::ObjectMapper fields(*record, root);
  MachineCode code;
  std::string file;
  if (!fields || !fields.map("file", file) ||
      !fields.map("loaded", code.loadedBytes) ||
      !fields.map("stack", code.stackBytes))
    return std::nullopt;
  append_range(code.file, fromHex(file));
  return code;
}

void CachedKernels::keep(StringRef symbol, const MachineCode &code) {
  // A cache that cannot be written is reported once, for the whole model.
  consumeError(cache.writeRecord(
      keyOf(symbol), json::Object{{"file", toHex(toStringRef(code.file))},
                                  {"loaded", code.loadedBytes},
                                  {"stack", code.stackBytes}}));
}
