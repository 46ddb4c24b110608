// The exported functions of a model, and the tables behind them.
#ifndef DLC_CODEGEN_EMIT_ENTRYMODULE_H
#define DLC_CODEGEN_EMIT_ENTRYMODULE_H

#include "Emit/Backend.h"
#include "Emit/Program.h"

namespace dlc::emit {

/// After the prefix, the hidden symbols of the dlc_model_info and the weights.
constexpr llvm::StringLiteral kInfoSymbol = "model.info";
constexpr llvm::StringLiteral kWeightsSymbol = "model.weights";

struct Footprint {
  int64_t codeBytes = 0, stackBytes = 0;
};

/// For a GPU it runs nothing: it has `ptx`, and tables for the runtime library.
std::unique_ptr<llvm::Module> buildEntryModule(Backend &backend,
                                               const ModelPlan &plan,
                                               llvm::ArrayRef<Program> programs,
                                               const Footprint &footprint,
                                               llvm::StringRef ptx);

} // namespace dlc::emit

#endif // DLC_CODEGEN_EMIT_ENTRYMODULE_H
