// Arithmetic that does not depend on the caller's floating-point mode.
#ifndef DLC_SUPPORT_FLOATMODE_H
#define DLC_SUPPORT_FLOATMODE_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cfenv>

namespace dlc {

/// Runs `work` rounding to nearest even, with subnormals and without traps.
/// Never inlined, so that no arithmetic moves across the change of mode.
[[gnu::noinline]] inline void
withDefaultFloatMode(llvm::function_ref<void()> work) {
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  work();
  std::fesetenv(&callers);
}

} // namespace dlc

#endif // DLC_SUPPORT_FLOATMODE_H
