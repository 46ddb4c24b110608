/* The part of entry.c that works out what follows from the sizes of a run. */
#ifndef DLC_CODEGEN_EMIT_ENTRY_SIZES_H
#define DLC_CODEGEN_EMIT_ENTRY_SIZES_H

#include "dlc/Runtime/DeviceCode.h"
#include "entry_tables.h"

/* A model of version 1 has only the first field. */
extern const dlc_ranged_model_info entry_ranged_info;
#define entry_info (entry_ranged_info.model)
extern const dlc_range entry_ranges[];
/* For each dimension, a text that lists its sizes. */
extern const char *const entry_range_refusals[];

static int64_t value_of(struct entry_value value, const int64_t *words) {
  return (int64_t)((uint64_t)value.constant + (uint64_t)words[value.word]);
}

/* Does the instruction at `*next`, unless it is a launch, and moves on. Returns
 * nonzero if it overflows. */
static int step(const struct entry_program *program, uint64_t *next,
                int64_t *words) {
  const struct entry_instruction *at = &program->instructions[(*next)++];
  int64_t a, b;
  int overflows = __builtin_add_overflow(at->a.constant, words[at->a.word], &a);
  overflows |= __builtin_add_overflow(at->b.constant, words[at->b.word], &b);
  switch (at->opcode) {
  case ENTRY_ADD:
    return overflows | __builtin_add_overflow(a, b, &words[at->target]);
  case ENTRY_MULTIPLY:
    return overflows | __builtin_mul_overflow(a, b, &words[at->target]);
  case ENTRY_FLOOR_DIV:
    words[at->target] = b > 0 ? a / b - (a % b < 0) : 0;
    break;
  case ENTRY_MIN:
  case ENTRY_MAX:
    words[at->target] = (a < b) == (at->opcode == ENTRY_MIN) ? a : b;
    break;
  case ENTRY_JUMP_IF_AT_LEAST:
    *next = a >= b ? at->target : *next;
  }
  return overflows;
}

/* Fills the words that follow from `dims`. Returns null, or why the model
 * cannot run at these sizes. */
static const char *set_up(const struct entry_program *program,
                          const int64_t *dims, int64_t *words) {
  words[0] = 0;
  for (uint64_t i = 0; i < entry_info.dim_count; ++i)
    words[1 + i] = dims[i];
  int overflows = 0;
  for (uint64_t next = 0; next < program->setup_count;)
    overflows |= step(program, &next, words);
  if (overflows)
    return "at these sizes a tensor would pass the limit of 2^40 elements";
  for (uint64_t i = 0; i < program->requirement_count; ++i)
    if (value_of(program->requirements[i].not_negative, words) < 0)
      return program->requirements[i].refusal;
  return 0;
}

static int takes(uint64_t variant, uint64_t dim, const int64_t *dims) {
  const dlc_range *range = &entry_ranges[variant * entry_info.dim_count + dim];
  return range->lowest <= dims[dim] && dims[dim] <= range->highest;
}

/* The first variant whose ranges hold `dims`, or else null and a refusal. */
static const dlc_variant_info *find_variant(const int64_t *dims,
                                            const char **refusal) {
  /* The variants are all combinations, so one that comes closest shows the
   * first dimension that fits none. */
  uint64_t furthest = 0;
  for (uint64_t i = 0; i < entry_info.variant_count; ++i) {
    uint64_t dim = 0;
    while (dim < entry_info.dim_count && takes(i, dim, dims))
      ++dim;
    if (dim == entry_info.dim_count)
      return &entry_info.variants[i];
    furthest = dim > furthest ? dim : furthest;
  }
  *refusal = entry_range_refusals[furthest];
  return 0;
}

static const struct entry_program *program_of(const dlc_variant_info *variant) {
  return variant->program;
}

static uint64_t workspace_bytes(uint64_t shared_bytes, uint64_t thread_bytes,
                                int threads) {
  uint64_t bytes =
      shared_bytes + (uint64_t)(threads > 1 ? threads : 1) * thread_bytes;
  /* Never 0, for which an allocator may return null. */
  return bytes ? bytes : DLC_WORKSPACE_ALIGNMENT;
}

size_t entry_workspace_bytes(int threads) {
  uint64_t most = 0;
  for (uint64_t i = 0; i < entry_info.variant_count; ++i) {
    const dlc_variant_info *variant = &entry_info.variants[i];
    uint64_t bytes =
        workspace_bytes(variant->shared_bytes, variant->thread_bytes, threads);
    most = bytes > most ? bytes : most;
  }
  return most;
}

const char *entry_shape_error(const int64_t *dims) {
  const char *refusal = 0;
  const dlc_variant_info *variant = find_variant(dims, &refusal);
  if (!variant)
    return refusal;
  int64_t words[program_of(variant)->word_count];
  return set_up(program_of(variant), dims, words);
}

size_t entry_workspace_bytes_shaped(int threads, const int64_t *dims) {
  const char *refusal = 0;
  const dlc_variant_info *variant = find_variant(dims, &refusal);
  if (!variant)
    return 0;
  const struct entry_program *program = program_of(variant);
  int64_t words[program->word_count];
  if (set_up(program, dims, words))
    return 0;
  return workspace_bytes(value_of(program->shared_bytes, words),
                         variant->thread_bytes, threads);
}

dlc_status entry_shape_of(int tensor, int64_t *shape, const int64_t *dims) {
  const char *refusal = 0;
  const dlc_variant_info *variant = find_variant(dims, &refusal);
  if (!variant)
    return DLC_UNSUPPORTED_SHAPE;
  if ((uint64_t)tensor >= entry_info.input_count + entry_info.output_count ||
      !shape)
    return DLC_BAD_ARGUMENT;
  const struct entry_program *program = program_of(variant);
  int64_t words[program->word_count];
  if (set_up(program, dims, words))
    return DLC_UNSUPPORTED_SHAPE;
  for (uint64_t axis = 0; axis < variant->tensors[tensor].rank; ++axis)
    shape[axis] = value_of(program->tensors[tensor].shape[axis], words);
  return DLC_OK;
}

/* Takes the next part of the storage. `sizedBytes` in Program.cpp adds them up.
 */
static void *take(char **storage, uint64_t bytes) {
  *storage += bytes;
  return *storage - bytes;
}

/* A GPU's program has branches but no loop, so each launch runs once or not at
 * all. */
static const struct DeviceProgram *
device_program(const struct entry_program *program, int64_t *words,
               char **storage) {
  uint64_t count = entry_info.input_count + entry_info.output_count;
  uint64_t *offsets = take(storage, count * sizeof *offsets);
  for (uint64_t i = 0; i < count; ++i)
    offsets[i] = value_of(program->tensors[i].device_offset, words);

  struct DeviceLaunch *launches =
      take(storage, program->launch_count * sizeof *launches);
  for (uint64_t i = 0; i < program->launch_count; ++i)
    launches[i] = (struct DeviceLaunch){0};
  for (uint64_t next = program->setup_count; next < program->instruction_count;
       step(program, &next, words)) {
    const struct entry_instruction *at = &program->instructions[next];
    if (at->opcode != ENTRY_LAUNCH)
      continue;
    const struct entry_launch *launch = &program->launches[at->target];
    struct DeviceArgument *arguments =
        take(storage, launch->argument_count * sizeof *arguments);
    for (uint64_t i = 0; i < launch->argument_count; ++i)
      arguments[i] =
          (struct DeviceArgument){launch->arguments[i].space,
                                  value_of(launch->arguments[i].offset, words)};
    launches[at->target] = (struct DeviceLaunch){
        launch->kernel, value_of(at->a, words), launch->threads,
        launch->argument_count, arguments};
  }

  struct DeviceProgram *device = take(storage, sizeof *device);
  *device =
      (struct DeviceProgram){value_of(program->arena_bytes, words), offsets,
                             value_of(program->run_arguments_offset, words),
                             program->launch_count, launches};
  return device;
}

const dlc_sized_variant *entry_at_sizes(const int64_t *dims, void *start,
                                        const char **refusal) {
  const dlc_variant_info *variant = find_variant(dims, refusal);
  if (!variant)
    return 0;
  const struct entry_program *program = program_of(variant);
  char *storage = start;
  dlc_sized_variant *sized = take(&storage, sizeof *sized);
  int64_t *words = take(&storage, program->word_count * sizeof *words);
  if ((*refusal = set_up(program, dims, words)))
    return 0;

  uint64_t count = entry_info.input_count + entry_info.output_count;
  dlc_tensor_info *tensors = take(&storage, count * sizeof *tensors);
  for (uint64_t i = 0; i < count; ++i) {
    tensors[i] = variant->tensors[i];
    int64_t *shape = take(&storage, tensors[i].rank * sizeof *shape);
    for (uint64_t axis = 0; axis < tensors[i].rank; ++axis)
      shape[axis] = value_of(program->tensors[i].shape[axis], words);
    tensors[i].shape = shape;
    tensors[i].bytes = value_of(program->tensors[i].bytes, words);
  }
  *sized = (dlc_sized_variant){{words + 1, tensors,
                                value_of(program->shared_bytes, words),
                                variant->thread_bytes, program},
                               (uint64_t)(variant - entry_info.variants),
                               value_of(program->weights_bytes, words)};
  if (entry_info.device_code)
    sized->variant.program = device_program(program, words, &storage);
  return sized;
}

#endif /* DLC_CODEGEN_EMIT_ENTRY_SIZES_H */
