#include "Job.h"

#include "Slices.h"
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

/// Finds what it can before the time is spent on compiling.
Error checkFeeds(const Signature &signature, const JobOptions &options) {
  for (const std::string &name : make_first_range(options.graph.shapes)) {
    if (findNamed(signature.inputs, name))
      continue;
    std::vector<std::string> known;
    for (const InputSignature &input : signature.inputs)
      if (!input.hasDefault)
        known.push_back("'" + input.name + "'");
    return userError("{0} has no input '{1}'; it takes {2}", options.model,
                     name, known.empty() ? "none" : join(known, ", "));
  }
  for (const InputSignature &input : signature.inputs) {
    const HostTensor *feed = findNamed(options.feeds, input.name);
    if (input.decidesShapes && !feed)
      continue;
    auto given = options.graph.shapes.find(input.name);
    bool hasShape = given != options.graph.shapes.end();
    if (!feed && !options.randomInputs && (!input.hasDefault || hasShape))
      return userError("input '{0}' has no value: give --input {0}=FILE.npy, "
                       "--inputs FILE.npz or --random-inputs",
                       input.name);
    if (feed && feed->type != input.type)
      return userError("input '{0}' is {1}, but {2} takes {3}", input.name,
                       runtime::elementType(feed->type).name, options.model,
                       runtime::elementType(input.type).name);
    if (hasShape && input.shape && !equal(given->second, *input.shape))
      return userError("input '{0}' has shape {1}, but {2} takes {3}",
                       input.name, listText(given->second), options.model,
                       listText(*input.shape));
  }
  return Error::success();
}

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

/// What the inputs and the flags say, and else the highest of `variant`. The
/// bounds are at their lowest, until a search chooses them.
std::vector<int64_t> sizesFor(const ModelDescription &model,
                              const VariantDescription &variant,
                              const JobOptions &options) {
  std::vector<int64_t> sizes = variant.dims;
  for (auto [name, range, size] : zip(model.dimNames, variant.ranges, sizes)) {
    if (range.input < 0) {
      size = range.lowest;
      continue;
    }
    auto given = options.graph.shapes.find(variant.inputs[range.input].name);
    if (auto chosen = options.chosenSizes.find(name);
        chosen != options.chosenSizes.end())
      size = chosen->second;
    else if (given != options.graph.shapes.end() &&
             range.axis < std::ssize(given->second))
      size = given->second[range.axis];
  }
  return sizes;
}

std::string sizesText(const ModelDescription &model,
                      const VariantDescription &variant) {
  std::vector<std::string> sizes;
  for (auto [dim, name, size] : enumerate(model.dimNames, variant.dims))
    sizes.push_back(
        name + "=" +
        rangeText({variant.ranges.empty() ? size : variant.ranges[dim].lowest,
                   size}));
  return join(sizes, " ");
}

Expected<VariantDescription> tryVariant(Executable &executable,
                                        const VariantDescription &variant,
                                        const JobOptions &options) {
  const ModelDescription &model = executable.describe();
  if (Error error = checkFeeds(Signature::of(variant), options))
    return error;
  VariantDescription sized;
  if (Status status =
          executable.atSizes(sizesFor(model, variant, options), sized);
      status.failed())
    return userError("{0}: {1}", options.model, status.message);
  for (auto [name, size] : zip_equal(model.dimNames, sized.dims))
    if (auto wanted = options.chosenSizes.find(name);
        wanted != options.chosenSizes.end() && wanted->second != size)
      return userError("{0} lacks {1}={2}", options.model, name,
                       wanted->second);
  Error misfit = checkFeeds(Signature::of(sized), options);
  if (!misfit)
    return sized;
  if (variant.ranges.empty())
    return misfit;
  return userError("{0} at {1}{2}", toString(std::move(misfit)),
                   sizesText(model, sized),
                   options.randomInputs ? " (--at chooses sizes)" : "");
}

/// The first variant that has the sizes asked for, at those sizes.
Expected<VariantDescription> chooseVariant(Executable &executable,
                                           const JobOptions &options) {
  const ModelDescription &model = executable.describe();
  for (const std::string &name : make_first_range(options.chosenSizes))
    if (!is_contained(model.dimNames, name))
      return userError("{0} has no dimension '{1}'{2}", options.model, name,
                       options.isSharedObject() ? "" : " with a range");
  std::string firstMisfit;
  std::vector<std::string> compiled;
  for (const VariantDescription &variant : model.variants) {
    Expected<VariantDescription> sized =
        tryVariant(executable, variant, options);
    if (sized)
      return sized;
    std::string misfit = toString(sized.takeError());
    if (firstMisfit.empty())
      firstMisfit = misfit;
    compiled.push_back(sizesText(model, variant));
  }
  if (model.dimNames.empty())
    return userError("{0}", firstMisfit);
  return userError("{0}; it was compiled for {1}", firstMisfit,
                   join(compiled, ", "));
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
  // The code serves any size of a bound, so that the cache has one entry.
  int64_t largest = 0;
  for (int64_t size : make_second_range(options.graph.bounds))
    largest = std::max(largest, size);
  graph->bounds = {{"", options.widensBounds || largest > kWideBound
                            ? kWidestBound
                            : kWideBound}};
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
  for (const TensorDescription &input : variant.inputs) {
    if (const HostTensor *feed = findNamed(options.feeds, input.name))
      inputs.push_back(*feed);
    else
      inputs.emplace_back(input).fillRandomly(seed);
  }
  allocateOutputs();
  return Error::success();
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
  return run(
      {.observe = [&](int64_t launch, const void *) { afterLaunch(launch); }});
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
