#include "Emit/Ptx.h"

#include "Emit/Backend.h"
#include "mlir/IR/Threading.h"

using namespace llvm;
using namespace dlc;
using namespace dlc::emit;

std::string emit::generatePtx(const ModelPlan &plan,
                              mlir::MLIRContext *context) {
  auto print = [&](const KernelPlan *kernel) {
    Backend backend(plan.options.target, Backend::ForKernels);
    std::unique_ptr<Module> module =
        kernel ? backend.translate(*kernel) : backend.createModule("header");
    return toStringRef(
               backend.compile(*module, CodeGenFileType::AssemblyFile).file)
        .str();
  };
  std::vector<std::string> modules(plan.kernels.size());
  mlir::parallelFor(context, 0, modules.size(),
                    [&](size_t i) { modules[i] = print(&plan.kernels[i]); });
  // All that a kernel declares is local to it, so only the header repeats.
  constexpr StringLiteral kHeaderEnd = ".address_size 64\n";
  std::string ptx =
      (StringRef(print(nullptr)).split(kHeaderEnd).first + kHeaderEnd).str();
  for (StringRef module : modules)
    ptx += module.split(kHeaderEnd).second;
  return ptx;
}
