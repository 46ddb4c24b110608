// The reference interpreter: what a pinned graph means, bit for bit.
#ifndef DLC_REFERENCE_INTERPRETER_H
#define DLC_REFERENCE_INTERPRETER_H

#include "dlc/Dialect/Dialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace dlc::reference {

/// What `dlc.run_argument` reads.
struct RunArguments {
  uint64_t seed = 0;
  uint64_t step = 0;
  uint64_t firstSample = 0;
};

using Sizes = llvm::DenseMap<DimAttr, int64_t>;

/// The ops that only serve alternatives which no `dlc.choose` takes. A choice
/// that depends on a dimension outside `sizes` may take any.
llvm::DenseSet<mlir::Operation *> opsNotChosen(mlir::Block &body,
                                               const Sizes &sizes = Sizes());

/// Receives each op of `@main` itself in order, with the bytes of its result,
/// but for constants, those that are not chosen and those that steer the run.
using Observer =
    llvm::function_ref<void(mlir::Operation *, llvm::ArrayRef<char>)>;

/// The error of a run that a measure, a loop or a requirement ends.
class Refused : public llvm::ErrorInfo<Refused> {
public:
  static inline char ID = 0;

  explicit Refused(std::string text, DimAttr bound = {}, int64_t needed = 0)
      : text(std::move(text)), bound(bound), needed(needed) {}
  void log(llvm::raw_ostream &out) const override { out << text; }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  std::string text;
  /// Null unless one of `dlc.bounds` was passed. With a size of `needed` for
  /// it, the run gets further.
  DimAttr bound;
  int64_t needed;
};

using OutputShapes = std::vector<llvm::SmallVector<int64_t>>;

/// Runs `@main` of `graph`. `sizes` has those of its `inputDims` that
/// `substituteDims` has not fixed, and the bounds must be among them.
///
/// There is one buffer for each argument and result: dense, row-major and
/// aligned for its element type. A result's has room for its `Capacities`. It
/// also fails if the graph is not pinned or memory runs out. The caller's
/// floating-point mode does not matter.
llvm::Expected<OutputShapes>
interpret(mlir::ModuleOp graph, llvm::ArrayRef<const void *> inputs,
          llvm::ArrayRef<void *> outputs, const RunArguments &arguments = {},
          Observer observer = {}, const Sizes &sizes = Sizes());

/// Computes the result of one pinned op from the bytes of its operands.
void evaluate(mlir::Operation *op, llvm::ArrayRef<const char *> operands,
              char *result, const RunArguments &arguments = {});

} // namespace dlc::reference

#endif // DLC_REFERENCE_INTERPRETER_H
