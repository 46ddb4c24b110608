/* The tables that a model's entry works through. EntryModule.cpp writes them
 * field by field, each eight bytes wide. They are no format: only the entry
 * that was linked with them reads them.
 *
 * A program has some words of memory. Word 0 is zero, the sizes of the run
 * follow it, and instructions compute the rest. */
#ifndef DLC_CODEGEN_EMIT_ENTRY_TABLES_H
#define DLC_CODEGEN_EMIT_ENTRY_TABLES_H

#include "dlc/Runtime/format.h"

struct entry_value {
  int64_t constant;
  /* Is added to it. */
  uint64_t word;
};

enum entry_opcode {
  /* These set the word `target` from `a` and `b`, as for an extent. */
  ENTRY_ADD,
  ENTRY_MULTIPLY,
  ENTRY_FLOOR_DIV,
  ENTRY_MIN,
  ENTRY_MAX,
  /* If `a` is at least `b`, the next instruction is number `target`. */
  ENTRY_JUMP_IF_AT_LEAST,
  /* If `a` is below `b`, the run ends with refusal number `target`. */
  ENTRY_REQUIRE,
  /* The rest need whoever has the buffers.
   * Runs `a` tasks of launch number `target`, which have `b` pieces each. */
  ENTRY_LAUNCH,
  /* Sets the word `target` to the integer at offset `b` of the space `a`. */
  ENTRY_READ,
  /* Ends an iteration. The next instruction is number `target`. */
  ENTRY_REPEAT
};

struct entry_instruction {
  uint64_t opcode, target;
  struct entry_value a, b;
};

/* What an argument's offset counts from. The first three are numbered as for a
 * GPU, whose workspace is its arena. The caller's buffers follow the last. */
enum entry_space {
  ENTRY_WORKSPACE,
  ENTRY_WEIGHTS,
  ENTRY_NOTHING,
  ENTRY_SHAPE_CONSTANTS,
  ENTRY_RUN_ARGUMENTS,
  ENTRY_FIRST_BUFFER
};

struct entry_argument {
  uint64_t space;
  struct entry_value offset;
};

struct entry_launch {
  /* A function on a CPU, and the kernel's number on a GPU. */
  uint64_t kernel;
  /* Of a GPU's block. */
  uint64_t threads;
  /* Fewer are not worth a task. */
  int64_t fewest_pieces;
  uint64_t argument_count;
  const struct entry_argument *arguments;
  /* Nonzero if it copies its last argument but one to its last. */
  uint64_t is_copy;
};

struct entry_requirement {
  struct entry_value not_negative;
  const char *refusal;
};

struct entry_refusal {
  const char *text;
  /* The position among the model's bounds of the one that is passed, or -1. */
  int64_t bound;
};

struct entry_tensor {
  uint64_t element_bytes;
  /* The setup computes the capacity, and only a whole run the shape. */
  const struct entry_value *capacity, *shape;
  /* Of the capacity. */
  struct entry_value bytes;
  /* In a GPU's arena. */
  struct entry_value device_offset;
};

struct entry_program {
  uint64_t word_count;
  /* The first `setup_count` compute what follows from the sizes alone. */
  uint64_t setup_count, instruction_count;
  const struct entry_instruction *instructions;
  uint64_t requirement_count;
  const struct entry_requirement *requirements;
  const struct entry_refusal *refusals;
  uint64_t launch_count;
  const struct entry_launch *launches;
  /* Of any one launch, and at least 1. */
  uint64_t most_arguments;
  const struct entry_tensor *tensors;
  struct entry_value shared_bytes, weights_bytes;
  /* As in a DeviceProgram. */
  struct entry_value arena_bytes, run_arguments_offset;
};

#endif /* DLC_CODEGEN_EMIT_ENTRY_TABLES_H */
