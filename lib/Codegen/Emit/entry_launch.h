/* The part of entry.c that shares out a kernel's tasks on a CPU. */
#ifndef DLC_CODEGEN_EMIT_ENTRY_LAUNCH_H
#define DLC_CODEGEN_EMIT_ENTRY_LAUNCH_H

#include "entry_cpu.h"
#include "entry_walk.h"

typedef void (*kernel_function)(void *const *arguments, int64_t first_piece,
                                int64_t end_piece, void *scratch);

struct run {
  const struct entry_program *program;
  const dlc_run_options *options;
  const void *const *spaces;
  void *const *buffers;
  /* Each thread's scratch memory and frames, and the bytes of one's. */
  char *own_parts;
  uint64_t own_bytes;
};

struct launch {
  const struct run *run;
  kernel_function kernel;
  void **arguments;
  /* The grain is the pieces of each task. */
  int64_t tasks, grain;
};

static int threads_of(const struct run *run) {
  return run->options->pool ? run->options->pool->threads : 1;
}

static char *own_part(const struct run *run, int64_t worker) {
  return run->own_parts + (uint64_t)worker * run->own_bytes;
}

static void *address_of(const struct run *run, uint64_t space, int64_t offset) {
  const void *base = space < ENTRY_FIRST_BUFFER
                         ? run->spaces[space]
                         : run->buffers[space - ENTRY_FIRST_BUFFER];
  return (void *)((uintptr_t)base + offset);
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t divide_up(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

/* Threads would wait for a last round that is not full, so the same pieces make
 * finer tasks that fill it: SqueezeNet gains 2% on two Zen 5 threads. Many
 * threads get up to sixteen rounds, while a task is twice the least. */
static int64_t grain_for(int64_t threads, int64_t lanes, int64_t tasks,
                         int64_t pieces, int64_t fewest) {
  enum { FEW_ROUNDS = 2, MANY_ROUNDS = 16, AMPLE = 2, MANY_THREADS = 16 };
  if (threads < MANY_THREADS && tasks * lanes % threads == 0)
    return pieces;
  int64_t all = tasks * pieces;
  int64_t rounds = larger(divide_up(tasks * lanes, threads), FEW_ROUNDS);
  int64_t grain = divide_up(all, rounds * threads / lanes);
  if (threads >= MANY_THREADS)
    grain = smaller(grain, larger(divide_up(all, MANY_ROUNDS * threads / lanes),
                                  AMPLE * fewest));
  return smaller(larger(grain, fewest), pieces);
}

/* `threads` are to share `lanes` such launches. It fills `arguments`. */
static struct launch prepare_launch(const struct run *run,
                                    const struct entry_instruction *at,
                                    const int64_t *words, void **arguments,
                                    int64_t threads, int64_t lanes) {
  const struct entry_launch *launch = &run->program->launches[at->target];
  uint64_t count = launch->argument_count;
  for (uint64_t i = 0; i < count; ++i)
    arguments[i] = address_of(run, launch->arguments[i].space,
                              value_of(launch->arguments[i].offset, words));
  int64_t tasks = value_of(at->a, words), pieces = value_of(at->b, words);
  if (launch->is_copy && arguments[count - 2] == arguments[count - 1])
    tasks = 0;
  int64_t grain =
      grain_for(threads, lanes, tasks, pieces, launch->fewest_pieces);
  return (struct launch){
      run, (kernel_function)launch->kernel, arguments,
      grain == pieces ? tasks : divide_up(tasks * pieces, grain), grain};
}

/* The arithmetic must be pinned already. */
static void call_kernel(const struct launch *launch, int64_t task, int worker) {
  launch->kernel(launch->arguments, task * launch->grain,
                 (task + 1) * launch->grain, own_part(launch->run, worker));
}

static void run_launch_task(void *launch, int64_t task, int worker) {
  float_state saved = enter_pinned_arithmetic();
  call_kernel(launch, task, worker);
  restore_float_state(saved);
}

static void run_tasks(const struct run *run, int64_t count, dlc_task task,
                      void *closure) {
  const dlc_thread_pool *pool = run->options->pool;
  if (pool && count > 1)
    pool->parallel_for(pool->self, count, task, closure);
  else
    for (int64_t index = 0; index < count; ++index)
      task(closure, index, 0);
}

static dlc_status observe(const dlc_run_options *options, int64_t launch,
                          const void *result) {
  return options->observer &&
                 options->observer(options->observer_self, launch, result)
             ? DLC_CANCELLED
             : DLC_OK;
}

#endif /* DLC_CODEGEN_EMIT_ENTRY_LAUNCH_H */
