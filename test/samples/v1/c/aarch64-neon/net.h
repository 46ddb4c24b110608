/* A model that dlc compiled for aarch64-neon. */
#ifndef DLC_MODEL_net_H
#define DLC_MODEL_net_H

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
  DLC_SYSTEM_ERROR = 10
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
 * for each. A nonzero answer ends the run with DLC_CANCELLED. */
typedef int (*dlc_observer)(void *self, int64_t launch, const void *result);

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
} dlc_run_options;

#ifdef __cplusplus
}
#endif

#endif /* DLC_RUN_H */

/* An input of f32 */
#define NET_IMAGE_NAME "image"
#define NET_IMAGE_RANK 4
#define NET_IMAGE_DIM_0 2
#define NET_IMAGE_DIM_1 3
#define NET_IMAGE_DIM_2 12
#define NET_IMAGE_DIM_3 12
#define NET_IMAGE_ELEMENTS 864

/* An input of f32 */
#define NET_FILTER_NAME "filter"
#define NET_FILTER_RANK 4
#define NET_FILTER_DIM_0 32
#define NET_FILTER_DIM_1 3
#define NET_FILTER_DIM_2 3
#define NET_FILTER_DIM_3 3
#define NET_FILTER_ELEMENTS 864

/* An input of f32 */
#define NET_MIX_NAME "mix"
#define NET_MIX_RANK 4
#define NET_MIX_DIM_0 32
#define NET_MIX_DIM_1 1
#define NET_MIX_DIM_2 3
#define NET_MIX_DIM_3 3
#define NET_MIX_ELEMENTS 288

/* An input of f32 */
#define NET_GAIN_NAME "gain"
#define NET_GAIN_RANK 3
#define NET_GAIN_DIM_0 32
#define NET_GAIN_DIM_1 1
#define NET_GAIN_DIM_2 1
#define NET_GAIN_ELEMENTS 32

/* An input of i64 */
#define NET_ROWS_NAME "rows"
#define NET_ROWS_RANK 2
#define NET_ROWS_DIM_0 1
#define NET_ROWS_DIM_1 3
#define NET_ROWS_ELEMENTS 3

/* An output of f32 */
#define NET_CLASSES_NAME "classes"
#define NET_CLASSES_RANK 2
#define NET_CLASSES_DIM_0 2
#define NET_CLASSES_DIM_1 4
#define NET_CLASSES_ELEMENTS 8

/* An output of f32 */
#define NET_FEATURES_NAME "features"
#define NET_FEATURES_RANK 3
#define NET_FEATURES_DIM_0 1
#define NET_FEATURES_DIM_1 4
#define NET_FEATURES_DIM_2 32
#define NET_FEATURES_ELEMENTS 128

#ifdef __cplusplus
extern "C" {
#endif

/* Nonzero if this CPU has AArch64 with NEON. */
int net_supported(void);

/* The workspace of one call that uses up to `threads` threads. */
size_t net_workspace_bytes(int threads);

/* Runs the model, and returns when every output is written. It allocates
 * nothing. Null `options` mean the calling thread and seed 0.
 *
 * The workspace is 64-byte aligned and may hold anything on entry; calls that
 * run at the same time need one each. Tensors are dense and row-major, with the
 * shapes above, and an output may overlap no other buffer. */
dlc_status net_run(const dlc_run_options *options, void *workspace,
                   const float *in_image, const float *in_filter,
                   const float *in_mix, const float *in_gain,
                   const int64_t *in_rows, float *out_classes,
                   float *out_features);

/* Maps the model's .weights file, read-only and for the life of the process.
 * Until it has succeeded, a run returns DLC_NO_WEIGHTS. */
dlc_status net_map_weights(const char *path);

#ifdef __cplusplus
}
#endif

#endif
