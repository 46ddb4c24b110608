/* How a compiled model is called. Every generated header embeds this text, so
 * it is plain C99, and later releases only append to its structs and enum. */
#ifndef DLC_RUN_H
#define DLC_RUN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum dlc_status {
  DLC_OK = 0,
  DLC_BAD_ARGUMENT = 1,
  DLC_BAD_WORKSPACE = 2,
  DLC_UNSUPPORTED_CPU = 3,
  DLC_UNSUPPORTED_SHAPE = 4,
  DLC_NO_WEIGHTS = 5,
  DLC_BAD_FILE = 6,
  DLC_OUT_OF_MEMORY = 7,
  DLC_CANCELLED = 8,
  DLC_DEVICE_ERROR = 9,
  DLC_SYSTEM_ERROR = 10,
  DLC_BOUND_PASSED = 11
} dlc_status;

static inline const char *dlc_status_text(dlc_status status) {
  switch (status) {
  case DLC_OK:
    return "success";
  case DLC_BAD_ARGUMENT:
    return "an argument is null, misaligned or does not fit the model";
  case DLC_BAD_WORKSPACE:
    return "the workspace is null or not 64-byte aligned";
  case DLC_UNSUPPORTED_CPU:
    return "this CPU lacks instructions that the model needs";
  case DLC_UNSUPPORTED_SHAPE:
    return "the model was not compiled for these sizes";
  case DLC_NO_WEIGHTS:
    return "the model's weights file is not mapped";
  case DLC_BAD_FILE:
    return "a file is missing, damaged or belongs to another model";
  case DLC_OUT_OF_MEMORY:
    return "not enough memory";
  case DLC_CANCELLED:
    return "the run was cancelled";
  case DLC_DEVICE_ERROR:
    return "the device or its driver failed";
  case DLC_SYSTEM_ERROR:
    return "the operating system refused a request";
  case DLC_BOUND_PASSED:
    return "a size that depends on the data passed its bound";
  }
  return "unknown status";
}

enum { DLC_WORKSPACE_ALIGNMENT = 64 };

/* Does task number `index`. `worker` is below the pool's `threads`, and tasks
 * that run at the same time have different workers. */
typedef void (*dlc_task)(void *closure, int64_t index, int worker);

typedef struct dlc_thread_pool {
  /* The workspace must be sized for this many threads. */
  int threads;
  void *self;
  /* Calls `task` once for each index below `count`, in any order and on any
   * threads, and returns when all have finished and their writes are visible
   * to the caller. */
  void (*parallel_for)(void *self, int64_t count, dlc_task task, void *closure);
} dlc_thread_pool;

/* Called on the running thread after each kernel launch, with the address of
 * what it wrote. A launch that takes a large batch in slices is reported once
 * for each, and one in a loop once for each iteration. An iteration that
 * launches nothing is reported as launch -1 with a null result, so that any
 * loop can be stopped. A nonzero answer ends the run with DLC_CANCELLED. */
typedef int (*dlc_observer)(void *self, int64_t launch, const void *result);

/* What only a run can tell. Zero the struct, then set `size` to its sizeof and
 * perhaps `shapes`. The run sets the other fields. */
typedef struct dlc_outcome {
  size_t size;
  /* Null, or for each output either null or room for its extents. A run that
   * succeeds stores the real shapes there. An output lies densely, in that
   * shape, at the front of its buffer. */
  int64_t *const *shapes;
  /* After DLC_UNSUPPORTED_SHAPE or DLC_BOUND_PASSED, a text that names the
   * dimension or the node, and lives as long as the model. Otherwise null. */
  const char *refusal;
  /* After DLC_BOUND_PASSED, the bound's position among the model's bounds, and
   * the least size with which the run gets further. Otherwise -1 and 0. */
  int64_t bound;
  int64_t needed;
} dlc_outcome;

/* Zero the struct, then set `size` to its sizeof and the fields you need. */
typedef struct dlc_run_options {
  size_t size;
  /* Random ops are a pure function of these two. */
  uint64_t seed;
  uint64_t step;
  /* Null runs on the calling thread. */
  const dlc_thread_pool *pool;
  /* The index of this call's first sample in the whole batch. */
  uint64_t first_sample;
  dlc_observer observer;
  void *observer_self;
  /* May be null. Runs that overlap need one each. */
  dlc_outcome *outcome;
  /* Nonzero if the observer reads no results. It is then called at least once
   * in each iteration, but may get a null result, and one call for several
   * launches. Threads wait less: a CPU runs slices side by side, as it does
   * without an observer, and a GPU is not waited for. */
  uint64_t observes_progress;
} dlc_run_options;

#ifdef __cplusplus
}
#endif

#endif /* DLC_RUN_H */
