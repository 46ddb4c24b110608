// LLVM's optimizer and code generator, set up so that no bit can change.
#ifndef DLC_CODEGEN_EMIT_BACKEND_H
#define DLC_CODEGEN_EMIT_BACKEND_H

#include "Emit/ModelPlan.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace dlc::emit {

/// For one thread at a time.
class Backend {
public:
  /// They differ for a GPU, whose object is for the CPU that drives it.
  enum Purpose : uint8_t { ForObject, ForKernels };
  explicit Backend(const Target &target, Purpose purpose = ForObject);
  ~Backend();

  llvm::LLVMContext &context() { return llvmContext; }
  std::unique_ptr<llvm::Module> createModule(llvm::StringRef name);

  /// The optimized LLVM IR of a kernel.
  std::unique_ptr<llvm::Module> translate(const KernelPlan &kernel);
  /// Runs a pipeline written as for `opt -passes`.
  void optimize(llvm::Module &module, llvm::StringRef pipeline);
  MachineCode
  compile(llvm::Module &module,
          llvm::CodeGenFileType type = llvm::CodeGenFileType::ObjectFile);

private:
  void prepareForGpu(llvm::Function &function, const KernelPlan &kernel);

  Target target;
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_BACKEND_H
