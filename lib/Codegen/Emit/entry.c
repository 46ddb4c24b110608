/* The code that every compiled model carries: it checks the call, then works
 * through a program of kernel launches. It is built to bitcode for each
 * architecture with the baseline instruction set, so that it can refuse a CPU
 * without crashing, and EntryModule.cpp supplies the tables. */
#include "entry_cpu.h"
#include "entry_loader.h"

extern const char entry_shape_constants[];

typedef void (*kernel_function)(void *const *arguments, int64_t first_piece,
                                int64_t end_piece, void *scratch);

struct call {
  kernel_function kernel;
  char *scratch;
  uint64_t thread_bytes;
  void **arguments;
  /* The pieces of each task. */
  int64_t grain;
};

static void run_task(void *closure, int64_t task, int worker) {
  const struct call *call = closure;
  float_state saved = enter_pinned_arithmetic();
  call->kernel(call->arguments, task * call->grain, (task + 1) * call->grain,
               call->scratch + (uint64_t)worker * call->thread_bytes);
  restore_float_state(saved);
}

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

/* The compiler's tasks suit two threads, and any number that divides them.
 * Others would wait for a last round that is not full, so the same pieces make
 * finer ones. In the simulation of bench/many_cores.py, two rounds beat four by
 * up to 5% on 3 to 8 cores, and lose as much on 32 and 96. */
static int64_t grain_for(int64_t threads, int64_t tasks, int64_t pieces,
                         int64_t fewest) {
  enum { ROUNDS = 2 };
  if (threads <= 2 || tasks % threads == 0)
    return pieces;
  int64_t wanted = ROUNDS * threads;
  int64_t grain = (tasks * pieces + wanted - 1) / wanted;
  grain = grain > fewest ? grain : fewest;
  return grain < pieces ? grain : pieces;
}

static void run_tasks(struct call *call, int64_t tasks, int64_t pieces,
                      int64_t fewest, const dlc_thread_pool *pool) {
  call->grain = grain_for(pool ? pool->threads : 1, tasks, pieces, fewest);
  if (call->grain != pieces)
    tasks = (tasks * pieces + call->grain - 1) / call->grain;
  if (pool && tasks > 1)
    pool->parallel_for(pool->self, tasks, run_task, call);
  else
    for (int64_t task = 0; task < tasks; ++task)
      run_task(call, task, 0);
}

static void *address_of(uint64_t space, int64_t offset,
                        const void *const *spaces, void *const *buffers) {
  const void *base = space < ENTRY_FIRST_BUFFER
                         ? spaces[space]
                         : buffers[space - ENTRY_FIRST_BUFFER];
  return (void *)((uintptr_t)base + offset);
}

static dlc_status observe(const dlc_run_options *options, int64_t launch,
                          const void *result) {
  return options->observer &&
                 options->observer(options->observer_self, launch, result)
             ? DLC_CANCELLED
             : DLC_OK;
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
  void *arguments[program->most_arguments];
  struct call call = {.scratch = (char *)workspace +
                                 value_of(program->shared_bytes, words),
                      .thread_bytes = variant->thread_bytes,
                      .arguments = arguments};
  struct walk walk = start_walk(program, words, options.outcome);
  for (const struct entry_instruction *at; (at = advance(&walk));) {
    if (at->opcode == ENTRY_LAUNCH) {
      const struct entry_launch *launch = &program->launches[at->target];
      call.kernel = (kernel_function)launch->kernel;
      for (uint64_t i = 0; i < launch->argument_count; ++i)
        arguments[i] = address_of(launch->arguments[i].space,
                                  value_of(launch->arguments[i].offset, words),
                                  spaces, buffers);
      void **result = &arguments[launch->argument_count - 1];
      if (!launch->is_copy || result[-1] != *result)
        run_tasks(&call, value_of(at->a, words), value_of(at->b, words),
                  launch->fewest_pieces, options.pool);
      walk.status = observe(&options, (int64_t)at->target, *result);
    } else if (at->opcode == ENTRY_READ) {
      words[at->target] = *(const int64_t *)address_of(
          at->a.constant, value_of(at->b, words), spaces, buffers);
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
