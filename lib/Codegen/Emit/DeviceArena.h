// Where a GPU keeps everything of one variant but the weights.
#ifndef DLC_CODEGEN_EMIT_DEVICEARENA_H
#define DLC_CODEGEN_EMIT_DEVICEARENA_H

#include "Common/Nest.h"
#include "Emit/ModelPlan.h"

namespace dlc::emit {

/// The caller's buffers are copied to places of their own. So a run's addresses
/// never change, as a CUDA graph needs, and all are aligned.
struct DeviceArena {
  explicit DeviceArena(const VariantPlan &variant) {
    auto take = [&](Extent size) {
      return std::exchange(bytes,
                           bytes + roundUp(size, kernel::kBufferAlignment));
    };
    take(max(variant.sharedBytes, kernel::kBufferAlignment));
    for (const TensorPlan &tensor : variant.tensors)
      tensors.push_back(take(tensor.bytes()));
    auto meet = [&](const ArgumentPlan &argument) {
      if (argument.space == ENTRY_RUN_ARGUMENTS && runArguments == -1)
        runArguments = take(3 * sizeof(uint64_t));
    };
    for (const LaunchPlan &launch : variant.launches)
      llvm::for_each(launch.arguments, meet);
    llvm::for_each(variant.counts.values(), meet);
  }

  /// With the arena for the workspace.
  ArgumentPlan place(const ArgumentPlan &argument) const {
    if (argument.space >= ENTRY_FIRST_BUFFER)
      return {ENTRY_WORKSPACE,
              tensors[argument.space - ENTRY_FIRST_BUFFER] + argument.offset};
    if (argument.space == ENTRY_RUN_ARGUMENTS)
      return {ENTRY_WORKSPACE, runArguments + argument.offset};
    return argument;
  }

  Extent bytes, runArguments = -1;
  Shape tensors;
};

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_DEVICEARENA_H
