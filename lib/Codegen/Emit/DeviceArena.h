// Where a GPU keeps everything of one variant but the weights.
#ifndef DLC_CODEGEN_EMIT_DEVICEARENA_H
#define DLC_CODEGEN_EMIT_DEVICEARENA_H

#include "Common/Nest.h"
#include "Emit/ModelPlan.h"

namespace dlc::emit {

/// Each of the caller's buffers has a place, for the runs in which kernels
/// cannot use it where it lies. Those of updated inputs come last, so that a
/// run whose state is on the device need not allocate them.
struct DeviceArena {
  DeviceArena(const ModelPlan &model, const VariantPlan &variant)
      : tensors(variant.tensors.size()) {
    auto take = [&](Extent size) {
      return std::exchange(bytes,
                           bytes + roundUp(size, kernel::kBufferAlignment));
    };
    take(max(variant.sharedBytes, kernel::kBufferAlignment));
    auto meet = [&](const ArgumentPlan &argument) {
      if (argument.space == ENTRY_RUN_ARGUMENTS && runArguments == -1)
        runArguments = take(3 * sizeof(uint64_t));
    };
    for (const LaunchPlan &launch : variant.launches)
      llvm::for_each(launch.arguments, meet);
    llvm::for_each(variant.counts.values(), meet);
    for (auto [number, tensor] : llvm::enumerate(variant.tensors))
      if (number < model.inputCount
              ? !llvm::is_contained(model.updates, int64_t(number))
              : model.updates[number - model.inputCount] < 0)
        tensors[number] = take(tensor.bytes());
    for (auto [output, input] : llvm::enumerate(model.updates))
      if (input >= 0)
        tensors[model.inputCount + output] = tensors[input] =
            take(variant.tensors[input].bytes());
  }

  /// With the arena for the workspace.
  ArgumentPlan place(const ArgumentPlan &argument) const {
    return argument.space == ENTRY_RUN_ARGUMENTS
               ? ArgumentPlan{ENTRY_WORKSPACE, runArguments + argument.offset}
               : argument;
  }

  Extent bytes, runArguments = -1;
  Shape tensors;
};

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_DEVICEARENA_H
