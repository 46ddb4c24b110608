#include "Context.h"

#include "Pool.h"
#include "dlc/Runtime/DeviceCode.h"

#include <algorithm>

using namespace dlc::runtime;

dlc_status dlc_context_create(const dlc_context_options *given,
                              dlc_context **context) {
  // A caller built with an older header passes a shorter struct.
  dlc_context_options options{};
  if (given)
    memcpy(&options, given, std::min(given->size, sizeof options));
  if (!context || (given && given->size < sizeof given->size) ||
      (options.pool &&
       (options.pool->threads < 1 || !options.pool->parallel_for)))
    return DLC_BAD_ARGUMENT;

  auto *created = create<dlc_context>();
  if (!created)
    return DLC_OUT_OF_MEMORY;
  if (!options.pool) {
    if (dlc_status status =
            createPool(options.threads, options.checked, &created->ownPool)) {
      destroy(created);
      return status;
    }
  }
  created->pool = options.pool ? options.pool : created->ownPool;
  created->runOptions.size = sizeof(dlc_run_options);
  created->runOptions.pool = created->pool;
  created->checked = options.checked;
  created->gpu.isChecked = options.checked;
  created->gpu.deviceIndex = options.device;
  created->limits = MemoryLimits::read(options.memory_limit);
  *context = created;
  return DLC_OK;
}

void dlc_context_destroy(dlc_context *context) { destroy(context); }

dlc_run_options *dlc_context_run_options(dlc_context *context) {
  return context ? &context->runOptions : nullptr;
}

dlc_status dlc_context_set_bounds(dlc_context *context, const int64_t *bounds,
                                  uint64_t count) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  if (!bounds && count)
    return context->error.fail(DLC_BAD_ARGUMENT, "an argument is null");
  context->boundCount = 0;
  if (!context->bounds.reserve(count))
    return context->error.fail(DLC_OUT_OF_MEMORY, "not enough memory");
  std::copy_n(bounds, count, context->bounds.data());
  context->boundCount = count;
  return DLC_OK;
}

const char *dlc_context_error(const dlc_context *context) {
  return context ? context->error.text() : "the context is null";
}
