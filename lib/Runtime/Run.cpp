// Checks a call's buffers, finds its variant and runs it.
#include "Run.h"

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

/// Leaves `sizes` at the first variant that fits. If there is none, a refusal
/// of the sizes says most, and else the first misfit of the one that came
/// closest.
dlc_status findVariant(const dlc_model &model, const Buffers &buffers,
                       const int64_t *bounds, Sizes &sizes, Message &error) {
  if (sizes.hasBounds(model, bounds) &&
      buffers.countFitting(sizes->variant) == buffers.size())
    return DLC_OK;
  dlc_status refusal = DLC_OK;
  uint64_t closest = 0, misfit = 0;
  for (uint64_t v = 0; v < buffers.model.variant_count; ++v) {
    if (dlc_status status =
            sizes.readOff(model, v, buffers.inputs, bounds, error)) {
      refusal = status;
      continue;
    }
    uint64_t fitting = buffers.countFitting(sizes->variant);
    if (fitting == buffers.size())
      return DLC_OK;
    if (fitting > misfit) {
      closest = v;
      misfit = fitting;
    }
  }
  if (dlc_status status =
          refusal
              ? refusal
              : sizes.readOff(model, closest, buffers.inputs, bounds, error))
    return status;
  const dlc_tensor_info &expected = sizes->variant.tensors[misfit];
  error.fail(DLC_BAD_ARGUMENT, "%s '%s' is ", buffers.role(misfit),
             expected.name);
  appendType(error, buffers[misfit]);
  error.append(", but the model has ");
  appendType(error, expected);
  return DLC_BAD_ARGUMENT;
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
          start(j) < start(i) + tensors[i].bytes && tensors[j].bytes &&
          !(start(i) == start(j) &&
            dlc_input_updated_by(&buffers.model,
                                 i - buffers.model.input_count) == int64_t(j)))
        return error.fail(DLC_BAD_ARGUMENT, "output '%s' overlaps %s '%s'",
                          tensors[i].name, buffers.role(j), tensors[j].name);
  }
  return DLC_OK;
}

} // namespace

dlc_status dlc::runtime::prepare(const dlc_model &model,
                                 const dlc_sized_variant &sized,
                                 dlc_context &context, Message &error) {
  MemoryNeed need = memoryNeed(*model.info, sized, context.pool->threads);
  // How much a GPU has left is for its driver to say.
  bool isGpu = model.info->device_code;
  MemoryLimits limits =
      isGpu ? MemoryLimits{context.limits.user} : context.limits;
  if (dlc_status status = limits.admit(need.total(), error))
    return status;
  if (isGpu)
    return context.gpu.prepare(model, sized, error);
  // A larger workspace is kept only while the limits leave room for it.
  Mapping &workspace = context.workspace;
  bool fits =
      workspace.data() && workspace.size() >= need.workspace &&
      workspace.size() - need.workspace <= limits.tightest() - need.total();
  // A checked run has a workspace of its own.
  if (context.checked || fits || workspace.allocate(need.workspace))
    return DLC_OK;
  return error.fail(DLC_OUT_OF_MEMORY,
                    "cannot allocate a workspace of %" PRIu64 " bytes",
                    need.workspace);
}

static dlc_status reserveBuffers(Run &run, const dlc_model_info &info,
                                 Message &error) {
  return run.buffers.reserve(info.input_count + info.output_count + 1)
             ? DLC_OK
             : error.fail(DLC_OUT_OF_MEMORY, "not enough memory");
}

dlc_status Run::bind(const dlc_model *given, dlc_context &context,
                     const dlc_buffer *inputs, const dlc_buffer *outputs) {
  Message &error = context.error;
  model = given;
  if (!model || (!inputs && model->info->input_count) ||
      (!outputs && model->info->output_count))
    return error.fail(DLC_BAD_ARGUMENT, "an argument is null");
  Buffers all{*model->info, inputs, outputs};
  uint64_t count = boundCount(*model->info);
  if (count && context.boundCount && count != context.boundCount)
    return error.fail(DLC_BAD_ARGUMENT,
                      "the context has %" PRIu64
                      " bounds, but the model takes %" PRIu64,
                      context.boundCount, count);
  if (dlc_outcome *outcome = context.runOptions.outcome) {
    if (outcome->size < sizeof *outcome)
      return error.fail(DLC_BAD_ARGUMENT, "the outcome's size is not set");
    *outcome = {outcome->size, outcome->shapes, nullptr, -1, 0};
  }
  const int64_t *bounds = context.boundCount ? context.bounds.data() : nullptr;
  if (dlc_status status = findVariant(*model, all, bounds, sizes, error)) {
    if (status == DLC_UNSUPPORTED_SHAPE && context.runOptions.outcome)
      context.runOptions.outcome->refusal = sizes.refusal;
    return status;
  }
  if (dlc_status status = checkAddresses(all, sizes->variant.tensors, error))
    return status;
  if (dlc_status status = reserveBuffers(*this, *model->info, error))
    return status;
  for (uint64_t i = 0; i < all.size(); ++i)
    buffers[i] = all[i].data;
  options = context.runOptions;
  // The workspace is sized for this pool and no other.
  options.pool = context.pool;
  if (!options.outcome)
    options.outcome = &ownOutcome;
  ownOutcome.refusal = nullptr;
  // An older model's own code may not know of outcomes.
  for (uint64_t i = 0; !dlc_flow_of(model->info) && options.outcome->shapes &&
                       i < model->info->output_count;
       ++i)
    if (int64_t *shape = options.outcome->shapes[i])
      std::copy_n(outputs[i].shape, outputs[i].rank, shape);
  return DLC_OK;
}

dlc_status Run::explain(dlc_status status, Message &error) const {
  const dlc_outcome &outcome = *options.outcome;
  if (status == DLC_OK)
    return status;
  error.fail(status, "%s",
             outcome.refusal ? outcome.refusal : dlc_status_text(status));
  if (status == DLC_BOUND_PASSED) {
    const dlc_model_info &info = *model->info;
    uint64_t dim = info.dim_count - boundCount(info) + outcome.bound;
    error.append("; the bound '%s' is %" PRId64 ", but must be %" PRId64
                 " or more",
                 info.dim_names[dim], sizes->variant.dims[dim], outcome.needed);
  }
  return status;
}

dlc_status Run::execute(dlc_context &context, Message &error) const {
  if (dlc_status status = prepare(*model, *sizes, context, error))
    return status;
  if (model->info->device_code)
    return context.gpu.runAndWait(*this, error);
  if (context.checked)
    return runChecked(*this, context, error);
  return explain(model->info->run(&sizes->variant, &options, model->weights,
                                  context.workspace.data(), buffers.data()),
                 error);
}

dlc_status dlc_model_prepare(const dlc_model *model, dlc_context *context,
                             uint64_t variant) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  Message &error = context->error;
  if (!model || variant >= model->info->variant_count)
    return error.fail(DLC_BAD_ARGUMENT,
                      "the model is null or lacks that variant");
  finishSubmitted(*context);
  if (dlc_status status = reserveBuffers(context->run, *model->info, error))
    return status;
  return prepare(*model, wholeVariant(*model->info, variant), *context, error);
}

dlc_status dlc_model_prepare_shaped(const dlc_model *model,
                                    dlc_context *context, const int64_t *dims) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  Message &error = context->error;
  if (!model || (!dims && model->info->dim_count))
    return error.fail(DLC_BAD_ARGUMENT, "an argument is null");
  finishSubmitted(*context);
  Run &run = context->run;
  if (dlc_status status = run.sizes.setTo(*model, dims, error))
    return status;
  if (dlc_status status = reserveBuffers(run, *model->info, error))
    return status;
  return prepare(*model, *run.sizes, *context, error);
}

dlc_status dlc_model_run(const dlc_model *model, dlc_context *context,
                         const dlc_buffer *inputs, const dlc_buffer *outputs) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  finishSubmitted(*context);
  if (dlc_status status = context->run.bind(model, *context, inputs, outputs))
    return status;
  return context->run.execute(*context, context->error);
}
