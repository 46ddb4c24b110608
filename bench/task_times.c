/* Times each task of a model on one core, with the tasks of a larger pool.
 *
 * Usage: task_times MODEL.so THREADS RUNS INPUT...
 * Each input is a file of raw elements. Each launch of each run prints a line:
 * the nanoseconds that it spent outside the pool, and then those of each task
 * that it gave the pool. */
#define _POSIX_C_SOURCE 200809L
#include <dlc/Runtime/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_TASKS = 1 << 20, MOST_TENSORS = 16 };

static long long times[MOST_TASKS], task_count, launch_start;

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void require(int holds, const char *otherwise) {
  if (holds)
    return;
  fprintf(stderr, "task_times: %s\n", otherwise);
  exit(1);
}

static void time_tasks(void *self, int64_t count, dlc_task task,
                       void *closure) {
  (void)self;
  require(count <= MOST_TASKS, "a launch has too many tasks");
  long long start = now();
  for (task_count = 0; task_count < count; ++task_count) {
    task(closure, task_count, 0);
    times[task_count] = now() - start;
    start += times[task_count];
  }
}

static int print_launch(void *self, int64_t launch, const void *result) {
  (void)self, (void)launch, (void)result;
  long long outside = now() - launch_start;
  for (long long task = 0; task < task_count; ++task)
    outside -= times[task];
  printf("%lld", outside);
  for (long long task = 0; task < task_count; ++task)
    printf(" %lld", times[task]);
  putchar('\n');
  task_count = 0;
  launch_start = now();
  return 0;
}

int main(int argc, char **argv) {
  require(argc >= 4, "usage: MODEL.so THREADS RUNS INPUT...");
  dlc_thread_pool pool = {atoi(argv[2]), NULL, time_tasks};
  dlc_context_options options = {.size = sizeof options, .pool = &pool};
  dlc_context *context;
  dlc_model *model;
  require(!dlc_context_create(&options, &context), "no context");
  if (dlc_model_load(context, argv[1], NULL, &model))
    require(0, dlc_context_error(context));

  const dlc_model_info *info = dlc_model_describe(model);
  uint64_t inputs = info->input_count, tensors = inputs + info->output_count;
  require(inputs == (uint64_t)argc - 4 && tensors <= MOST_TENSORS,
          "the model has other inputs");
  dlc_buffer buffers[MOST_TENSORS];
  for (uint64_t i = 0; i < tensors; ++i) {
    const dlc_tensor_info *tensor = &info->variants->tensors[i];
    require(!dlc_buffer_create(tensor, &buffers[i]), "not enough memory");
    if (i >= inputs)
      continue;
    FILE *file = fopen(argv[4 + i], "rb");
    require(file && fread(buffers[i].data, tensor->bytes, 1, file),
            "an input is missing or short");
    fclose(file);
  }

  dlc_context_run_options(context)->observer = print_launch;
  for (int run = atoi(argv[3]); run > 0; --run) {
    launch_start = now();
    if (dlc_model_run(model, context, buffers, buffers + inputs))
      require(0, dlc_context_error(context));
  }
  return 0;
}
