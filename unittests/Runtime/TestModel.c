/* y = FACTOR * x + seed + 100 * step, for x of 8 or 64 floats. With FACTOR=0
 * the factor is in a side file. `first_sample` chooses a fault to commit. */
#include "TestModel.h"

#include "dlc/Runtime/format.h"

#ifndef VERSION
#define VERSION DLC_FORMAT_VERSION
#endif
#ifndef SUPPORTED
#define SUPPORTED 1
#endif

struct call {
  const float *x;
  float *y, *workspace;
  float factor, offset;
};

static void task(void *closure, int64_t index, int worker) {
  struct call *call = closure;
  volatile float *scratch = call->workspace + 16 + 16 * worker;
  *scratch = call->factor * call->x[index];
  call->y[index] = *scratch + call->offset;
}

static void number_task(void *closure, int64_t index, int worker) {
  struct call *call = closure;
  call->y[index] = call->offset++;
}

static dlc_status run(const dlc_variant_info *variant,
                      const dlc_run_options *options, const void *weights,
                      void *workspace, void *const *buffers) {
  int64_t count = variant->dims[0];
  struct call call = {buffers[0], buffers[1], workspace,
                      *(const float *)weights,
                      (float)(options->seed + 100 * options->step)};
  options->pool->parallel_for(
      options->pool->self, count,
      options->first_sample == NUMBER_TASKS ? number_task : task, &call);
  switch (options->first_sample) {
  case READ_PAST_INPUT:
    call.y[0] = call.x[count];
    break;
  case WRITE_INPUT:
    *(float *)buffers[0] = 0;
    break;
  case WRITE_PAST_WORKSPACE:
    call.workspace[16 + 16 * options->pool->threads] = 0;
    break;
  case WRITE_BELOW_OUTPUT:
    call.y[-1] = 0;
    break;
  case READ_UNSET_WORKSPACE:
    call.y[0] = call.workspace[0];
    break;
  }
  return options->observer &&
                 options->observer(options->observer_self, 0, call.y)
             ? DLC_CANCELLED
             : DLC_OK;
}

static int supported(void) { return SUPPORTED; }

static const float factor = FACTOR;
static const char *const dim_names[] = {"n"};
static const int64_t sizes[] = {8, 64, 1};
static const dlc_tensor_info tensors[] = {
    {"x", DLC_F32, 1, sizes, 32},      {"y", DLC_F32, 1, sizes, 32},
    {"x", DLC_F32, 1, sizes + 1, 256}, {"y", DLC_F32, 1, sizes + 1, 256},
    {"x", DLC_F32, 1, sizes + 2, 4},   {"y", DLC_F32, 1, sizes + 2, 4}};
static const dlc_variant_info variants[] = {
    {sizes, tensors, 64, 64},
    {sizes + 1, tensors + 2, 64, 64},
    /* More than any machine has. */
    {sizes + 2, tensors + 4, UINT64_C(1) << 56, 64}};

const dlc_model_info info = {
    .magic = DLC_MODEL_MAGIC,
    .version = VERSION,
    .target = "test",
    .requirement = "a tenth pipeline",
    .input_count = 1,
    .output_count = 1,
    .dim_count = 1,
    .dim_names = dim_names,
    .variant_count = 3,
    .variants = variants,
    .code_bytes = 1000,
    .stack_bytes = 500,
    .weights = FACTOR ? &factor : NULL,
    .weights_header = {DLC_WEIGHTS_MAGIC, DLC_FORMAT_VERSION, 4, {11, 12}},
    .manifest = "{}",
    .supported = supported,
    .run = run};
