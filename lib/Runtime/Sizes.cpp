#include "Sizes.h"

#include "Context.h"
#include "Model.h"
#include "dlc/Runtime/Tensors.h"

#include <cinttypes>
#include <utility>

namespace dlc::runtime {

template <typename IsKnown>
static dlc_status refuse(const dlc_model_info &info, const int64_t *dims,
                         IsKnown isKnown, const char *reason, Message &error) {
  error.fail(DLC_UNSUPPORTED_SHAPE, "cannot run");
  const char *before = " at ";
  for (uint64_t dim = 0; dim < info.dim_count; ++dim)
    if (isKnown(dim))
      error.append("%s%s=%" PRId64, std::exchange(before, ", "),
                   info.dim_names[dim], dims[dim]);
  error.append(": %s", reason);
  return DLC_UNSUPPORTED_SHAPE;
}

const dlc_sized_variant *Sizes::latest(const dlc_model &model) const {
  return modelSerial == model.serial ? sized : nullptr;
}

dlc_status Sizes::reserve(const dlc_model_info &info, Message &error) {
  sized = nullptr;
  const dlc_ranged_model_info *ranged = dlc_ranges_of(&info);
  return wanted.reserve(info.dim_count) &&
                 storage.reserve(
                     ranged ? ranged->sized_bytes / sizeof(int64_t) + 1 : 0)
             ? DLC_OK
             : error.fail(DLC_OUT_OF_MEMORY, "not enough memory");
}

void Sizes::takeWhole(const dlc_model &model, uint64_t number) {
  modelSerial = model.serial;
  whole = wholeVariant(*model.info, number);
  sized = &whole;
}

bool Sizes::evaluate(const dlc_model &model) {
  const dlc_model_info &info = *model.info;
  if (const dlc_ranged_model_info *ranged = dlc_ranges_of(&info)) {
    const char *why = nullptr;
    modelSerial = model.serial;
    sized = ranged->at_sizes(wanted.data(), storage.data(), &why);
    refusal = sized ? refusal : why;
    return sized;
  }
  for (uint64_t number = 0; number < info.variant_count; ++number)
    if (std::equal(wanted.data(), wanted.data() + info.dim_count,
                   info.variants[number].dims)) {
      takeWhole(model, number);
      return true;
    }
  refusal = "no variant has these sizes";
  return false;
}

dlc_status Sizes::setTo(const dlc_model &model, const int64_t *dims,
                        Message &error) {
  const dlc_model_info &info = *model.info;
  if (latest(model) &&
      std::equal(dims, dims + info.dim_count, sized->variant.dims))
    return DLC_OK;
  if (dlc_status status = reserve(info, error))
    return status;
  std::copy_n(dims, info.dim_count, wanted.data());
  return evaluate(model) ? DLC_OK
                         : refuse(
                               info, wanted.data(),
                               [](uint64_t) { return true; }, refusal, error);
}

/// A variant lists the highest size of each dimension.
static const int64_t *orHighest(const int64_t *bounds,
                                const dlc_model_info &info, uint64_t number) {
  return bounds
             ? bounds
             : info.variants[number].dims + info.dim_count - boundCount(info);
}

bool Sizes::hasBounds(const dlc_model &model, const int64_t *bounds) const {
  if (!latest(model))
    return false;
  const int64_t *end = sized->variant.dims + model.info->dim_count;
  return std::equal(end - boundCount(*model.info), end,
                    orHighest(bounds, *model.info, sized->number));
}

dlc_status Sizes::readOff(const dlc_model &model, uint64_t number,
                          const dlc_buffer *inputs, const int64_t *bounds,
                          Message &error) {
  const dlc_model_info &info = *model.info;
  const dlc_ranged_model_info *ranged = dlc_ranges_of(&info);
  if (!ranged) {
    takeWhole(model, number);
    return DLC_OK;
  }
  if (dlc_status status = reserve(info, error))
    return status;
  const dlc_range *ranges = ranged->ranges + number * info.dim_count;
  uint64_t firstBound = info.dim_count - boundCount(info);
  auto isGiven = [&](uint64_t dim) {
    return dim >= firstBound || ranges[dim].input >= 0;
  };
  std::copy_n(orHighest(bounds, info, number), boundCount(info),
              wanted.data() + firstBound);
  for (uint64_t dim = 0; dim < firstBound; ++dim) {
    auto [lowest, highest, input, axis] = ranges[dim];
    if (!isGiven(dim)) {
      wanted[dim] = lowest;
      continue;
    }
    const dlc_tensor_info &tensor = info.variants[number].tensors[input];
    if (inputs[input].rank != tensor.rank || !inputs[input].shape)
      return error.fail(DLC_BAD_ARGUMENT,
                        "input '%s' needs a shape of %" PRIu64 " axes",
                        tensor.name, tensor.rank);
    wanted[dim] = inputs[input].shape[axis];
  }
  return evaluate(model) ? DLC_OK
                         : refuse(info, wanted.data(), isGiven, refusal, error);
}

} // namespace dlc::runtime

dlc_status dlc_model_describe_shaped(const dlc_model *model,
                                     dlc_context *context, const int64_t *dims,
                                     const dlc_sized_variant **sized) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  if (!model || !sized || (!dims && model->info->dim_count))
    return context->error.fail(DLC_BAD_ARGUMENT, "an argument is null");
  dlc_status status = context->described.setTo(*model, dims, context->error);
  *sized = context->described.latest(*model);
  return status;
}

uint64_t dlc_model_run_bytes(const dlc_model *model,
                             const dlc_sized_variant *sized, int threads) {
  return model && sized ? dlc::runtime::memoryNeed(*model->info, *sized,
                                                   std::max(threads, 1))
                              .total()
                        : 0;
}
