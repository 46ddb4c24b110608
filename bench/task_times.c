/* Times each task of a model on one core, with the tasks of a larger pool.
 *
 * Usage: task_times MODEL.so THREADS RUNS INPUT...
 * Each input is a file of raw elements. Each call of the pool prints a line:
 * the nanoseconds since the last one, and then those of each task. A run ends
 * with a line without tasks. */
#define _POSIX_C_SOURCE 200809L
#include <dlc/Runtime/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_TASKS = 1 << 20, MOST_TENSORS = 16 };

static long long times[MOST_TASKS], resumed;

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
  long long start = now(), outside = start - resumed;
  for (int64_t index = 0; index < count; ++index) {
    task(closure, index, 0);
    times[index] = now() - start;
    start += times[index];
  }
  printf("%lld", outside);
  for (int64_t index = 0; index < count; ++index)
    printf(" %lld", times[index]);
  putchar('\n');
  resumed = now();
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

  for (int run = atoi(argv[3]); run > 0; --run) {
    resumed = now();
    if (dlc_model_run(model, context, buffers, buffers + inputs))
      require(0, dlc_context_error(context));
    time_tasks(NULL, 0, NULL, NULL);
  }
  return 0;
}
