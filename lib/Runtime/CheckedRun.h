// A run under conditions that make faults in generated code show.
#ifndef DLC_RUNTIME_CHECKEDRUN_H
#define DLC_RUNTIME_CHECKEDRUN_H

#include "Context.h"
#include "Model.h"

namespace dlc::runtime {

/// Does `run` on guarded copies of its buffers, with a poisoned
/// workspace and shuffled tasks. A stray access ends the process with SIGSEGV,
/// or, if it writes just below a buffer, the run with DLC_SYSTEM_ERROR.
dlc_status runChecked(const Run &run, dlc_context &context, Message &error);

} // namespace dlc::runtime

#endif // DLC_RUNTIME_CHECKEDRUN_H
