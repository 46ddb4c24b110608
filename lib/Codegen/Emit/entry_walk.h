/* The part of entry.c that works through a program's body, for a CPU and a GPU
 * alike. It stops at each instruction that needs the buffers. */
#ifndef DLC_CODEGEN_EMIT_ENTRY_WALK_H
#define DLC_CODEGEN_EMIT_ENTRY_WALK_H

#include "entry_sizes.h"

struct walk {
  const struct entry_program *program;
  int64_t *words;
  /* May be null. */
  dlc_outcome *outcome;
  uint64_t next, end;
  /* Since an iteration last ended. */
  int has_launched;
  /* Any other than DLC_OK ends the walk. */
  dlc_status status;
};

static dlc_status refuse(dlc_outcome *outcome, const char *refusal) {
  if (outcome)
    outcome->refusal = refusal;
  return DLC_UNSUPPORTED_SHAPE;
}

static dlc_status refuse_size(dlc_outcome *outcome,
                              const struct entry_refusal *refusal,
                              int64_t needed) {
  dlc_status status = refuse(outcome, refusal->text);
  if (refusal->bound < 0)
    return status;
  if (outcome) {
    outcome->bound = refusal->bound;
    outcome->needed = needed;
  }
  return DLC_BOUND_PASSED;
}

/* `set_up` has filled `words`. */
static struct walk start_walk(const struct entry_program *program,
                              int64_t *words, dlc_outcome *outcome) {
  return (struct walk){
      program, words, outcome, program->setup_count, program->instruction_count,
      0,       DLC_OK};
}

/* Returns the next launch that has tasks, loop of slices, read or end of an
 * iteration, for the caller to do, or null when the walk is over. */
static const struct entry_instruction *advance(struct walk *walk) {
  const struct entry_program *program = walk->program;
  while (walk->status == DLC_OK && walk->next < walk->end) {
    const struct entry_instruction *at = &program->instructions[walk->next++];
    int64_t a, b;
    if (operands_of(at, walk->words, &a, &b) ||
        (at->opcode <= ENTRY_MAX &&
         compute(at->opcode, a, b, &walk->words[at->target]))) {
      walk->status = refuse(walk->outcome, overflow_refusal);
      break;
    }
    switch (at->opcode) {
    case ENTRY_JUMP_IF_AT_LEAST:
      walk->next = a >= b ? at->target : walk->next;
      break;
    case ENTRY_REQUIRE:
      if (a < b)
        walk->status =
            refuse_size(walk->outcome, &program->refusals[at->target], b);
      break;
    case ENTRY_LAUNCH:
      if (a == 0)
        break;
      walk->has_launched = 1;
      return at;
    case ENTRY_SLICES:
    case ENTRY_READ:
      return at;
    case ENTRY_REPEAT:
      walk->next = at->target;
      return at;
    default:
      break;
    }
  }
  return 0;
}

/* Returns whether the iteration has launched anything. */
static int end_iteration(struct walk *walk) {
  int has_launched = walk->has_launched;
  walk->has_launched = 0;
  return has_launched;
}

/* Tells the caller the outputs' shapes, if the run has succeeded. */
static dlc_status finish_walk(const struct walk *walk,
                              const dlc_variant_info *variant) {
  if (walk->status != DLC_OK || !walk->outcome || !walk->outcome->shapes)
    return walk->status;
  for (uint64_t i = 0; i < entry_info.output_count; ++i) {
    uint64_t number = entry_info.input_count + i;
    int64_t *shape = walk->outcome->shapes[i];
    for (uint64_t axis = 0; shape && axis < variant->tensors[number].rank;
         ++axis)
      shape[axis] =
          value_of(walk->program->tensors[number].shape[axis], walk->words);
  }
  return DLC_OK;
}

#endif /* DLC_CODEGEN_EMIT_ENTRY_WALK_H */
