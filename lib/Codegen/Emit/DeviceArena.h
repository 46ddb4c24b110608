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
    auto take = [&](int64_t size) {
      return std::exchange(
          bytes, bytes + kernel::roundUp(size, kernel::kBufferAlignment));
    };
    take(variant.workspaceBytes(1));
    for (const TensorPlan &tensor : variant.tensors)
      tensors.push_back(take(tensorBytes(tensor.type)));
    for (const LaunchPlan &launch : variant.launches)
      for (const ArgumentPlan &argument : launch.arguments)
        if (argument.space == ArgumentPlan::RunArguments && runArguments < 0)
          runArguments = take(3 * sizeof(uint64_t));
  }

  /// From the start of the arena, or of the weights.
  int64_t offsetOf(const ArgumentPlan &argument) const {
    if (argument.space >= ArgumentPlan::FirstBuffer)
      return tensors[argument.space - ArgumentPlan::FirstBuffer] +
             argument.offset;
    return argument.offset +
           (argument.space == ArgumentPlan::RunArguments ? runArguments : 0);
  }

  int64_t bytes = 0, runArguments = -1;
  llvm::SmallVector<int64_t> tensors;
};

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_DEVICEARENA_H
