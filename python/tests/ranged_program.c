/* Uses `windows` of ranged_models.py, with batch=1..4 and length=1..50: linked
 * in, or through the loader if it is given a path. */
#include "net.h"

#include <assert.h>
#include <dlc/Runtime/runtime.h>
#include <stdlib.h>
#include <string.h>

static float x[NET_X_ELEMENTS + 64], y[NET_Y_ELEMENTS];

static void fill(void) {
  for (size_t i = 0; i < sizeof x / sizeof *x; ++i)
    x[i] = (float)(i % 5) - 2;
  for (size_t i = 0; i < NET_Y_ELEMENTS; ++i)
    y[i] = 0.5F;
}

/* All that lies beyond the result must be as `fill` left it. */
static void check(int batch, int length) {
  const float *next = y;
  for (int sample = 0; sample < batch; ++sample)
    for (int row = 0; row < length - 2; ++row)
      for (int column = 0; column < 48; ++column) {
        float sum = 0;
        for (int k = 0; k < 3 * 64; ++k)
          sum += x[(sample * length + row) * 64 + k] *
                 (float)((k % 64 * 48 + column) % 7 - 3);
        assert(*next++ == sum);
      }
  while (next < y + NET_Y_ELEMENTS)
    assert(*next++ == 0.5F);
  fill();
}

static const int sizes[][2] = {{1, 3}, {4, 50}, {2, 19}, {2, 19}, {1, 3}};
static const struct {
  int batch, length;
  const char *reason;
} refused[] = {{5, 3, "'batch' must be 1..4"},
               {0, 3, "'batch' must be 1..4"},
               {1, -1, "'length' must be 1..50"},
               {1, 51, "'length' must be 1..50"},
               {1, 2, "node 'window'"}};
enum { CASES = 5 };

static void use_header(void) {
  assert(NET_BATCH_LOWEST == 1 && NET_LENGTH_HIGHEST == 50);
  for (int i = 0; i < CASES; ++i) {
    int batch = sizes[i][0], length = sizes[i][1];
    int64_t shape[NET_Y_RANK];
    size_t bytes = net_workspace_bytes_shaped(1, batch, length);
    void *workspace = aligned_alloc(DLC_WORKSPACE_ALIGNMENT, bytes);
    assert(bytes && bytes <= net_workspace_bytes(1));
    assert(!net_shape_error(batch, length));
    assert(net_shape_of(NET_Y_INDEX, shape, batch, length) == DLC_OK);
    assert(shape[0] == batch && shape[1] == length - 2 && shape[2] == 48);
    assert(net_run_shaped(NULL, workspace, batch, length, x, y) == DLC_OK);
    check(batch, length);

    batch = refused[i].batch, length = refused[i].length;
    assert(strstr(net_shape_error(batch, length), refused[i].reason));
    assert(net_workspace_bytes_shaped(1, batch, length) == 0);
    assert(net_run_shaped(NULL, workspace, batch, length, x, y) ==
           DLC_UNSUPPORTED_SHAPE);
    check(0, 0);
    free(workspace);
  }
}

static dlc_status run(dlc_model *model, dlc_context *context, int batch,
                      int length, int rows, int submits) {
  int64_t from[] = {batch, length, 64}, to[] = {batch, rows, 48};
  dlc_buffer input = {x, DLC_F32, 3, from}, output = {y, DLC_F32, 3, to};
  if (!submits)
    return dlc_model_run(model, context, &input, &output);
  dlc_event *event;
  dlc_status status = dlc_model_submit(model, context, &input, &output, &event);
  status = status ? status : dlc_event_wait(event);
  dlc_event_destroy(event);
  return status;
}

static void use_loader(const char *path, int checked) {
  dlc_context_options options = {.size = sizeof options, .checked = checked};
  dlc_context *context;
  dlc_model *model;
  const dlc_sized_variant *sized;
  assert(dlc_context_create(&options, &context) == DLC_OK);
  assert(dlc_model_load(context, path, NULL, &model) == DLC_OK);
  for (int i = 0; i < 2 * CASES; ++i) {
    int batch = sizes[i / 2][0], length = sizes[i / 2][1];
    int64_t dims[] = {batch, length};
    assert(dlc_model_describe_shaped(model, context, dims, &sized) == DLC_OK);
    assert(run(model, context, batch, length, length - 2, i % 2) == DLC_OK);
    check(batch, length);
    assert(run(model, context, batch, length, length, i % 2) ==
           DLC_BAD_ARGUMENT);
    assert(strstr(dlc_context_error(context), "output 'y' is "));

    dims[0] = refused[i / 2].batch, dims[1] = refused[i / 2].length;
    assert(run(model, context, (int)dims[0], (int)dims[1], 1, i % 2) ==
           DLC_UNSUPPORTED_SHAPE);
    assert(strstr(dlc_context_error(context), refused[i / 2].reason));
    assert(dlc_model_prepare_shaped(model, context, dims) ==
           DLC_UNSUPPORTED_SHAPE);
    check(0, 0);
    assert(sized->variant.tensors[1].shape[1] == length - 2);
  }
  dlc_buffer flat = {x, DLC_F32, 0, NULL};
  assert(dlc_model_run(model, context, &flat, &flat) == DLC_BAD_ARGUMENT);
  assert(dlc_model_prepare(model, context, 0) == DLC_OK);

  int64_t small[] = {1, 3}, large[] = {1, 4};
  dlc_context *tight;
  options.threads = 2;
  options.memory_limit = dlc_model_run_bytes(model, sized, options.threads);
  assert(dlc_context_create(&options, &tight) == DLC_OK);
  assert(dlc_model_prepare_shaped(model, tight, small) == DLC_OK);
  assert(dlc_model_prepare_shaped(model, tight, large) == DLC_OUT_OF_MEMORY);
  assert(dlc_model_prepare(model, tight, 0) == DLC_OUT_OF_MEMORY);
  dlc_context_destroy(tight);
  dlc_model_destroy(model);
  dlc_context_destroy(context);
}

int main(int argc, char **argv) {
  fill();
  if (argc == 1)
    use_header();
  for (int i = 1; i < argc; ++i)
    for (int checked = 0; checked < 2; ++checked)
      use_loader(argv[i], checked);
}
