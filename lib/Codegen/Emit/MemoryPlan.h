// The memory report that follows from a model's plan.
#ifndef DLC_CODEGEN_EMIT_MEMORYPLAN_H
#define DLC_CODEGEN_EMIT_MEMORYPLAN_H

#include "Emit/EntryModule.h"

namespace dlc::emit {

/// Each line is the most that any variant needs at any of its sizes.
MemoryReport reportRanges(const ModelPlan &plan,
                          llvm::ArrayRef<Program> programs,
                          const Footprint &footprint, int threads);

/// Fails, naming the dimension or the node, where a run would. A bound that
/// `given` lacks is at its highest.
llvm::Expected<MemoryReport>
reportSizes(const ModelPlan &plan, llvm::ArrayRef<Program> programs,
            const Footprint &footprint, int threads,
            const std::map<std::string, int64_t> &given);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_MEMORYPLAN_H
