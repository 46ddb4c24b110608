/* A user's program of the first release: test_samples.py builds it against that
 * release's headers. It reads the inputs from standard input, and writes the
 * outputs of the linked model and then those of the shared object argv[1]. */
#include "net.h"

#include <assert.h>
#include <dlc/Runtime/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INPUTS = 5, TENSORS = 7 };

static int count_launch(void *self, int64_t launch, const void *result) {
  (void)launch, (void)result;
  ++*(int *)self;
  return 0;
}

static void write_and_clear_outputs(const dlc_tensor_info *tensors,
                                    const dlc_buffer *buffers) {
  for (int i = INPUTS; i < TENSORS; ++i) {
    fwrite(buffers[i].data, 1, tensors[i].bytes, stdout);
    memset(buffers[i].data, 0, tensors[i].bytes);
  }
}

int main(int argc, char **argv) {
  dlc_thread_pool *pool;
  dlc_context *context;
  dlc_model *model;
  assert(argc == 2 && dlc_default_threads() > 0);
  assert(dlc_pool_create(3, &pool) == DLC_OK);
  dlc_context_options settings = {.size = sizeof settings, .pool = pool};
  assert(dlc_context_create(&settings, &context) == DLC_OK);
  assert(dlc_model_load(context, "absent.so", NULL, &model) == DLC_BAD_FILE);
  assert(strstr(dlc_context_error(context), "absent.so"));
  assert(dlc_model_load(context, argv[1], NULL, &model) == DLC_OK);

  const dlc_model_info *info = dlc_model_describe(model);
  assert(info->input_count == INPUTS && info->output_count == TENSORS - INPUTS);
  assert(info->variant_count == 1 && info->supported() && net_supported());
  const dlc_tensor_info *tensors = info->variants[0].tensors;
  assert(strcmp(tensors[0].name, NET_IMAGE_NAME) == 0);
  assert(tensors[0].type == DLC_F32 && tensors[0].shape[3] == NET_IMAGE_DIM_3);
  dlc_buffer b[TENSORS];
  for (int i = 0; i < TENSORS; ++i)
    assert(dlc_buffer_create(&tensors[i], &b[i]) == DLC_OK);
  for (int i = 0; i < INPUTS; ++i)
    assert(fread(b[i].data, tensors[i].bytes, 1, stdin) == 1);

#ifdef WEIGHTS
  assert(net_map_weights(WEIGHTS) == DLC_OK);
#endif
  int launches = 0;
  dlc_run_options options = {.size = sizeof options,
                             .pool = pool,
                             .observer = count_launch,
                             .observer_self = &launches};
  void *workspace = aligned_alloc(DLC_WORKSPACE_ALIGNMENT,
                                  net_workspace_bytes(pool->threads));
  assert(net_run(&options, workspace, b[0].data, b[1].data, b[2].data,
                 b[3].data, b[4].data, b[5].data, b[6].data) == DLC_OK);
  assert(launches > 0);
  write_and_clear_outputs(tensors, b);

  assert(dlc_context_run_options(context)->pool == pool);
  assert(dlc_model_prepare(model, context, 0) == DLC_OK);
  assert(dlc_model_run(model, context, b, b + INPUTS) == DLC_OK);
  write_and_clear_outputs(tensors, b);

  dlc_event *event;
  assert(dlc_model_submit(model, context, b, b + INPUTS, &event) == DLC_OK);
  assert(dlc_event_wait(event) == DLC_OK && dlc_event_is_done(event));
  write_and_clear_outputs(tensors, b);

  dlc_event_destroy(event);
  for (int i = 0; i < TENSORS; ++i)
    dlc_buffer_destroy(&b[i]);
  free(workspace);
  dlc_model_destroy(model);
  dlc_context_destroy(context);
  dlc_pool_destroy(pool);
  return 0;
}
