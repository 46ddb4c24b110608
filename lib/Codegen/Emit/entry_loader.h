/* The part of entry.c that only the runtime library calls: the tables of a
 * model at one set of sizes, and a GPU's launches. */
#ifndef DLC_CODEGEN_EMIT_ENTRY_LOADER_H
#define DLC_CODEGEN_EMIT_ENTRY_LOADER_H

#include "dlc/Runtime/DeviceCode.h"
#include "entry_walk.h"

/* Takes the next part of the storage. `sizedBytes` in Program.cpp adds them up.
 */
static void *take(char **storage, uint64_t bytes) {
  *storage += bytes;
  return *storage - bytes;
}

/* It fills `arguments` and `owners`, and points to them. */
static struct DeviceLaunchInPlace
device_launch(const struct walk *walk, const struct entry_instruction *at,
              struct DeviceArgument *arguments, struct DeviceOwner *owners) {
  const struct entry_launch *launch = &walk->program->launches[at->target];
  for (uint64_t i = 0; i < launch->argument_count; ++i) {
    arguments[i] = (struct DeviceArgument){
        launch->arguments[i].space,
        value_of(launch->arguments[i].offset, walk->words)};
    owners[i] =
        (struct DeviceOwner){value_of(launch->owners[i].offset, walk->words),
                             value_of(launch->owners[i].bytes, walk->words)};
  }
  return (struct DeviceLaunchInPlace){
      {launch->kernel, value_of(at->a, walk->words), launch->threads,
       launch->argument_count, arguments},
      owners,
      launch->is_copy};
}

static const struct DeviceProgram *
device_program(const struct entry_program *program, const int64_t *words,
               char **storage) {
  uint64_t count = entry_info.input_count + entry_info.output_count;
  uint64_t *offsets = take(storage, count * sizeof *offsets);
  for (uint64_t i = 0; i < count; ++i)
    offsets[i] = value_of(program->tensors[i].device_offset, words);
  struct DeviceProgram *device = take(storage, sizeof *device);
  *device = (struct DeviceProgram){
      value_of(program->arena_bytes, words), offsets,
      value_of(program->run_arguments_offset, words), 0, 0};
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
      shape[axis] = value_of(program->tensors[i].capacity[axis], words);
    tensors[i].shape = shape;
    tensors[i].bytes = value_of(program->tensors[i].bytes, words);
  }
  *sized = (dlc_sized_variant){
      {words + 1, tensors, value_of(program->shared_bytes, words),
       value_of(program->thread_bytes, words), program},
      (uint64_t)(variant - entry_info.variants),
      value_of(program->weights_bytes, words)};
  if (entry_info.device_code)
    sized->variant.program = device_program(program, words, &storage);
  return sized;
}

dlc_status entry_drive(const int64_t *dims, const void *given,
                       dlc_outcome *outcome) {
  const struct DeviceDriver *driver = given;
  const char *refusal = 0;
  const dlc_variant_info *variant = find_variant(dims, &refusal);
  if (!variant)
    return refuse(outcome, refusal);
  const struct entry_program *program = program_of(variant);
  int64_t words[program->word_count];
  if ((refusal = set_up(program, dims, words)))
    return refuse(outcome, refusal);

  struct DeviceArgument arguments[program->most_arguments];
  struct DeviceOwner owners[program->most_arguments];
  struct walk walk = start_walk(program, words, outcome);
  for (const struct entry_instruction *at; (at = advance(&walk));) {
    if (at->opcode == ENTRY_LAUNCH) {
      struct DeviceLaunchInPlace each =
          device_launch(&walk, at, arguments, owners);
      walk.status = driver->launch(driver->self, at->target, &each.launch);
    } else if (at->opcode == ENTRY_READ) {
      struct DeviceArgument place = {at->a.constant, value_of(at->b, words)};
      walk.status = driver->read(driver->self, &place, &words[at->target]);
    } else {
      walk.status = driver->repeat(driver->self, end_iteration(&walk));
    }
  }
  if (walk.status != DLC_OK)
    return walk.status;
  for (uint64_t i = 0; driver->outputBytes && i < entry_info.output_count;
       ++i) {
    uint64_t number = entry_info.input_count + i;
    const struct entry_tensor *tensor = &program->tensors[number];
    driver->outputBytes[i] = tensor->element_bytes;
    for (uint64_t axis = 0; axis < variant->tensors[number].rank; ++axis)
      driver->outputBytes[i] *= value_of(tensor->shape[axis], words);
  }
  return finish_walk(&walk, variant);
}

#endif /* DLC_CODEGEN_EMIT_ENTRY_LOADER_H */
