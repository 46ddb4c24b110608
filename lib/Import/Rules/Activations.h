// The activations that recurrent ops can also name.
#ifndef DLC_LIB_IMPORT_RULES_ACTIVATIONS_H
#define DLC_LIB_IMPORT_RULES_ACTIVATIONS_H

#include "dlc/Dialect/Tensor.h"

namespace dlc::importer {

struct Activation {
  llvm::StringRef name;
  Tensor (*function)(Tensor x, double alpha, double beta);
  /// The defaults of the parameters that it has.
  std::optional<float> alpha;
  std::optional<float> beta;
};

/// Ignores case, and refuses an unknown name.
const Activation &findActivation(llvm::StringRef name);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_RULES_ACTIVATIONS_H
