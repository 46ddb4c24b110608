// The machine code of single kernels in the cache, which any model may reuse.
#ifndef DLC_DRIVER_CACHEDKERNELS_H
#define DLC_DRIVER_CACHEDKERNELS_H

#include "dlc/Codegen/CompiledModel.h"
#include "dlc/Driver/Cache.h"

namespace dlc {

class CachedKernels : public KernelStore {
public:
  CachedKernels(const Cache &cache, llvm::StringRef target)
      : cache(cache), target(target) {}

  std::optional<MachineCode> find(llvm::StringRef symbol) override;
  void keep(llvm::StringRef symbol, const MachineCode &code) override;

private:
  std::string keyOf(llvm::StringRef symbol) const;

  const Cache &cache;
  std::string target;
};

} // namespace dlc

#endif // DLC_DRIVER_CACHEDKERNELS_H
