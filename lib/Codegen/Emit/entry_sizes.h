/* The part of entry.c that works out what follows from the sizes of a run. */
#ifndef DLC_CODEGEN_EMIT_ENTRY_SIZES_H
#define DLC_CODEGEN_EMIT_ENTRY_SIZES_H

#include "entry_tables.h"

/* A model of version 1 has only the first field, and one of version 3 has more.
 */
extern const dlc_ranged_model_info entry_ranged_info;
#define entry_info (entry_ranged_info.model)
extern const dlc_range entry_ranges[];
/* For each dimension, a text that lists its sizes. */
extern const char *const entry_range_refusals[];

static int64_t value_of(struct entry_value value, const int64_t *words) {
  return (int64_t)((uint64_t)value.constant + (uint64_t)words[value.word]);
}

static const char overflow_refusal[] =
    "at these sizes a tensor would pass the limit of 2^40 elements";

/* These two return nonzero if they overflow. */
static inline int operands_of(const struct entry_instruction *at,
                              const int64_t *words, int64_t *a, int64_t *b) {
  return (int)__builtin_add_overflow(at->a.constant, words[at->a.word], a) |
         (int)__builtin_add_overflow(at->b.constant, words[at->b.word], b);
}

static inline int compute(uint64_t opcode, int64_t a, int64_t b,
                          int64_t *result) {
  if (opcode == ENTRY_ADD)
    return __builtin_add_overflow(a, b, result);
  if (opcode == ENTRY_MULTIPLY)
    return __builtin_mul_overflow(a, b, result);
  if (opcode == ENTRY_FLOOR_DIV)
    *result = b > 0 ? a / b - (a % b < 0) : 0;
  else
    *result = (a < b) == (opcode == ENTRY_MIN) ? a : b;
  return 0;
}

/* Fills the words that follow from `dims`. Returns null, or why the model
 * cannot run at these sizes. */
static const char *set_up(const struct entry_program *program,
                          const int64_t *dims, int64_t *words) {
  words[0] = 0;
  for (uint64_t i = 0; i < entry_info.dim_count; ++i)
    words[1 + i] = dims[i];
  for (uint64_t next = 0; next < program->setup_count; ++next) {
    const struct entry_instruction *at = &program->instructions[next];
    int64_t a, b;
    if (operands_of(at, words, &a, &b) ||
        compute(at->opcode, a, b, &words[at->target]))
      return overflow_refusal;
  }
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
                         value_of(program->thread_bytes, words), threads);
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
    shape[axis] = value_of(program->tensors[tensor].capacity[axis], words);
  return DLC_OK;
}

#endif /* DLC_CODEGEN_EMIT_ENTRY_SIZES_H */
