/* The dlc runtime: a thread pool, and a loader for compiled shared objects.
 *
 * No function prints, throws or exits. Pools, contexts, models and buffers may
 * be released in any order, except that a context must not run after the pool
 * it borrowed is gone. All may be left alive at exit, and all work in the child
 * of a fork, unless another thread was using that context. */
#ifndef DLC_RUNTIME_H
#define DLC_RUNTIME_H

#include "dlc/Runtime/format.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { DLC_MAX_THREADS = 1024 };

/* The CPUs that this process may use, by its affinity mask and cgroup quota. */
int dlc_default_threads(void);

/* Makes a pool in which the caller is one of `threads`; 0 means the default.
 * The others start on first use, and sleep when there is no work. Threads may
 * share a pool: a caller that finds it busy does its tasks by itself. */
dlc_status dlc_pool_create(int threads, dlc_thread_pool **pool);
void dlc_pool_destroy(dlc_thread_pool *pool);

/* What one run at a time needs: a workspace, threads and run options. It serves
 * any model, and its workspace grows to the largest. */
typedef struct dlc_context dlc_context;

/* Zero the struct, then set `size` to its sizeof and the fields you need. */
typedef struct dlc_context_options {
  size_t size;
  /* Borrowed. If null, the context makes its own pool of `threads`. */
  const dlc_thread_pool *pool;
  int threads;
  /* Nonzero makes faults in generated code show, at a cost in time and memory:
   * tasks run in a shuffled order, the workspace and outputs start as NaNs,
   * and every buffer is a copy that lies between inaccessible pages. */
  int checked;
  /* A run that needs more bytes than this is refused. 0 means no limit. */
  uint64_t memory_limit;
} dlc_context_options;

/* `options` may be null. */
dlc_status dlc_context_create(const dlc_context_options *options,
                              dlc_context **context);
void dlc_context_destroy(dlc_context *context);

/* The options of the context's runs, for the caller to set the seed, step,
 * first sample and observer in. They keep their values from run to run. */
dlc_run_options *dlc_context_run_options(dlc_context *context);

/* Why the last call with `context` failed. Valid until the next one. */
const char *dlc_context_error(const dlc_context *context);

/* A dense row-major tensor whose `data` is aligned to its element size. */
typedef struct dlc_buffer {
  void *data;
  uint64_t type; /* a dlc_element_type */
  uint64_t rank;
  const int64_t *shape;
} dlc_buffer;

/* Makes a buffer for `tensor`, with unset contents and its own copy of the
 * shape. Any other memory serves as well. */
dlc_status dlc_buffer_create(const dlc_tensor_info *tensor, dlc_buffer *buffer);
void dlc_buffer_destroy(dlc_buffer *buffer);

typedef struct dlc_model dlc_model;

/* Loads what `dlc-compile --emit=so` wrote. `context` only receives the error.
 * A null `weights_path` means `path` with the extension `.weights`; it is read
 * only if the model has a side file.
 *
 * Returns DLC_BAD_FILE for a file that is cut short or is no dlc model, before
 * any of its code runs, and DLC_UNSUPPORTED_CPU if this CPU cannot run it. A
 * model is native code: load only files that you trust. */
dlc_status dlc_model_load(dlc_context *context, const char *path,
                          const char *weights_path, dlc_model **model);
void dlc_model_destroy(dlc_model *model);

/* The model's names, types and shapes. Valid while `model` lives. */
const dlc_model_info *dlc_model_describe(const dlc_model *model);

/* Allocates the workspace for a variant ahead of its first run.
 *
 * Returns DLC_OUT_OF_MEMORY, having allocated nothing, if the run with its
 * inputs, outputs and weights needs more than the context's limit, the machine
 * or its cgroup allows. */
dlc_status dlc_model_prepare(const dlc_model *model, dlc_context *context,
                             uint64_t variant);

/* Runs the variant that fits the inputs, and returns when every output is
 * written. It prepares the variant first, if need be.
 *
 * `inputs` and `outputs` hold one buffer per model input and output, in order.
 * All are borrowed for this call only; an output may overlap no other buffer.
 * Threads may share a `model` as long as each brings its own `context`.
 *
 * Returns DLC_BAD_ARGUMENT, with outputs untouched, if a shape or element type
 * differs from the model's; dlc_context_error(context) then names the tensor.
 */
dlc_status dlc_model_run(const dlc_model *model, dlc_context *context,
                         const dlc_buffer *inputs, const dlc_buffer *outputs);

#ifdef __cplusplus
}
#endif

#endif /* DLC_RUNTIME_H */
