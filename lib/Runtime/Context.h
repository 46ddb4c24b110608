#ifndef DLC_RUNTIME_CONTEXT_H
#define DLC_RUNTIME_CONTEXT_H

#include "Cuda/Runner.h"
#include "Event.h"
#include "Mapping.h"
#include "dlc/Runtime/Machine.h"
#include "dlc/Runtime/runtime.h"

struct dlc_context {
  ~dlc_context() {
    dlc::runtime::finishSubmitted(*this);
    dlc_pool_destroy(ownPool);
  }

  dlc_run_options runOptions{};
  const dlc_thread_pool *pool = nullptr;
  dlc_thread_pool *ownPool = nullptr;
  dlc::runtime::Array<int64_t> bounds;
  uint64_t boundCount = 0;
  bool checked = false;
  /// Makes each shuffled order differ from the one before.
  uint64_t shuffles = 0;
  dlc::runtime::MemoryLimits limits;
  dlc::runtime::Mapping workspace;
  dlc::runtime::cuda::Runner gpu;
  /// Kept, so that a run which is waited for allocates nothing.
  dlc::runtime::Run run;
  /// Apart from the run's, so that the caller may keep it from run to run.
  dlc::runtime::Sizes described;
  dlc_event *lastSubmitted = nullptr;
  dlc::runtime::Message error;
};

#endif // DLC_RUNTIME_CONTEXT_H
