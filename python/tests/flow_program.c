/* Uses the graphs REPEAT, with a width of 3 and a bound of up to 100, and IDLE
 * of flow_graphs.py. With LOADER it takes the two as shared objects. */
#undef NDEBUG
#include "idle.h"
#include "net.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static const int32_t x[] = {10, 20, 30};
static int32_t y[NET_Y_ELEMENTS], sums[NET_SUMS_ELEMENTS];
static int64_t step, y_shape[NET_Y_RANK];
static int64_t *const shapes[] = {y_shape, NULL, NULL};
static dlc_outcome outcome = {.size = sizeof outcome, .shapes = shapes};

static int stop_at_1000(void *count, int64_t launch, const void *result) {
  assert(launch == -1 && !result);
  return ++*(int *)count == 1000;
}

static void check_rows(dlc_status status, int64_t rows) {
  assert(status == DLC_OK && !outcome.refusal && outcome.bound == -1);
  assert(y_shape[0] == rows && y_shape[1] == 3);
  for (int64_t i = 0; i < 3 * rows; ++i)
    assert(y[i] == x[i % 3] + i / 3);
  memset(y, 0, sizeof y);
}

static void check_passed(dlc_status status, int64_t needed) {
  assert(status == DLC_BOUND_PASSED && outcome.needed == needed);
  assert(outcome.bound == NET_REPEAT_BOUND);
  assert(strstr(outcome.refusal, "'" NET_REPEAT_NAME "'"));
}

#ifndef LOADER
static dlc_status run_within(int64_t bound, int64_t count) {
  dlc_run_options options = {.size = sizeof options, .outcome = &outcome};
  void *workspace = aligned_alloc(DLC_WORKSPACE_ALIGNMENT,
                                  net_workspace_bytes_shaped(1, 3, bound) + 64);
  dlc_status status =
      net_run_shaped(&options, workspace, 3, bound, x, &count, y, sums, &step);
  free(workspace);
  return status;
}

int main(void) {
  assert(NET_REPEAT_HIGHEST == 100 && NET_Y_DIM_0 == 100);
  assert(net_shape_of(NET_Y_INDEX, y_shape, 3, 8) == DLC_OK && y_shape[0] == 8);
  check_rows(run_within(8, 5), 5);
  check_rows(run_within(8, 8), 8);
  check_passed(run_within(8, 9), 9);
  check_passed(run_within(8, INT64_MAX), INT64_MAX);
  check_rows(run_within(9, 0), 0);
  assert(run_within(8, -1) == DLC_UNSUPPORTED_SHAPE && outcome.bound == -1);
  assert(strstr(outcome.refusal, "node 'repeat'"));
  assert(run_within(101, 1) == DLC_UNSUPPORTED_SHAPE);
  assert(strstr(outcome.refusal, "'repeat' must be 0..100"));

  int64_t count = 100;
  dlc_run_options options = {.size = sizeof options, .outcome = &outcome};
  void *workspace =
      aligned_alloc(DLC_WORKSPACE_ALIGNMENT,
                    net_workspace_bytes(1) + idle_workspace_bytes(1));
  check_rows(net_run(&options, workspace, x, &count, y, sums, &step), 100);
  count = 101;
  check_passed(net_run(&options, workspace, x, &count, y, sums, &step), 101);
  assert(net_run(NULL, workspace, x, &count, y, sums, &step) ==
         DLC_BOUND_PASSED);
  outcome.size = 0;
  assert(net_run(&options, workspace, x, &count, y, sums, &step) ==
         DLC_BAD_ARGUMENT);

  int asked = 0;
  count = INT64_C(1) << 40;
  options = (dlc_run_options){.size = sizeof options,
                              .observer = stop_at_1000,
                              .observer_self = &asked};
  assert(idle_run(&options, workspace, &count, &step) == DLC_CANCELLED);
  assert(asked == 1000);
  free(workspace);
}

#else
#include <dlc/Runtime/runtime.h>

static dlc_context *context;
static dlc_model *model;

static dlc_status run_with_room(int64_t rows, int64_t count) {
  int64_t width = 3, room[] = {rows, width};
  dlc_buffer inputs[] = {{(void *)x, DLC_I32, 1, &width}, {&count, DLC_I64}};
  dlc_buffer outputs[] = {
      {y, DLC_I32, 2, room}, {sums, DLC_I32, 1, &width}, {&step, DLC_I64}};
  return dlc_model_run(model, context, inputs, outputs);
}

int main(int argc, char **argv) {
  assert(argc == 3 && !dlc_context_create(NULL, &context));
  assert(!dlc_model_load(context, argv[1], NULL, &model));
  const dlc_flow_model_info *flow = dlc_flow_of(dlc_model_describe(model));
  assert(flow && flow->bound_count == 1 && flow->measures);
  dlc_run_options *options = dlc_context_run_options(context);
  options->outcome = &outcome;
  check_rows(run_with_room(100, 70), 70);

  int64_t bounds[] = {8, 8};
  assert(!dlc_context_set_bounds(context, bounds, 1));
  assert(run_with_room(100, 5) == DLC_BAD_ARGUMENT);
  check_rows(run_with_room(8, 5), 5);
  check_passed(run_with_room(8, 9), 9);
  assert(strstr(dlc_context_error(context), "'repeat' is 8, but must be 9"));
  assert(!dlc_context_set_bounds(context, bounds, 2));
  assert(run_with_room(8, 5) == DLC_BAD_ARGUMENT);
  bounds[0] = 101;
  assert(!dlc_context_set_bounds(context, bounds, 1));
  assert(run_with_room(101, 5) == DLC_UNSUPPORTED_SHAPE);
  assert(strstr(outcome.refusal, "'repeat' must be 0..100"));
  assert(!dlc_context_set_bounds(context, NULL, 0));
  check_rows(run_with_room(100, 9), 9);
  dlc_model_destroy(model);

  int asked = 0;
  int64_t count = INT64_C(1) << 40;
  dlc_buffer input = {&count, DLC_I64}, output = {&step, DLC_I64};
  options->outcome = NULL;
  options->observer = stop_at_1000;
  options->observer_self = &asked;
  assert(!dlc_model_load(context, argv[2], NULL, &model));
  assert(dlc_model_run(model, context, &input, &output) == DLC_CANCELLED);
  assert(asked == 1000);
  dlc_model_destroy(model);
  dlc_context_destroy(context);
}
#endif
