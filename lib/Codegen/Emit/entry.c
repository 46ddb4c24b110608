/* The code that every compiled model carries: it checks the call, then works
 * through a program of kernel launches. It is built to bitcode for each
 * architecture with the baseline instruction set, so that it can refuse a CPU
 * without crashing, and EntryModule.cpp supplies the tables. */
#include "entry_loader.h"
#include "entry_slices.h"

extern const char entry_shape_constants[];

/* A caller built against an older header has a shorter struct. */
static dlc_status read_options(const dlc_run_options *given,
                               dlc_run_options *options) {
  if (!given)
    return DLC_OK;
  if (given->size < sizeof given->size || given->size % sizeof(uint64_t) != 0)
    return DLC_BAD_ARGUMENT;
  __builtin_memcpy(options, given,
                   given->size < sizeof *options ? given->size
                                                 : sizeof *options);
  dlc_outcome *outcome = options->outcome;
  if (outcome && outcome->size < sizeof *outcome)
    return DLC_BAD_ARGUMENT;
  if (outcome)
    *outcome = (dlc_outcome){outcome->size, outcome->shapes, 0, -1, 0};
  const dlc_thread_pool *pool = options->pool;
  return pool && (pool->threads < 1 || !pool->parallel_for) ? DLC_BAD_ARGUMENT
                                                            : DLC_OK;
}

static int are_usable(void *const *buffers, const struct entry_program *program,
                      const int64_t *words) {
  for (uint64_t i = 0; i < entry_info.input_count + entry_info.output_count;
       ++i) {
    const struct entry_tensor *tensor = &program->tensors[i];
    if (value_of(tensor->bytes, words) != 0 &&
        (!buffers[i] || (uintptr_t)buffers[i] % tensor->element_bytes != 0))
      return 0;
  }
  return 1;
}

dlc_status entry_run(const dlc_variant_info *variant,
                     const dlc_run_options *given, const void *weights,
                     void *workspace, void *const *buffers) {
  const struct entry_program *program = program_of(variant);
  int64_t words[program->word_count];
  dlc_run_options options = {0};
  dlc_status fault = read_options(given, &options);
  if (!entry_supported())
    return DLC_UNSUPPORTED_CPU;
  const char *refusal = set_up(program, variant->dims, words);
  if (refusal)
    return refuse(fault ? 0 : options.outcome, refusal);
  if (!workspace || (uintptr_t)workspace % DLC_WORKSPACE_ALIGNMENT != 0)
    return DLC_BAD_WORKSPACE;
  if (fault || !are_usable(buffers, program, words))
    return DLC_BAD_ARGUMENT;
  if (!weights && entry_info.weights_header.bytes != 0)
    return DLC_NO_WEIGHTS;

  uint64_t run_arguments[] = {options.seed, options.step, options.first_sample};
  const void *spaces[] = {[ENTRY_WORKSPACE] = workspace,
                          [ENTRY_WEIGHTS] = weights,
                          [ENTRY_SHAPE_CONSTANTS] = entry_shape_constants,
                          [ENTRY_RUN_ARGUMENTS] = run_arguments};
  int64_t shared_bytes = value_of(program->shared_bytes, words);
  const struct run run = {program,
                          &options,
                          spaces,
                          buffers,
                          (char *)workspace + shared_bytes,
                          program->scratch_bytes + 2 * program->frame_bytes};
  /* An observer of results gets each slice of each launch in its turn. */
  int shares_slices =
      threads_of(&run) > 1 && (!options.observer || options.observes_progress);
  void *arguments[program->most_arguments];
  struct walk walk = start_walk(program, words, options.outcome);
  for (const struct entry_instruction *at; (at = advance(&walk));) {
    if (at->opcode == ENTRY_LAUNCH) {
      struct launch launch = prepare_launch(&run, at, words, arguments,
                                            threads_of(&run), /*lanes=*/1);
      run_tasks(&run, launch.tasks, run_launch_task, &launch);
      walk.status =
          observe(&options, (int64_t)at->target,
                  arguments[program->launches[at->target].argument_count - 1]);
    } else if (at->opcode == ENTRY_SLICES) {
      if (shares_slices)
        ((slices_function)program->run_slices)(&run, &walk, at);
    } else if (at->opcode == ENTRY_READ) {
      words[at->target] = *(const int64_t *)address_of(&run, at->a.constant,
                                                       value_of(at->b, words));
    } else if (!end_iteration(&walk)) {
      walk.status = observe(&options, -1, 0);
    }
  }
  return finish_walk(&walk, variant);
}

static const void *_Atomic mapped_weights;

dlc_status entry_call(const dlc_run_options *options, void *workspace,
                      const int64_t *dims, void *const *buffers) {
  const char *refusal = 0;
  /* PREFIX_run gives no sizes. */
  dims = dims ? dims : entry_info.variants->dims;
  const dlc_variant_info *found = find_variant(dims, &refusal);
  if (!found) {
    dlc_run_options read = {0};
    return refuse(read_options(options, &read) ? 0 : read.outcome, refusal);
  }
  dlc_variant_info variant = *found;
  variant.dims = dims;
  return entry_run(&variant, options,
                   entry_info.weights ? entry_info.weights : mapped_weights,
                   workspace, buffers);
}

/* From libc. Only a model with a weights file keeps the code that needs them.
 */
int open(const char *path, int flags, ...);
int close(int file);
int64_t lseek(int file, int64_t offset, int whence);
void *mmap(void *address, size_t bytes, int protection, int flags, int file,
           int64_t offset);
int munmap(void *address, size_t bytes);

dlc_status entry_map_weights(const char *path) {
  enum { O_CLOEXEC = 02000000, SEEK_END = 2, PROT_READ = 1, MAP_SHARED = 1 };
  const dlc_weights_header *header = &entry_info.weights_header;
  size_t bytes = DLC_WEIGHTS_OFFSET + header->bytes;
  int file = path ? open(path, O_CLOEXEC) : -1;
  if (file < 0)
    return DLC_BAD_FILE;
  if (lseek(file, 0, SEEK_END) != (int64_t)bytes) {
    close(file);
    return DLC_BAD_FILE;
  }
  char *start = mmap(0, bytes, PROT_READ, MAP_SHARED, file, 0);
  close(file);
  if ((intptr_t)start == -1)
    return DLC_OUT_OF_MEMORY;
  int is_ours = __builtin_memcmp(start, header, sizeof *header) == 0;
  const void *none = 0;
  /* Runs may be using an earlier mapping, so that one stays. */
  if (!is_ours || !__c11_atomic_compare_exchange_strong(
                      &mapped_weights, &none, start + DLC_WEIGHTS_OFFSET,
                      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
    munmap(start, bytes);
  return is_ours ? DLC_OK : DLC_BAD_FILE;
}
