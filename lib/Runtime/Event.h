// Runs that go on after the call that submitted them.
#ifndef DLC_RUNTIME_EVENT_H
#define DLC_RUNTIME_EVENT_H

#include "dlc/Runtime/runtime.h"

namespace dlc::runtime {

/// Waits for the runs that `dlc_model_submit` gave to `context`.
void finishSubmitted(dlc_context &context);

} // namespace dlc::runtime

#endif // DLC_RUNTIME_EVENT_H
