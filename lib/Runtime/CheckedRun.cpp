#include "CheckedRun.h"

#include "dlc/Runtime/Tensors.h"

#include <algorithm>
#include <numeric>

namespace dlc::runtime {
namespace {

/// Task `i` becomes task `(i * stride + offset) % count`.
struct Permutation {
  dlc_task task;
  void *closure;
  uint64_t count, stride, offset;
};

void shuffledFor(void *self, int64_t count, dlc_task task, void *closure) {
  if (count < 1)
    return;
  auto &context = *static_cast<dlc_context *>(self);
  uint64_t noise = ++context.shuffles * 0x9e3779b97f4a7c15;
  Permutation order{task, closure, static_cast<uint64_t>(count), noise >> 44,
                    noise >> 20};
  while (std::gcd(order.stride, order.count) != 1)
    ++order.stride;
  context.pool->parallel_for(
      context.pool->self, count,
      [](void *state, int64_t index, int worker) {
        auto &order = *static_cast<Permutation *>(state);
        order.task(order.closure,
                   (index * order.stride + order.offset) % order.count, worker);
      },
      &order);
}

} // namespace

dlc_status runChecked(const Run &run, dlc_context &context, Message &error) {
  const dlc_model_info &info = *run.model->info;
  const dlc_variant_info &variant = run.sizes->variant;
  uint64_t count = info.input_count + info.output_count;
  uint64_t workspaceBytes =
      memoryNeed(info, *run.sizes, context.pool->threads).workspace;
  workspaceBytes += -workspaceBytes % DLC_WORKSPACE_ALIGNMENT;

  // The workspace comes after the tensors.
  Array<Mapping> copies;
  Array<void *> addresses;
  bool allocated = copies.reserve(count + 1) && addresses.reserve(count + 1);
  for (uint64_t i = 0; allocated && i <= count; ++i) {
    allocated = copies[i].allocateGuarded(i < count ? variant.tensors[i].bytes
                                                    : workspaceBytes);
    addresses[i] = copies[i].data();
  }
  if (!allocated)
    return error.fail(DLC_OUT_OF_MEMORY, "not enough memory for a checked run");
  for (uint64_t i = 0; i < info.output_count; ++i)
    if (int64_t input = dlc_input_updated_by(&info, i);
        input >= 0 && run.buffers[input] == run.buffers[info.input_count + i])
      addresses[input] = addresses[info.input_count + i];
  for (uint64_t i = 0; i < info.input_count; ++i) {
    std::copy_n(static_cast<char *>(run.buffers[i]), copies[i].size(),
                static_cast<char *>(addresses[i]));
    copies[i].makeReadOnly();
  }

  dlc_thread_pool shuffled{context.pool->threads, &context, shuffledFor};
  dlc_run_options options = run.options;
  options.pool = &shuffled;
  if (dlc_status status = info.run(&variant, &options, run.model->weights,
                                   addresses[count], addresses.data()))
    return run.explain(status, error);

  for (uint64_t i = info.input_count; i <= count; ++i)
    if (!copies[i].isMarginIntact())
      return error.fail(DLC_SYSTEM_ERROR,
                        "the model wrote below the start of '%s'",
                        i < count ? variant.tensors[i].name : "workspace");
  for (uint64_t i = info.input_count; i < count; ++i)
    std::copy_n(copies[i].data(), copies[i].size(),
                static_cast<char *>(run.buffers[i]));
  return DLC_OK;
}

} // namespace dlc::runtime
