// Pinned graphs compiled for one target, and the files made from them.
#ifndef DLC_CODEGEN_COMPILEDMODEL_H
#define DLC_CODEGEN_COMPILEDMODEL_H

#include "dlc/Codegen/MemoryReport.h"
#include "dlc/Codegen/Target.h"
#include "dlc/Runtime/format.h"
#include "mlir/IR/BuiltinOps.h"

namespace dlc {

/// The model at one set of sizes.
struct Variant {
  /// One size for each of `BuildOptions::dimNames`.
  llvm::SmallVector<int64_t> dims;
  /// Pinned. Compiling rewrites it, and it must outlive the CompiledModel.
  mlir::ModuleOp graph;
};

struct BuildOptions {
  Target target;
  /// A C identifier that begins every exported symbol.
  std::string prefix = "model";
  std::vector<std::string> dimNames;
  /// Keep the weights out of the object. Above 1 GiB they always are.
  bool separateWeights = false;
};

class CompiledModel {
public:
  /// Plans and generates the kernels. LLVM runs when a file is asked for.
  static llvm::Expected<CompiledModel> build(llvm::ArrayRef<Variant> variants,
                                             const BuildOptions &options);
  CompiledModel(CompiledModel &&) noexcept;
  ~CompiledModel();

  /// If so, the object needs the file that `writeWeights` makes.
  bool hasSeparateWeights() const;
  const dlc_weights_header &weightsHeader() const;

  /// Of the variant that needs the most.
  llvm::Expected<MemoryReport> memoryReport(int threads);

  /// Each replaces `path` atomically.
  llvm::Error writeObject(llvm::StringRef path);
  llvm::Error writeSharedObject(llvm::StringRef path);
  llvm::Error writeHeader(llvm::StringRef path);
  llvm::Error writeWeights(llvm::StringRef path);
  llvm::Error writeLLVM(llvm::StringRef path);
  /// For a GPU, the PTX that the object embeds.
  llvm::Error writeAssembly(llvm::StringRef path);

private:
  struct State;
  explicit CompiledModel(std::unique_ptr<State> state);
  std::unique_ptr<State> state;
};

} // namespace dlc

#endif // DLC_CODEGEN_COMPILEDMODEL_H
