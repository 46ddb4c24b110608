#include "Job.h"

#include "Slices.h"
#include "Variants.h"
#include "dlc/Dialect/Dialect.h"
#include "dlc/Driver/ModelFiles.h"
#include "dlc/Driver/ReferenceExecutable.h"
#include "dlc/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"

using namespace llvm;

namespace dlc {
namespace {

Error bindFeedShapes(JobOptions &options) {
  for (const HostTensor &feed : options.feeds) {
    if (findNamed(options.feeds, feed.name) != &feed)
      return userError("input '{0}' is given twice", feed.name);
    auto [entry, isNew] = options.graph.shapes.try_emplace(
        feed.name, feed.shape.begin(), feed.shape.end());
    if (!equal(entry->second, feed.shape))
      return userError("input '{0}' has shape {1}, but --shape says {2}",
                       feed.name, listText(feed.shape),
                       listText(entry->second));
  }
  return Error::success();
}

/// A fed input that decides shapes is compiled into the model.
Expected<GraphOptions> bindFeedValues(const Signature &signature,
                                      const JobOptions &options) {
  GraphOptions graph = options.graph;
  for (const HostTensor &feed : options.feeds) {
    if (!findNamed(signature.inputs, feed.name)->decidesShapes)
      continue;
    bool isFloat =
        StringRef("fV").contains(runtime::elementType(feed.type).kind);
    std::vector<std::string> words;
    for (size_t index = 0; index < feed.size(); ++index)
      words.push_back(
          isFloat || feed.type == DLC_BOOL
              ? formatv("{0}", format("%.17g", feed.at(index))).str()
              : feed.format(index));
    if (!graph.values.try_emplace(feed.name, join(words, ",")).second)
      return userError("input '{0}' is given twice", feed.name);
  }
  return graph;
}

} // namespace

bool JobOptions::isSharedObject() const { return isSharedObjectFile(model); }

Expected<Job> Job::open(JobOptions options) {
  Job job;
  job.model = options.model;
  job.seed = options.seed;
  job.step = options.step;
  job.given = options;
  if (Error error = bindFeedShapes(options))
    return error;
  if (Error error = options.isSharedObject() ? job.loadSharedObject(options)
                                             : job.loadSource(options))
    return error;
  if (Error error = job.allocate(options))
    return error;
  return job;
}

Expected<std::vector<std::string>> Job::inputNames(const JobOptions &options) {
  Signature signature;
  if (options.isSharedObject()) {
    Expected<ModelLocation> location = locateSharedObject(options.model);
    if (!location)
      return location.takeError();
    Job job;
    if (Status status = job.load(*location, options); status.failed())
      return userError("{0}", status.message);
    signature = Signature::of(job.description().variants.front());
  } else {
    Expected<CachedSource> source = openSource(options.model);
    if (!source)
      return source.takeError();
    signature = source->signature();
  }
  std::vector<std::string> names;
  for (const InputSignature &input : signature.inputs)
    names.push_back(input.name);
  return names;
}

Error Job::loadSharedObject(JobOptions options) {
  if (!options.graph.ranges.empty())
    return userError("{0} is compiled, so --dim cannot give it a range", model);
  options.chosenSizes.merge(options.graph.dims);
  if (!options.graph.values.empty())
    return userError("{0} is compiled, so --value cannot change it", model);
  if (!options.graph.state.empty())
    return userError("{0} is compiled, so --state cannot change it", model);
  if (!options.graph.exposedNodes.empty())
    return userError("--dump needs the source of {0}", model);
  Expected<ModelLocation> location = locateSharedObject(model);
  if (!location)
    return location.takeError();
  if (Status status = load(*location, options); status.failed())
    return userError("{0}", status.message);
  return chooseVariant(*executable, options).moveInto(variant);
}

Error Job::loadSource(JobOptions options) {
  Expected<CachedSource> source = openSource(model);
  if (!source)
    return source.takeError();
  if (Error error = checkFeeds(source->signature(), options))
    return error;
  Expected<GraphOptions> graph = bindFeedValues(source->signature(), options);
  if (!graph)
    return graph.takeError();
  for (const auto &[name, range] : source->signature().ranges)
    if (!graph->dims.contains(name))
      graph->ranges.try_emplace(name, range);
  // One entry of the cache serves any size of the bounds that have no flag.
  int64_t &others = graph->bounds[""];
  others =
      options.widensBounds || others > kWideBound ? kWidestBound : kWideBound;
  Status status;
  for (Storage storage : {Storage::Shared, Storage::Private}) {
    auto artifact = compileSource(*source, *graph, options.target, storage);
    if (!artifact)
      return artifact.takeError();
    status = load(artifact->location, options);
    if (!artifact->temporaryDirectory.empty())
      std::ignore = sys::fs::remove_directories(artifact->temporaryDirectory);
    if (status.code != DLC_BAD_FILE)
      break;
  }
  if (status.failed())
    return userError("{0}", status.message);
  // Inputs that decide shapes have become constants.
  std::erase_if(options.graph.shapes, [&](const auto &given) {
    return !findNamed(description().variants.front().inputs, given.first);
  });
  return chooseVariant(*executable, options).moveInto(variant);
}

Status Job::load(const ModelLocation &location, const JobOptions &options) {
  RunSettings settings{static_cast<int>(options.threads), options.checked,
                       options.memoryLimit, static_cast<int>(options.device)};
  bool isReference = isMlirFile(location.model);
  isInProcess = isReference || location.server.empty();
  return isReference
             ? openReference(location.model, settings, executable)
             : openExecutable(createSession(settings), location, executable);
}

Error Job::allocate(const JobOptions &options) {
  if (Error error = checkBoundNames(
          ArrayRef(description().dimNames).take_back(description().boundCount),
          options.graph.bounds))
    return userError("{0}: {1}", model, toString(std::move(error)));
  search = std::make_unique<BoundSearch>(*executable, variant.dims,
                                         options.graph.bounds);
  if (Status status = search->start(variant); status.failed())
    return userError("{0}: {1}", model, status.message);
  for (const TensorDescription &input :
       ArrayRef(variant.inputs).drop_back(description().stateCount)) {
    if (const HostTensor *feed = findNamed(options.feeds, input.name))
      inputs.push_back(*feed);
    else
      inputs.emplace_back(input).fillRandomly(seed);
  }
  allocateOutputs();
  return addState(options);
}

Error Job::addState(const JobOptions &options) {
  size_t count = description().stateCount;
  if (count == 0 && !options.stateFile.empty())
    return userError("--state-file needs a model with --state");
  for (const TensorDescription &input :
       ArrayRef(variant.inputs).take_back(count)) {
    const HostTensor *saved = findNamed(options.state, input.name);
    if (options.state.empty())
      std::fill_n(inputs.emplace_back(input).data(), input.bytes(), 0);
    else if (saved && saved->shape == input.shape &&
             saved->type == input.type && options.state.size() == count)
      inputs.push_back(*saved);
    else
      return userError(
          "{0} is not the state of {1} at these sizes, which has '{2}' as {3}",
          options.stateFile, model, input.name, formatType(input));
  }
  return Error::success();
}

std::vector<HostTensor> Job::nextState() const {
  size_t count = description().stateCount;
  std::vector<HostTensor> state = ArrayRef(outputs).take_back(count);
  for (auto [next, input] : zip_equal(state, ArrayRef(inputs).take_back(count)))
    next.name = input.name;
  return state;
}

void Job::allocateOutputs() {
  outputs.clear();
  for (const TensorDescription &output : variant.outputs)
    outputs.emplace_back(output);
}

Status Job::attempt(Call call, Outcome &outcome) {
  SmallVector<void *> buffers;
  for (const HostTensor &tensor : concat<const HostTensor>(inputs, outputs))
    buffers.push_back(tensor.data());
  call.variant = &variant;
  call.buffers = buffers.data();
  call.seed = seed;
  call.step = step;
  call.outcome = description().measures ? &outcome : nullptr;
  Status status = executable->run(call);
  if (!status.failed())
    for (auto [output, shape] : zip(outputs, outcome.shapes))
      output.shape = shape;
  return status;
}

Error Job::run(const Call &call) {
  Outcome outcome;
  if (Status status = attempt(call, outcome); status.failed())
    return userError("{0}: {1}", model, status.message);
  return Error::success();
}

bool Job::canWiden(const Outcome &outcome) const {
  const std::string &name =
      description().dimNames[description().firstBound() + outcome.bound];
  return outcome.needed > kWideBound && !given.widensBounds &&
         !given.isSharedObject() && !given.graph.bounds.contains("") &&
         !given.graph.bounds.contains(name);
}

Error Job::run() {
  while (search) {
    Outcome outcome;
    Status status = attempt({}, outcome);
    if (!status.failed()) {
      search.reset();
      return Error::success();
    }
    status = search->retry(std::move(status), outcome, variant);
    if (status.code == DLC_BOUND_PASSED && canWiden(outcome)) {
      given.widensBounds = true;
      if (Error error = open(given).moveInto(*this))
        return error;
    } else if (status.failed()) {
      return userError("{0}: {1}", model, status.message);
    } else {
      allocateOutputs();
    }
  }
  return run(Call{});
}

Error Job::settleBounds() {
  return search && description().boundCount != 0 ? run() : Error::success();
}

Error Job::runAndListen(const LaunchListener &afterLaunch) {
  return run({.observe =
                  [&](int64_t launch, const void *result) {
                    afterLaunch(launch, !result && runsInProcess());
                  },
              .observesTimes = true});
}

Error Job::runAndObserve(const ValueListener &onValue) {
  if (Error error = settleBounds())
    return error;
  Expected<std::vector<Launch>> all = launches();
  if (!all)
    return all.takeError();
  std::vector<SlicedValue> values(all->begin(), all->end());
  std::vector<std::vector<uint64_t>> bytes;
  for (const SlicedValue &value : values)
    bytes.push_back(value.sliceBytes());
  auto observe = [&](int64_t launch, const void *result) {
    if (std::optional<HostTensor> whole = values[launch].add(result))
      onValue((*all)[launch].op, *whole);
  };
  return run({.observe = observe, .observedBytes = bytes});
}

Expected<std::vector<Launch>> Job::launches() const {
  return readLaunches(description().manifest, variant.number, variant.dims);
}

} // namespace dlc
