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
  /* Begins loop number `target` of slices that may run side by side. They are
   * `b` of `a` positions each. Whoever ignores this runs them one by one. */
  ENTRY_SLICES,
  /* Sets the word `target` to the integer at offset `b` of the space `a`. */
  ENTRY_READ,
  /* Ends an iteration. The next instruction is number `target`. */
  ENTRY_REPEAT
};

struct entry_instruction {
  uint64_t opcode, target;
  struct entry_value a, b;
};

/* What an argument's offset counts from. They are numbered as for a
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

/* As a DeviceOwner. */
struct entry_owner {
  struct entry_value offset, bytes;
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
  /* Only on a GPU. */
  const struct entry_owner *owners;
  /* Nonzero if it copies its last argument but one to its last. */
  uint64_t is_copy;
};

/* The tensors of a slice lie in a room. The shared part of the workspace holds
 * one, and each thread adds a share from which more are made. */
struct entry_slices {
  /* The loop's first instruction, and the one after its last. */
  uint64_t top, end;
  /* These are words. The loop runs from `start` until `stop`, in the room at
   * offset `base` of the workspace. */
  uint64_t start, stop, base;
  /* The shares of the loops inside come before this one's. */
  struct entry_value bytes, share, inner_shares;
  /* Of one slice, and those that take as long as a barrier for each launch. */
  struct entry_value flops;
  int64_t barrier_flops;
  int64_t first_launch;
};

/* A thread's part of the workspace is the scratch memory of kernels, and then,
 * if slices may run side by side, two frames. A frame is this header, a
 * program's words, and the arguments of a launch. */
enum { ENTRY_FRAME_HEADER_BYTES = 128 };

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
  const struct entry_slices *slices;
  /* Null without such loops, so that the model lacks its code. */
  const void *run_slices;
  uint64_t scratch_bytes, frame_bytes;
  struct entry_value shared_bytes, thread_bytes, weights_bytes;
  /* As in a DeviceProgram. */
  struct entry_value arena_bytes, run_arguments_offset;
};

#endif /* DLC_CODEGEN_EMIT_ENTRY_TABLES_H */
