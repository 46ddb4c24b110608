// Pinned graphs compiled for one target, and the files made from them.
#ifndef DLC_CODEGEN_COMPILEDMODEL_H
#define DLC_CODEGEN_COMPILEDMODEL_H

#include "dlc/Codegen/MemoryReport.h"
#include "dlc/Codegen/Target.h"
#include "dlc/Runtime/format.h"
#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace dlc {

/// The model at one set of sizes, or of ranges.
struct Variant {
  /// One size for each of `BuildOptions::dimNames`. Where the graph has a
  /// dimension of that name, its range counts instead.
  llvm::SmallVector<int64_t> dims;
  /// Pinned. Compiling rewrites it, and it must outlive the CompiledModel.
  mlir::ModuleOp graph;
};

struct MachineCode {
  llvm::SmallVector<char, 0> file;
  /// Of an object: what it takes in memory, and all its stack frames together.
  int64_t loadedBytes = 0, stackBytes = 0;
};

/// Keeps the machine code of one target's kernels from one model to the next.
/// Several threads call it at once.
class KernelStore {
public:
  virtual ~KernelStore() = default;
  virtual std::optional<MachineCode> find(llvm::StringRef symbol) = 0;
  virtual void keep(llvm::StringRef symbol, const MachineCode &code) = 0;
};

struct BuildOptions {
  Target target;
  /// A C identifier that begins every exported symbol.
  std::string prefix = "model";
  /// In the order in which C passes sizes. The graphs' other dimensions follow.
  std::vector<std::string> dimNames;
  /// Keep the weights out of the object. Above 1 GiB they always are.
  bool separateWeights = false;
  /// If not null, it must outlive the CompiledModel.
  KernelStore *kernelStore = nullptr;
};

class CompiledModel {
public:
  /// Plans and generates the kernels. LLVM runs when a file is asked for.
  static llvm::Expected<CompiledModel> build(llvm::ArrayRef<Variant> variants,
                                             const BuildOptions &options);
  CompiledModel(CompiledModel &&) noexcept;
  ~CompiledModel();

  /// If so, the object needs the file that `printWeights` makes.
  bool hasSeparateWeights() const;
  const dlc_weights_header &weightsHeader() const;

  /// Bounds for all variants and all sizes within their ranges.
  llvm::Expected<MemoryReport> memoryReport(int threads);
  /// Exact, for a size of each dimension that has more than one.
  llvm::Expected<MemoryReport>
  memoryReport(int threads, const std::map<std::string, int64_t> &sizes);

  /// The contents of each kind of file.
  llvm::Expected<std::string> linkObject();
  llvm::Expected<std::string> linkSharedObject();
  std::string generateLLVM();
  /// For a GPU, the PTX that the object embeds.
  std::string generateAssembly();
  void printHeader(llvm::raw_ostream &out) const;
  void printWeights(llvm::raw_ostream &out) const;

private:
  struct State;
  explicit CompiledModel(std::unique_ptr<State> state);
  std::unique_ptr<State> state;
};

} // namespace dlc

#endif // DLC_CODEGEN_COMPILEDMODEL_H
