#ifndef DLC_RUNTIME_POOL_H
#define DLC_RUNTIME_POOL_H

#include "dlc/Runtime/run.h"

namespace dlc::runtime {

/// `dlc_pool_create`. A pool that `mayCrowd` starts all its threads even on
/// fewer CPUs, which is slower but shows more schedules.
dlc_status createPool(int threads, bool mayCrowd, dlc_thread_pool **pool);

} // namespace dlc::runtime

#endif // DLC_RUNTIME_POOL_H
