/* The dlc runtime: a thread pool, and a loader that runs compiled models on a
 * CPU or a GPU.
 *
 * No function prints, throws or exits. Pools, contexts, models, events and
 * buffers may be released in any order, except that a context must not run
 * after the pool it borrowed is gone. All may be left alive at exit, and all
 * work in the child of a fork, unless another thread was using that context;
 * but CUDA does not survive a fork. */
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
 * The others start on first use, no more than the affinity mask has CPUs for,
 * and sleep when there is no work. Threads may share a pool: a caller that
 * finds it busy does its tasks by itself. With DLC_PIN_THREADS=1 in the
 * environment, each of the others keeps to a CPU of its own. */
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
   * tasks run in a shuffled order, on all `threads` however few CPUs there are,
   * the workspace and outputs start as NaNs,
   * and every buffer is a copy that lies between inaccessible pages. On a GPU,
   * each tensor has an allocation of its own, and every run is waited for. */
  int checked;
  /* A run that needs more bytes than this is refused. 0 means no limit. */
  uint64_t memory_limit;
  /* The GPU that runs GPU models, as numbered by dlc_device_describe. */
  int device;
} dlc_context_options;

/* `options` may be null. */
dlc_status dlc_context_create(const dlc_context_options *options,
                              dlc_context **context);
/* Waits for the runs that were submitted with it. */
void dlc_context_destroy(dlc_context *context);

/* The options of the context's runs, for the caller to set the seed, step,
 * first sample, observer and outcome in. They keep their values from run to
 * run. On a GPU, an observer gets a device address, and the kernels are
 * launched one by one. */
dlc_run_options *dlc_context_run_options(dlc_context *context);

/* Copies a size for each bound of a model, in the order of its `dim_names`, for
 * the context's later runs. With none, as at first, each bound is at its
 * highest. A model without bounds ignores them. */
dlc_status dlc_context_set_bounds(dlc_context *context, const int64_t *bounds,
                                  uint64_t count);

/* Why the last call with `context` failed. Valid until the next one. */
const char *dlc_context_error(const dlc_context *context);

/* Counts the NVIDIA GPUs that CUDA_VISIBLE_DEVICES leaves. `context` only
 * receives the error, which is DLC_DEVICE_ERROR if there is no driver or no
 * GPU. */
dlc_status dlc_device_count(dlc_context *context, int *count);

/* Set `size` to its sizeof. */
typedef struct dlc_device_info {
  size_t size;
  char name[256];
  uint64_t memory_bytes;
  /* The compute capability, as in 86 for 8.6. */
  int capability;
} dlc_device_info;

dlc_status dlc_device_describe(dlc_context *context, int index,
                               dlc_device_info *info);

/* A dense row-major tensor whose `data` is aligned to its element size. For a
 * GPU model it may be host or device memory. */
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

/* Memory on the context's GPU, for a program that has no other way to get it.
 * State that lies there stays there from run to run. It starts as zeros, is
 * aligned for any tensor, and may outlive the context. Destroy it only when no
 * run that uses it is under way. */
typedef struct dlc_device_memory dlc_device_memory;
dlc_status dlc_device_memory_create(dlc_context *context, uint64_t bytes,
                                    dlc_device_memory **memory);
void *dlc_device_memory_address(const dlc_device_memory *memory);
void dlc_device_memory_destroy(dlc_device_memory *memory);

/* Copies after the context's earlier runs, and waits for that. Either end may
 * be host or device memory. */
dlc_status dlc_device_copy(dlc_context *context, void *to, const void *from,
                           uint64_t bytes);

typedef struct dlc_model dlc_model;

/* Loads what `dlc-compile --emit=so` wrote. `context` only receives the error.
 * A null `weights_path` means `path` with the extension `.weights`; it is read
 * only if the model has a side file. Models that name one file share a mapping.
 *
 * Returns DLC_BAD_FILE for a file that is cut short or is no dlc model, before
 * any of its code runs, and DLC_UNSUPPORTED_CPU if this CPU cannot run it. A
 * model is native code: load only files that you trust. */
dlc_status dlc_model_load(dlc_context *context, const char *path,
                          const char *weights_path, dlc_model **model);

/* The same for a GPU object that is linked into the program: `info` is the
 * PREFIX_info of its header. */
dlc_status dlc_model_adopt(dlc_context *context, const dlc_model_info *info,
                           const char *weights_path, dlc_model **model);

/* Runs that were submitted still finish. */
void dlc_model_destroy(dlc_model *model);

/* The model's names, types and shapes. Valid while `model` lives. */
const dlc_model_info *dlc_model_describe(const dlc_model *model);

/* The model at `dims`, which has a size for each of its `dim_names`: the exact
 * shape and bytes of every tensor are in `(*sized)->variant.tensors`. It is
 * valid while `model` lives, until this function is next called with `context`.
 *
 * Returns DLC_UNSUPPORTED_SHAPE if the model cannot run at these sizes;
 * dlc_context_error(context) then names the dimension or the node. */
dlc_status dlc_model_describe_shaped(const dlc_model *model,
                                     dlc_context *context, const int64_t *dims,
                                     const dlc_sized_variant **sized);

/* All the bytes that such a run needs, as the memory report totals them. */
uint64_t dlc_model_run_bytes(const dlc_model *model,
                             const dlc_sized_variant *sized, int threads);

/* Allocates the workspace for a variant ahead of its first run: enough for all
 * sizes within its ranges. On a GPU it also loads the kernels and the weights,
 * which all contexts then share.
 *
 * Returns DLC_OUT_OF_MEMORY, having allocated nothing, if the run with its
 * inputs, outputs and weights needs more than the context's limit, the machine
 * or its cgroup allows. */
dlc_status dlc_model_prepare(const dlc_model *model, dlc_context *context,
                             uint64_t variant);

/* The same for one size of each dimension, and no more than they need. */
dlc_status dlc_model_prepare_shaped(const dlc_model *model,
                                    dlc_context *context, const int64_t *dims);

/* Runs the variant that fits the inputs, at the sizes that they have, and
 * returns when every output is written. It prepares for them first, if need be.
 *
 * `inputs` and `outputs` hold one buffer per model input and output, in order.
 * All are borrowed for this call only; an output may overlap no other buffer,
 * unless it is that of the input which it updates.
 * Threads may share a `model` as long as each brings its own `context`.
 *
 * Returns DLC_BAD_ARGUMENT, with outputs untouched, if a shape or element type
 * differs from the model's; dlc_context_error(context) then names the tensor.
 * So it does with DLC_UNSUPPORTED_SHAPE for a size outside its range, or sizes
 * that a node cannot take.
 *
 * Where an output's shape depends on data, its buffer has the shape that
 * dlc_model_describe_shaped announces for the context's bounds, and the run
 * options' outcome gets the real one. Such a run may end half way, with
 * DLC_BOUND_PASSED or DLC_UNSUPPORTED_SHAPE, and its outputs are then unset. */
dlc_status dlc_model_run(const dlc_model *model, dlc_context *context,
                         const dlc_buffer *inputs, const dlc_buffer *outputs);

/* The end of one run. Any threads may ask it and wait for it. */
typedef struct dlc_event dlc_event;

/* Starts what dlc_model_run does, with the context's run options as they are
 * now, and returns at once. The runs of a context take place in order.
 *
 * The buffers' data and any outcome are borrowed until `event` is done, and the
 * buffers' shapes for this call only. Buffers that do not fit fail this call,
 * which then gives no event. Any later failure is the event's. The process
 * waits at exit for these runs. */
dlc_status dlc_model_submit(const dlc_model *model, dlc_context *context,
                            const dlc_buffer *inputs, const dlc_buffer *outputs,
                            dlc_event **event);

/* The same for a GPU model, on the caller's CUstream or cudaStream_t: the run
 * follows what the stream has now, and precedes what it gets later. Null is the
 * legacy default stream. With pageable host memory, CUDA makes this call wait.
 * So does each size or condition that the model reads from the device. A stream
 * that is being captured is refused. */
dlc_status dlc_model_enqueue(const dlc_model *model, dlc_context *context,
                             const dlc_buffer *inputs,
                             const dlc_buffer *outputs, void *stream,
                             dlc_event **event);

/* Nonzero once every output can be read, or the run has failed and will touch
 * its buffers no more. */
int dlc_event_is_done(dlc_event *event);

/* Returns the run's status when it is done. */
dlc_status dlc_event_wait(dlc_event *event);

/* Why the run failed. Valid while `event` lives. */
const char *dlc_event_error(const dlc_event *event);

/* Neither waits for the run nor stops it. */
void dlc_event_destroy(dlc_event *event);

#ifdef __cplusplus
}
#endif

#endif /* DLC_RUNTIME_H */
