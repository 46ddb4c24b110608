// An executable that the runtime library loads into this process.
#include "Session.h"

#include <algorithm>
#include <ctime>

namespace dlc {
namespace {

int64_t coarseMilliseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

/// Passes launches on to a call's two callbacks.
struct Watcher {
  const Call &call;
  bool isGpu;
  /// The buffers of the inputs that outputs may update, sorted.
  std::vector<const void *> updated;
  /// Once an input has been overwritten, only the whole run leaves it whole.
  bool mustFinish = false;
  int64_t lastAsked = coarseMilliseconds();

  static int afterLaunch(void *self, int64_t launch, const void *result) {
    auto &[call, isGpu, updated, mustFinish, lastAsked] =
        *static_cast<Watcher *>(self);
    mustFinish |= std::ranges::binary_search(updated, result);
    // What a GPU launches more than once has no bytes to observe.
    std::vector<char> copy(isGpu && launch >= 0 ? call.bytesToObserve(launch, 0)
                                                : 0);
    if (!copy.empty()) {
      if (!runtime::readResult(copy.data(), result, copy.size()))
        return true;
      result = copy.data();
    }
    if (call.observe && launch >= 0)
      call.observe(launch, result);
    if (!call.isInterrupted || mustFinish ||
        coarseMilliseconds() - lastAsked < kInterruptMilliseconds)
      return false;
    lastAsked = coarseMilliseconds();
    return call.isInterrupted();
  }
};

class InProcess : public Executable {
public:
  InProcess(std::shared_ptr<Session> owner, dlc_model *model)
      : session(std::move(owner)), model(model, dlc_model_destroy),
        info(*dlc_model_describe(model)) {
    description = {info.target,
                   info.manifest,
                   session->settings.threads,
                   {info.dim_names, info.dim_names + info.dim_count}};
    description.stateCount = runtime::stateCount(info);
    if (const dlc_flow_model_info *flow = dlc_flow_of(&info)) {
      description.boundCount = flow->bound_count;
      description.measures = flow->measures != 0;
    }
    for (uint64_t number = 0; number < info.variant_count; ++number) {
      VariantDescription &described = description.variants.emplace_back(
          describeVariant(runtime::wholeVariant(info, number)));
      if (const dlc_ranged_model_info *ranged = dlc_ranges_of(&info))
        described.ranges.assign(ranged->ranges + number * info.dim_count,
                                ranged->ranges + (number + 1) * info.dim_count);
    }
  }

  Status atSizes(std::span<const int64_t> dims,
                 VariantDescription &described) override {
    return session->withContext([&](dlc_context *context) {
      const dlc_sized_variant *sized = nullptr;
      dlc_status status =
          dlc_model_describe_shaped(model.get(), context, dims.data(), &sized);
      if (status == DLC_OK)
        described = describeVariant(*sized);
      return status;
    });
  }

  Status prepare(const VariantDescription &sized) override {
    return session->withContext([&](dlc_context *context) {
      return dlc_model_prepare_shaped(model.get(), context, sized.dims.data());
    });
  }

  Status run(const Call &call) override {
    Watcher watcher{call, info.device_code != nullptr};
    for (uint64_t output = 0; output < info.output_count; ++output)
      if (int64_t input = dlc_input_updated_by(&info, output); input >= 0)
        watcher.updated.push_back(call.buffers[input]);
    std::ranges::sort(watcher.updated);
    bool isWatched = call.observe || call.isInterrupted;
    return start(call, isWatched ? &watcher : nullptr, dlc_model_run);
  }

  Status enqueue(const Call &call, void *stream, dlc_event *&event) override {
    return start(call, nullptr, dlc_model_enqueue, stream, &event);
  }

private:
  template <typename Function, typename... More>
  Status start(const Call &call, Watcher *watcher, Function function,
               More... more) {
    std::vector<dlc_buffer> buffers;
    buffers.reserve(info.input_count + info.output_count);
    for (const auto *group : {&call.variant->inputs, &call.variant->outputs})
      for (const TensorDescription &tensor : *group)
        buffers.push_back({call.buffers[buffers.size()], tensor.type,
                           tensor.shape.size(), tensor.shape.data()});
    std::vector<int64_t *> shapes;
    if (call.outcome) {
      call.outcome->shapes.clear();
      for (const TensorDescription &output : call.variant->outputs)
        shapes.push_back(
            call.outcome->shapes.emplace_back(output.shape).data());
    }
    dlc_outcome outcome{sizeof outcome, shapes.data(), nullptr, -1};
    Status status = session->withContext([&](dlc_context *context) {
      if (dlc_status failure = dlc_context_set_bounds(
              context, call.variant->dims.data() + description.firstBound(),
              description.boundCount))
        return failure;
      dlc_run_options &options = *dlc_context_run_options(context);
      options.seed = call.seed;
      options.step = call.step;
      options.first_sample = call.firstSample;
      options.observer = watcher ? Watcher::afterLaunch : nullptr;
      options.observer_self = watcher;
      options.observes_progress =
          !call.observe || (call.observesTimes && !info.device_code);
      options.outcome = call.outcome ? &outcome : nullptr;
      return function(model.get(), context, buffers.data(),
                      buffers.data() + info.input_count, more...);
    });
    if (call.outcome) {
      call.outcome->bound = outcome.bound;
      call.outcome->needed = outcome.needed;
    }
    return status;
  }

  VariantDescription describeVariant(const dlc_sized_variant &sized) const {
    const dlc_variant_info &variant = sized.variant;
    VariantDescription described{
        .dims = {variant.dims, variant.dims + info.dim_count},
        .memory = runtime::memoryNeed(info, sized, description.threads),
        .number = sized.number};
    for (const dlc_tensor_info &tensor :
         std::span(variant.tensors, info.input_count + info.output_count))
      (described.inputs.size() < info.input_count ? described.inputs
                                                  : described.outputs)
          .push_back({tensor.name,
                      tensor.type,
                      {tensor.shape, tensor.shape + tensor.rank}});
    return described;
  }

  std::shared_ptr<Session> session;
  std::unique_ptr<dlc_model, void (*)(dlc_model *)> model;
  const dlc_model_info &info;
};

} // namespace

Status openInProcess(const std::shared_ptr<Session> &session,
                     const ModelLocation &location,
                     std::unique_ptr<Executable> &executable) {
  dlc_model *model = nullptr;
  Status status = session->withContext([&](dlc_context *context) {
    return dlc_model_load(
        context, location.model.c_str(),
        location.weights.empty() ? nullptr : location.weights.c_str(), &model);
  });
  if (!status.failed())
    executable = std::make_unique<InProcess>(session, model);
  return status;
}

} // namespace dlc
