#include "Tool.h"

#include "Progress.h"
#include "dlc/Dialect/Dialect.h"
#include "dlc/Runtime/runtime.h"
#include "dlc/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"

#include <csignal>

using namespace llvm;

namespace dlc {

static Expected<std::vector<SizeRange>> parseRanges(StringRef text) {
  if (text.empty())
    return userError("expected a size");
  std::set<std::pair<int64_t, int64_t>> widthsAndStarts;
  for (StringRef item : split(text, ',')) {
    auto [first, last] =
        item.contains("..") ? item.split("..") : std::pair(item, item);
    int64_t lowest = 0, highest = 0;
    if (first.getAsInteger(10, lowest) || last.getAsInteger(10, highest) ||
        lowest < 0)
      return userError("expected sizes like 1,8,32 or a range like 1..64");
    if (highest < lowest)
      return userError("the range {0} is empty", item);
    if (highest > lowest && highest > kMaxElements)
      return userError("a range may reach {0} at most", kMaxElements);
    widthsAndStarts.emplace(highest - lowest, lowest);
  }
  std::vector<SizeRange> ranges;
  for (auto [width, lowest] : widthsAndStarts)
    ranges.push_back({lowest, lowest + width});
  return ranges;
}

/// An error's text, with the way on where the flags offer one.
static std::string explain(Error error) {
  return toString(
      handleErrors(std::move(error), [](const NeedsFixedSizes &need) {
        std::vector<std::string> flags;
        for (const std::string &name : need.dims)
          flags.push_back("--dim " + name + "=SIZE");
        return userError(
            "{0}; give a size, or a list of sizes, in place of the "
            "range: {1}",
            need.text, join(flags, " "));
      }));
}

void bindDim(GraphOptions &graph, const std::string &name, SizeRange range) {
  graph.dims.erase(name);
  graph.ranges.erase(name);
  if (range.lowest == range.highest)
    graph.dims[name] = range.lowest;
  else
    graph.ranges[name] = range;
}

void ModelFlags::addTo(Flags &flags) {
  flags.add("--target=T",
            "host (the default), reference, x86-64-v3,\n"
            "x86-64-v4, aarch64-neon, aarch64-sve, sm_80\n"
            "or sm_90; a CPU's may end in +vnni, +dotprod\n"
            "or +i8mm",
            target);
  flags.add("--shape NAME=1x3x224x224", "the shape of an input",
            [this](StringRef text) -> Error {
              auto binding = splitBinding(text);
              if (!binding)
                return binding.takeError();
              return parseSizes(binding->second, 'x')
                  .moveInto(graph.shapes[binding->first]);
            });
  flags.add("--dim NAME=1..64",
            "a size or a range for a symbolic dimension.\n"
            "For a list, as in 1,8,16..64, an object\n"
            "holds a variant for each item",
            [this](StringRef text) -> Error {
              auto binding = splitBinding(text);
              if (!binding)
                return binding.takeError();
              if (is_contained(make_first_range(dimLists), binding->first))
                return userError("that dimension has its sizes already");
              auto ranges = parseRanges(binding->second);
              if (!ranges)
                return ranges.takeError();
              dimLists.emplace_back(binding->first, *ranges);
              return Error::success();
            });
  flags.add("--bound [NAME=]N",
            "the most that a size which depends on data\n"
            "may be; without a name, for all the others",
            [this](StringRef text) -> Error {
              auto [name, size] = text.contains('=')
                                      ? text.rsplit('=')
                                      : std::pair(StringRef(), text);
              auto [place, isNew] = graph.bounds.try_emplace(name.str());
              if (!isNew)
                return userError("that bound has its size already");
              if (size.getAsInteger(10, place->second) || place->second < 1 ||
                  place->second > kMaxElements)
                return userError("expected a size from 1 to {0}", kMaxElements);
              return Error::success();
            });
  flags.add("--at NAME=8",
            "the size within a range for which memory is\n"
            "counted, or random inputs are drawn",
            [this](StringRef text) -> Error {
              auto binding = splitBinding(text);
              if (!binding)
                return binding.takeError();
              int64_t &size = chosenSizes[binding->first];
              if (binding->second.getAsInteger(10, size) || size < 0)
                return userError("expected one size");
              return Error::success();
            });
  flags.add("--value NAME=2,3", "the elements of an input that decides a shape",
            [this](StringRef text) -> Error {
              auto binding = splitBinding(text);
              if (!binding)
                return binding.takeError();
              graph.values[binding->first] = binding->second;
              return Error::success();
            });
  flags.add(
      "--state INPUT=OUTPUT", "keep an output as the next call's input",
      [this](StringRef text) -> Error {
        auto binding = splitBinding(text);
        if (!binding)
          return binding.takeError();
        if (!graph.state.try_emplace(binding->first, binding->second).second)
          return userError("that input has its output already");
        return Error::success();
      });
  flags.add("--conv-algorithm=A", "auto (the default), or direct: no Winograd",
            [this](StringRef algorithm) -> Error {
              graph.directConvolutions = algorithm == "direct";
              if (algorithm != "direct" && algorithm != "auto")
                return userError("expected auto or direct");
              return Error::success();
            });
  flags.add("--dynamic-range=R",
            "of DynamicQuantizeLinear: tensor (the default), or row",
            [this](StringRef range) -> Error {
              graph.quantizesByRow = range == "row";
              if (range != "row" && range != "tensor")
                return userError("expected tensor or row");
              return Error::success();
            });
  flags.add("--threads=N", "by default, one for each usable CPU", threads, 1,
            DLC_MAX_THREADS);
  flags.add("--memory-limit=SIZE", "refuse a run that needs more, as in 512M",
            [this](StringRef text) -> Error {
              memoryLimit = parseByteSize(text).value_or(0);
              return memoryLimit ? Error::success()
                                 : userError("expected a size like 512M or 2G");
            });
}

Error ModelFlags::bindSingleDims(StringRef use) {
  for (const auto &[name, sizes] : dimLists) {
    if (sizes.size() > 1)
      return userError("--dim {0} lists {1} sizes, but {2} takes one", name,
                       sizes.size(), use);
    bindDim(graph, name, sizes.front());
  }
  return Error::success();
}

int Tool::main(int argc, char **argv,
               function_ref<Error(ArrayRef<std::string>)> body) {
  InitLLVM crashReports(argc, argv);
  // A write past the limit on file size then fails as one to a full disk does.
  signal(SIGXFSZ, SIG_IGN);
  setBugReportMsg("This is a fault in dlc. Please report it with the model and "
                  "the lines below.\n");
  bool wantsHelp = false, wantsVersion = false;
  flags.add("--help", "print this text", wantsHelp);
  flags.add("-h", "", wantsHelp);
  flags.add("--version", "print the version", wantsVersion);

  auto run = [&]() -> Error {
    auto arguments = flags.parse(ArrayRef(argv + 1, argv + argc));
    if (!arguments)
      return arguments.takeError();
    if (wantsHelp) {
      outs() << usage << "\n\nOptions:\n";
      flags.printHelp(outs());
      outs() << "\nExamples:\n" << examples;
    } else if (wantsVersion) {
      outs() << name << " " DLC_VERSION " (build "
             << StringRef(kCompilerBuild).take_front(12)
             << ", LLVM " LLVM_VERSION_STRING ")\n";
    } else if (Error error = body(*arguments)) {
      return error;
    }
    outs().flush();
    if (outs().has_error())
      return userError("cannot write to standard output: {0}",
                       outs().error().message());
    return Error::success();
  };
  Error error = run();
  outs().flush();
  outs().clear_error();
  if (!error)
    return 0;
  errs() << name << ": error: " << explain(std::move(error)) << '\n';
  return 1;
}

Expected<std::string> onlyModel(ArrayRef<std::string> arguments) {
  if (arguments.empty())
    return userError("no model was given; --help shows the usage");
  if (arguments.size() > 1)
    return userError("expected one model, but got {0} and {1}", arguments[0],
                     arguments[1]);
  return arguments.front();
}

Expected<CachedSource> openSource(StringRef path) {
  Expected<Cache> cache = Cache::open(kCompilerBuild);
  if (!cache)
    return cache.takeError();
  return CachedSource::open(*cache, path);
}

Expected<Artifact> compileSource(const CachedSource &source,
                                 const GraphOptions &options, StringRef target,
                                 Storage storage, bool stopsAtBounds) {
  Expected<Artifact> artifact = source.compile(
      options, target, storage, Progress().listener(), stopsAtBounds);
  if (artifact && !artifact->cacheFailure.empty())
    errs() << "dlc: warning: the compiled model is not cached: "
           << artifact->cacheFailure << '\n';
  return artifact;
}

} // namespace dlc
