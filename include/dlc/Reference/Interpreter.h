// The reference interpreter: what a pinned graph means, bit for bit.
#ifndef DLC_REFERENCE_INTERPRETER_H
#define DLC_REFERENCE_INTERPRETER_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace dlc::reference {

/// What `dlc.run_argument` reads.
struct RunArguments {
  uint64_t seed = 0;
  uint64_t step = 0;
  uint64_t firstSample = 0;
};

/// The ops that only serve alternatives which no `dlc.choose` takes.
llvm::DenseSet<mlir::Operation *> opsNotChosen(mlir::Block &body);

/// Receives each op in order, with the bytes of its result, but for constants
/// and those that are not chosen.
using Observer =
    llvm::function_ref<void(mlir::Operation *, llvm::ArrayRef<char>)>;

/// Runs `@main` of `graph`, in which `substituteDims` has fixed all extents.
/// There is one buffer for each argument and result: dense, row-major and
/// aligned for its element type. Fails if the graph is not pinned or memory
/// runs out. The caller's floating-point mode does not matter.
llvm::Error interpret(mlir::ModuleOp graph, llvm::ArrayRef<const void *> inputs,
                      llvm::ArrayRef<void *> outputs,
                      const RunArguments &arguments = {},
                      Observer observer = {});

/// Computes the result of one pinned op from the bytes of its operands.
void evaluate(mlir::Operation *op, llvm::ArrayRef<const char *> operands,
              char *result, const RunArguments &arguments = {});

} // namespace dlc::reference

#endif // DLC_REFERENCE_INTERPRETER_H
