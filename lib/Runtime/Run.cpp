// Checks a call's buffers, finds its variant and runs it.
#include "CheckedRun.h"
#include "dlc/Runtime/Tensors.h"

#include <algorithm>
#include <cinttypes>

using namespace dlc::runtime;

namespace {

/// A call's buffers, numbered like a variant's tensors.
struct Buffers {
  const dlc_model_info &model;
  const dlc_buffer *inputs, *outputs;

  uint64_t size() const { return model.input_count + model.output_count; }
  bool isInput(uint64_t i) const { return i < model.input_count; }
  const char *role(uint64_t i) const { return isInput(i) ? "input" : "output"; }
  const dlc_buffer &operator[](uint64_t i) const {
    return isInput(i) ? inputs[i] : outputs[i - model.input_count];
  }

  /// How many buffers, from the first on, fit `variant`.
  uint64_t countFitting(const dlc_variant_info &variant) const {
    for (uint64_t i = 0; i < size(); ++i) {
      const dlc_buffer &buffer = (*this)[i];
      const dlc_tensor_info &tensor = variant.tensors[i];
      if (buffer.type != tensor.type || buffer.rank != tensor.rank ||
          (buffer.rank && !buffer.shape) ||
          !std::equal(tensor.shape, tensor.shape + tensor.rank, buffer.shape))
        return i;
    }
    return size();
  }
};

template <typename Tensor>
void appendType(Message &text, const Tensor &tensor) {
  text.append("%s[", elementType(tensor.type).name);
  for (uint64_t axis = 0; tensor.shape && axis < tensor.rank; ++axis)
    text.append("%s%" PRId64, axis ? ", " : "", tensor.shape[axis]);
  text.append("]");
}

/// If there is none, blames the first misfit of the variant that came closest.
const dlc_variant_info *findVariant(const Buffers &buffers, Message &error) {
  const dlc_variant_info *closest = buffers.model.variants;
  uint64_t misfit = 0;
  for (uint64_t v = 0; v < buffers.model.variant_count; ++v) {
    const dlc_variant_info *variant = buffers.model.variants + v;
    uint64_t fitting = buffers.countFitting(*variant);
    if (fitting == buffers.size())
      return variant;
    if (fitting > misfit) {
      closest = variant;
      misfit = fitting;
    }
  }
  error.fail(DLC_BAD_ARGUMENT, "%s '%s' is ", buffers.role(misfit),
             closest->tensors[misfit].name);
  appendType(error, buffers[misfit]);
  error.append(", but the model has ");
  appendType(error, closest->tensors[misfit]);
  return nullptr;
}

dlc_status checkAddresses(const Buffers &buffers,
                          const dlc_tensor_info *tensors, Message &error) {
  auto start = [&](uint64_t i) {
    return reinterpret_cast<uintptr_t>(buffers[i].data);
  };
  for (uint64_t i = 0; i < buffers.size(); ++i) {
    if (!tensors[i].bytes)
      continue;
    if (!start(i) || start(i) % elementType(tensors[i].type).bytes)
      return error.fail(DLC_BAD_ARGUMENT, "%s '%s' is null or misaligned",
                        buffers.role(i), tensors[i].name);
    for (uint64_t j = 0; !buffers.isInput(i) && j < i; ++j)
      if (start(i) < start(j) + tensors[j].bytes &&
          start(j) < start(i) + tensors[i].bytes && tensors[j].bytes)
        return error.fail(DLC_BAD_ARGUMENT, "output '%s' overlaps %s '%s'",
                          tensors[i].name, buffers.role(j), tensors[j].name);
  }
  return DLC_OK;
}

} // namespace

dlc_status dlc_model_prepare(const dlc_model *model, dlc_context *context,
                             uint64_t variant) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  if (!model || variant >= model->info->variant_count)
    return context->error.fail(DLC_BAD_ARGUMENT,
                               "the model is null or lacks that variant");
  const dlc_model_info &info = *model->info;
  MemoryNeed need =
      memoryNeed(info, info.variants[variant], context->pool->threads);
  if (dlc_status status = context->limits.admit(need.total(), context->error))
    return status;
  // A checked run has a workspace of its own.
  Mapping &workspace = context->workspace;
  bool ready = context->checked ||
               (workspace.data() && workspace.size() >= need.workspace) ||
               workspace.allocate(need.workspace);
  if (!ready ||
      !context->addresses.reserve(info.input_count + info.output_count + 1))
    return context->error.fail(
        DLC_OUT_OF_MEMORY, "cannot allocate a workspace of %" PRIu64 " bytes",
        need.workspace);
  return DLC_OK;
}

dlc_status dlc_model_run(const dlc_model *model, dlc_context *context,
                         const dlc_buffer *inputs, const dlc_buffer *outputs) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  Message &error = context->error;
  if (!model || (!inputs && model->info->input_count) ||
      (!outputs && model->info->output_count))
    return error.fail(DLC_BAD_ARGUMENT, "an argument is null");
  const dlc_model_info &info = *model->info;
  Buffers buffers{info, inputs, outputs};
  const dlc_variant_info *variant = findVariant(buffers, error);
  if (!variant)
    return DLC_BAD_ARGUMENT;
  if (dlc_status status = checkAddresses(buffers, variant->tensors, error))
    return status;
  if (dlc_status status =
          dlc_model_prepare(model, context, variant - info.variants))
    return status;

  for (uint64_t i = 0; i < buffers.size(); ++i)
    context->addresses[i] = buffers[i].data;
  // The workspace was sized for this pool and no other.
  context->runOptions.pool = context->pool;
  if (context->checked)
    return runChecked(*model, *variant, *context);
  dlc_status status =
      info.run(variant, &context->runOptions, model->weights,
               context->workspace.data(), context->addresses.data());
  return status ? error.fail(status, "%s", dlc_status_text(status)) : DLC_OK;
}
