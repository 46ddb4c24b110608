// The instructions and tables of one variant: see entry_tables.h.
#ifndef DLC_CODEGEN_EMIT_PROGRAM_H
#define DLC_CODEGEN_EMIT_PROGRAM_H

#include "Emit/ModelPlan.h"
#include "Emit/entry_tables.h"

namespace dlc::emit {

struct Program {
  /// Fails if it would need too much of the caller's stack, or can never run.
  static llvm::Expected<Program> of(const ModelPlan &model,
                                    const VariantPlan &variant);

  struct Requirement {
    entry_value notNegative;
    std::string refusal;
  };
  struct Refusal {
    std::string text;
    int64_t bound = -1;
  };
  struct Tensor {
    std::vector<entry_value> capacity, shape;
    entry_value bytes, deviceOffset;
  };

  uint64_t wordCount = 0, setupCount = 0;
  std::vector<entry_instruction> instructions;
  std::vector<Requirement> requirements;
  std::vector<Refusal> refusals;
  /// Of each launch.
  std::vector<std::vector<entry_argument>> arguments;
  std::vector<std::vector<entry_owner>> owners;
  std::vector<Tensor> tensors;
  std::vector<entry_slices> slices;
  int64_t frameBytes = 0;
  entry_value sharedBytes{}, threadBytes{}, weightsBytes{}, arenaBytes{},
      runArgumentsOffset{};

  /// Bounds for the whole range.
  int64_t mostSharedBytes = 0, mostThreadBytes = 0, mostArenaBytes = 0;

  /// A thread's part of the workspace, but for its share of the rooms.
  int64_t ownBytes = 0;

  /// Of any one launch, and at least 1.
  size_t mostArguments() const;
  /// The arrays that a run keeps on its stack, which LLVM does not count.
  int64_t stackBytes(bool isGpu) const;
  /// What `at_sizes` takes of its storage.
  int64_t sizedBytes(bool isGpu) const;
};

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_PROGRAM_H
