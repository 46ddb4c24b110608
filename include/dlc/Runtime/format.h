/* The compiled-model format: how a shared object describes itself to a loader.
 *
 * The ELF entry address of the object is its dlc_model_info, so a loader can
 * check the magic before running any code and needs no symbol name. Every
 * field is eight bytes wide; the compiler writes the tables on that rule. */
#ifndef DLC_FORMAT_H
#define DLC_FORMAT_H

#include "dlc/Runtime/run.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DLC_MODEL_MAGIC UINT64_C(0x4c45444f4d434c44)   /* "DLCMODEL" */
#define DLC_WEIGHTS_MAGIC UINT64_C(0x5448474557434c44) /* "DLCWEGHT" */

enum {
  /* Of a weights file, and of a model whose sizes are all fixed. */
  DLC_FORMAT_VERSION = 1,
  /* Of a model that takes ranges of sizes: see dlc_ranged_model_info. */
  DLC_RANGES_VERSION = 2,
  /* Of one with loops, or with sizes that depend on data: see
   * dlc_flow_model_info. */
  DLC_FLOW_VERSION = 3,
  /* Of one with outputs that update inputs: see dlc_updating_model_info. */
  DLC_UPDATES_VERSION = 4,
  /* Of a model for a GPU that takes its tensors where they lie. It has the
   * structs of version 4, and differs in what is private to the runtime
   * library. */
  DLC_IN_PLACE_GPU_VERSION = 5,
  /* The weights follow the header of their file at this offset. */
  DLC_WEIGHTS_OFFSET = 4096
};

/* Numbered as in ONNX. A bool is one byte, 0 or 1. A number of 2 or 4 bits is
 * one byte too, and lies in its low bits. */
typedef enum dlc_element_type {
  DLC_F32 = 1,
  DLC_U8 = 2,
  DLC_I8 = 3,
  DLC_U16 = 4,
  DLC_I16 = 5,
  DLC_I32 = 6,
  DLC_I64 = 7,
  DLC_BOOL = 9,
  DLC_F16 = 10,
  DLC_F64 = 11,
  DLC_U32 = 12,
  DLC_U64 = 13,
  DLC_BF16 = 16,
  DLC_F8_E4M3FN = 17,
  DLC_F8_E4M3FNUZ = 18,
  DLC_F8_E5M2 = 19,
  DLC_F8_E5M2FNUZ = 20,
  DLC_U4 = 21,
  DLC_I4 = 22,
  DLC_F4_E2M1 = 23,
  DLC_F8_E8M0 = 24,
  DLC_U2 = 25,
  DLC_I2 = 26
} dlc_element_type;

typedef struct dlc_tensor_info {
  const char *name;
  uint64_t type; /* a dlc_element_type */
  uint64_t rank;
  const int64_t *shape;
  uint64_t bytes;
} dlc_tensor_info;

/* The model at one set of sizes. For a range of sizes, `dims` are the highest,
 * and every extent and number of bytes is a bound for the whole range. */
typedef struct dlc_variant_info {
  /* One size for each of the model's `dim_names`. */
  const int64_t *dims;
  /* The inputs, then the outputs. */
  const dlc_tensor_info *tensors;
  /* The workspace takes shared_bytes + threads * thread_bytes. */
  uint64_t shared_bytes;
  uint64_t thread_bytes;
  /* Private to the model's own `run`. */
  const void *program;
} dlc_variant_info;

typedef struct dlc_weights_header {
  uint64_t magic;
  uint64_t version;
  uint64_t bytes;
  /* XXH3-128 of the weights, low word first. */
  uint64_t hash[2];
} dlc_weights_header;

typedef struct dlc_model_info {
  uint64_t magic;
  uint64_t version;
  const char *target;
  /* What the target asks of a CPU, in words, for error messages. */
  const char *requirement;
  uint64_t input_count;
  uint64_t output_count;
  uint64_t dim_count;
  const char *const *dim_names;
  uint64_t variant_count;
  const dlc_variant_info *variants;
  /* Machine code and tables, and the deepest stack of one thread. */
  uint64_t code_bytes;
  uint64_t stack_bytes;
  /* Null if the weights are in a side file, which begins with
   * `weights_header` and is the model's file name with the extension
   * `.weights`. */
  const void *weights;
  dlc_weights_header weights_header;
  /* JSON for tools: see docs/formats.md. */
  const char *manifest;
  /* Whether this CPU can run the model. */
  int (*supported)(void);
  /* `buffers` has one dense row-major buffer for each tensor of `variant`. */
  dlc_status (*run)(const dlc_variant_info *variant,
                    const dlc_run_options *options, const void *weights,
                    void *workspace, void *const *buffers);
  /* Null for a CPU. For a GPU it is private to the runtime library, and stands
   * in for `supported` and `run`, which are null. */
  const struct dlc_device_code *device_code;
} dlc_model_info;

/* The sizes that one variant takes for one dimension. */
typedef struct dlc_range {
  int64_t lowest;
  int64_t highest;
  /* An axis of an input whose extent is the size, or -1 for both if there is
   * only one size or the dimension is a bound. */
  int64_t input;
  int64_t axis;
} dlc_range;

/* The model at one set of sizes within its ranges. */
typedef struct dlc_sized_variant {
  /* Exact, and what the model's `run` takes. An output whose shape depends on
   * data has its capacity here. */
  dlc_variant_info variant;
  /* The position in `variants`, and in the manifest, of the one that it is of.
   */
  uint64_t number;
  /* Without the forms of a layer that only other sizes read. */
  uint64_t weights_bytes;
} dlc_sized_variant;

/* What the dlc_model_info of version 2 is the start of. */
typedef struct dlc_ranged_model_info {
  dlc_model_info model;
  /* For each variant, a range for each dimension. */
  const dlc_range *ranges;
  /* What a GPU holds besides the weights, at most. */
  uint64_t device_bytes;
  /* The storage that `at_sizes` needs, aligned to 8 bytes. */
  uint64_t sized_bytes;
  /* Takes a size for each of `dim_names`. The result lies in `storage`. If the
   * model cannot run at these sizes it is null, and `refusal` names the
   * dimension or the node in a text that lives as long as the model. */
  const dlc_sized_variant *(*at_sizes)(const int64_t *dims, void *storage,
                                       const char **refusal);
} dlc_ranged_model_info;

/* What the dlc_model_info of version 3 is the start of. */
typedef struct dlc_flow_model_info {
  dlc_ranged_model_info ranged;
  /* So many of `dim_names`, at their end, are bounds: no input shows them, and
   * the caller chooses their sizes. */
  uint64_t bound_count;
  /* Nonzero if it has bounds, or only a run tells the outputs' shapes. */
  uint64_t measures;
  /* Null for a CPU. For a GPU it stands in for `run`, and `driver` is private
   * to the runtime library. */
  dlc_status (*drive)(const int64_t *dims, const void *driver,
                      dlc_outcome *outcome);
} dlc_flow_model_info;

/* What the dlc_model_info of version 4 is the start of. */
typedef struct dlc_updating_model_info {
  dlc_flow_model_info flow;
  /* For each output, the input whose next value it is, or -1. */
  const int64_t *updates;
} dlc_updating_model_info;

/* The input whose very buffer may also be that of `output`, or -1. */
static inline int64_t dlc_input_updated_by(const dlc_model_info *model,
                                           uint64_t output) {
  return model->version >= DLC_UPDATES_VERSION
             ? ((const dlc_updating_model_info *)model)->updates[output]
             : -1;
}

/* Null for a model of version 1 or 2. */
static inline const dlc_flow_model_info *
dlc_flow_of(const dlc_model_info *model) {
  return model->version >= DLC_FLOW_VERSION ? (const dlc_flow_model_info *)model
                                            : NULL;
}

/* Null for a model of version 1, all of whose sizes are fixed. */
static inline const dlc_ranged_model_info *
dlc_ranges_of(const dlc_model_info *model) {
  return model->version >= DLC_RANGES_VERSION
             ? (const dlc_ranged_model_info *)model
             : NULL;
}

#ifdef __cplusplus
}
#endif

#endif /* DLC_FORMAT_H */
