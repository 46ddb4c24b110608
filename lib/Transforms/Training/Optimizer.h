// The optimizers, by PyTorch's rules.
#ifndef DLC_LIB_TRANSFORMS_TRAINING_OPTIMIZER_H
#define DLC_LIB_TRANSFORMS_TRAINING_OPTIMIZER_H

#include "Entry.h"

#include "dlc/Dialect/Tensor.h"
#include "dlc/Transforms/Passes.h"

namespace dlc {

struct Parameter {
  std::string name;
  Tensor value, gradient;
  unsigned group;
};

/// Adds the learning rates and the optimizer's state to the inputs of `main`,
/// and returns the new parameters and state.
llvm::SmallVector<NamedValue>
updateParameters(TensorBuilder &builder, mlir::func::FuncOp main,
                 llvm::MutableArrayRef<Parameter> parameters,
                 const BuildStepPassOptions &options);

} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_TRAINING_OPTIMIZER_H
