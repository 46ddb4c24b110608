// What the passes decided, read back from the IR as plain data.
#ifndef DLC_CODEGEN_EMIT_MODELPLAN_H
#define DLC_CODEGEN_EMIT_MODELPLAN_H

#include "dlc/Codegen/CompiledModel.h"
#include "llvm/ADT/StringMap.h"

namespace dlc::emit {

struct TensorPlan {
  std::string name;
  mlir::MemRefType type;
};

struct KernelPlan {
  std::string name, symbol;
  mlir::ModuleOp module;
  int64_t tasks = 0, scratchBytes = 0;
  double flops = 0;
  /// On a GPU, a task is a block of this many threads.
  int64_t threads = 0;
};

struct ArgumentPlan {
  /// As in entry.c. The caller's buffers follow.
  enum Space : uint8_t {
    Weights,
    ShapeConstants,
    Workspace,
    RunArguments,
    FirstBuffer
  };
  uint64_t space = Weights;
  int64_t offset = 0, step = 0;
};

struct LaunchPlan {
  size_t kernel = 0;
  llvm::SmallVector<ArgumentPlan> arguments;
  /// The user's name for the op, and what the launch writes.
  std::string owner;
  mlir::MemRefType result;
  int64_t pinnedOp = -1;
  /// As in the manifest.
  int64_t slices = 1, sliceAxis = 0, sliceStep = 0;
  /// Whether it ends the launches that take one slice after another together.
  bool endsGroup = true;
};

struct VariantPlan {
  llvm::SmallVector<int64_t> dims;
  /// The inputs, then the outputs.
  std::vector<TensorPlan> tensors;
  std::vector<LaunchPlan> launches;
  int64_t sharedBytes = 0, threadBytes = 0;

  int64_t workspaceBytes(int threads) const;
  /// Of any one launch, and at least 1. The entry holds them on its stack.
  size_t mostArguments() const;
};

struct ModelPlan {
  /// `graphs` have been through the codegen pipeline.
  ModelPlan(llvm::ArrayRef<Variant> graphs, const BuildOptions &options);

  BuildOptions options;
  size_t inputCount = 0;
  std::vector<VariantPlan> variants;
  /// Variants share equal kernels and equal constants.
  std::vector<KernelPlan> kernels;
  llvm::SmallVector<char, 0> weights, shapeConstants;
  dlc_weights_header weightsHeader{};

  std::string symbol(llvm::StringRef name) const {
    return options.prefix + "_" + name.str();
  }
  /// For `dlc_model_info::manifest`.
  std::string manifest() const;
};

struct ElementSpelling {
  dlc_element_type number;
  llvm::StringRef cType;
};
ElementSpelling spell(mlir::Type element);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_MODELPLAN_H
