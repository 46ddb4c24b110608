// What the passes decided, read back from the IR as plain data.
#ifndef DLC_CODEGEN_EMIT_MODELPLAN_H
#define DLC_CODEGEN_EMIT_MODELPLAN_H

#include "Emit/entry_tables.h"
#include "dlc/Codegen/CompiledModel.h"
#include "dlc/Codegen/KernelOps.h"
#include "dlc/Dialect/Capacities.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringMap.h"

namespace dlc::emit {

struct TensorPlan {
  std::string name;
  mlir::MemRefType type;
  /// What its buffer has room for. That is its shape, unless only a run tells.
  Shape capacity;

  Extent bytes() const {
    return product(capacity) * elementBytes(type.getElementType());
  }
};

struct KernelPlan {
  std::string name, symbol;
  mlir::ModuleOp module;
  Extent tasks, flops;
  int64_t scratchBytes = 0;
  /// On a GPU, a task is a block of this many threads.
  int64_t threads = 0, coalesced = -1;
  /// On a CPU: the pieces of a task, and the fewest that a run may make it.
  Extent pieces = 1;
  int64_t fewestPieces = 1;
};

struct ArgumentPlan {
  /// An entry_space, or one of the caller's buffers.
  uint64_t space = ENTRY_WEIGHTS;
  Extent offset;
  /// On a GPU, as in a DeviceOwner.
  Extent ownerOffset, ownerBytes;
};

struct LaunchPlan {
  kernel::LaunchOp op;
  size_t kernel = 0;
  /// The sizes, and then the buffers.
  llvm::SmallVector<ArgumentPlan> arguments;
  /// Those of the kernel, at the sizes that this launch gives it.
  Extent tasks, pieces, flops;

  mlir::Value result() const { return kernel::LaunchOp(op).getArgs().back(); }
};

/// A loop whose slices may run side by side, as in `entry_slices`.
struct SlicesPlan {
  /// Where in the workspace the copy of its room lies that a slice uses.
  DimAttr base;
  Extent bytes, share, innerShares;
  /// Of one slice, and those that take as long as a barrier for each launch.
  Extent flops;
  int64_t barrierFlops = 0;
  size_t firstLaunch = 0, launchCount = 0;
  Extent offset;
};

struct VariantPlan {
  mlir::func::FuncOp main;
  /// It only remembers its answers.
  mutable Capacities capacities;
  /// For each of the model's dimensions, its size or the dimension itself.
  Shape sizes;
  llvm::SmallVector<RequirementAttr> requirements;
  /// The inputs, then the outputs.
  std::vector<TensorPlan> tensors;
  std::vector<LaunchPlan> launches;
  /// Where each `dlc.measure` of a buffer finds its count.
  llvm::DenseMap<mlir::Operation *, ArgumentPlan> counts{0};
  llvm::DenseMap<mlir::Operation *, SlicesPlan> slices{0};
  Extent sharedBytes;
  /// For each thread: what kernels use, and its share of the copies of rooms.
  int64_t scratchBytes = 0;
  Extent shareBytes;
  /// Of the model's weights, without those in cases that do not run.
  Extent weightsBytes;
};

struct ModelPlan {
  /// `graphs` have been through the codegen pipeline.
  ModelPlan(llvm::ArrayRef<Variant> graphs, const BuildOptions &options);

  BuildOptions options;
  size_t inputCount = 0;
  /// The bounds are the last of `options.dimNames`.
  llvm::SmallVector<DimAttr> bounds;
  /// For each output, the input that it updates, or -1.
  llvm::SmallVector<int64_t> updates;
  std::vector<VariantPlan> variants;
  /// Variants share equal kernels and equal constants.
  std::vector<KernelPlan> kernels;
  llvm::SmallVector<char, 0> weights, shapeConstants;
  dlc_weights_header weightsHeader{};

  std::string symbol(llvm::StringRef name) const {
    return options.prefix + "_" + name.str();
  }
  /// The oldest of the compiled-model format that can hold it.
  uint64_t version() const;
  /// As in dlc_flow_model_info.
  bool measures() const;
  /// How many of the last inputs, and as many outputs, are state.
  size_t stateCount() const;
  /// -1 for null.
  int64_t boundNumber(DimAttr bound) const;
  /// Says which sizes dimension number `dim` may have.
  std::string rangeRefusal(size_t dim) const;
  /// For `dlc_model_info::manifest`.
  std::string manifest() const;
};

/// The dimension that is the `base` of `loop`.
DimAttr baseOfRoom(kernel::ForSlicesOp loop);
/// Fills in `slices`, but for the offsets, and `shareBytes`. Needs the
/// launches.
void planSlices(VariantPlan &variant);

/// `flops` of one slice of `loop`, added up over all.
Extent flopsOfAllSlices(Extent flops, kernel::ForSlicesOp loop);

/// "8" or "1..64", as `--dim` takes it.
std::string rangeText(Extent size);

struct ElementSpelling {
  dlc_element_type number;
  llvm::StringRef cType;
};
ElementSpelling spell(mlir::Type element);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_MODELPLAN_H
