#include "dlc/Driver/CachedSource.h"

#include "CachedKernels.h"
#include "Servers.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Support/Error.h"
#include "dlc/Support/Files.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace dlc {
namespace {

Expected<std::string> hashFile(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  return contentHash((*file)->getBuffer());
}

template <typename T>
std::optional<T> recall(const Cache &cache, StringRef key) {
  std::optional<json::Value> record = cache.readRecord(key);
  json::Path::Root root;
  T value;
  if (!record || !fromJSON(*record, value, root))
    return std::nullopt;
  return value;
}

/// The names of an entry's payloads: the model, and then any weights.
using Payloads = std::vector<std::string>;

Expected<Payloads> storeGraph(const Cache &cache, mlir::ModuleOp graph) {
  auto name = cache.store("mlirbc", [&](raw_ostream &out) {
    // It fails only when asked for an older version of the bytecode.
    std::ignore = mlir::writeBytecodeToFile(graph, out);
  });
  if (!name)
    return name.takeError();
  return Payloads{*name};
}

/// All the shapes of a model whose packed weights agree share one file.
Expected<std::string> storeWeights(const Cache &cache, CompiledModel &model) {
  const dlc_weights_header &header = model.weightsHeader();
  std::string key = formatv("weights {0} {1}", header.hash[0], header.hash[1]);
  if (auto known = recall<std::string>(cache, key);
      known && cache.holds(*known))
    return *known;
  auto name = cache.store("weights",
                          [&](raw_ostream &out) { model.printWeights(out); });
  if (!name)
    return name;
  if (Error error = cache.writeRecord(key, *name))
    return error;
  return name;
}

Expected<Payloads> storeModel(const Cache &cache, CompiledModel &model,
                              StringRef linked) {
  auto code = cache.store("so", [&](raw_ostream &out) { out << linked; });
  if (!code)
    return code.takeError();
  if (!model.hasSeparateWeights())
    return Payloads{*code};
  auto weights = storeWeights(cache, model);
  if (!weights)
    return weights.takeError();
  return Payloads{*code, *weights};
}

void locate(const Cache &cache, const Payloads &payloads, Artifact &artifact) {
  artifact.location.model = cache.path(payloads.front());
  if (payloads.size() > 1)
    artifact.location.weights = cache.path(payloads.back());
}

using Store = function_ref<Expected<Payloads>(const Cache &)>;

Error storePrivately(const Cache &cache, Store store, Artifact &artifact) {
  Expected<Cache> temporary = cache.makeTemporary();
  if (!temporary)
    return temporary.takeError();
  Expected<Payloads> payloads = store(*temporary);
  if (!payloads) {
    std::ignore = sys::fs::remove_directories(temporary->directory());
    return payloads.takeError();
  }
  artifact.temporaryDirectory = temporary->directory();
  locate(*temporary, *payloads, artifact);
  return Error::success();
}

/// A cache that is full or read-only costs time, and nothing else.
Error storeSomewhere(const Cache &cache, StringRef key, Store store,
                     Artifact &artifact) {
  Expected<Payloads> payloads = store(cache);
  if (!payloads) {
    artifact.cacheFailure = toString(payloads.takeError());
    return storePrivately(cache, store, artifact);
  }
  consumeError(cache.writeRecord(key, *payloads));
  cache.trim();
  locate(cache, *payloads, artifact);
  return Error::success();
}

/// Sizes that only repeat the file's, or lie within a range, must not make a
/// second entry.
void forgetWhatBindsNothing(const Signature &signature, GraphOptions &options) {
  for (const InputSignature &input : signature.inputs) {
    auto given = options.shapes.find(input.name);
    if (given == options.shapes.end() || !input.axes)
      continue;
    if (input.shape && !input.hasDefault &&
        equal(given->second, *input.shape)) {
      options.shapes.erase(given);
      continue;
    }
    for (auto [axis, size] : zip(*input.axes, given->second)) {
      auto range = options.ranges.find(axis.name);
      bool isFormula =
          !signature.ranges.empty() && !axis.size && axis.name.empty();
      if (isFormula && !options.ranges.empty())
        size = 0;
      if (range != options.ranges.end() && size <= range->second.highest)
        size = std::min(size, range->second.lowest);
    }
  }
}

} // namespace

Expected<CachedSource> CachedSource::open(const Cache &cache, StringRef path) {
  Expected<std::string> fileHash = hashFile(path);
  if (!fileHash)
    return fileHash.takeError();
  CachedSource source;
  source.cache = cache;
  source.path = path;

  std::string key = formatv("signature {0} {1}", *fileHash, isMlirFile(path));
  if (auto known = recall<Signature>(cache, key)) {
    source.described = std::move(*known);
  } else {
    if (Error error = Signature::read(path).moveInto(source.described))
      return error;
    consumeError(cache.writeRecord(key, source.described));
  }

  for (const std::string &file : source.described.externalFiles) {
    SmallString<128> external = sys::path::parent_path(path);
    sys::path::append(external, file);
    Expected<std::string> externalHash = hashFile(external);
    if (!externalHash)
      return userError("{0}: {1}", path, toString(externalHash.takeError()));
    key += *externalHash;
  }
  source.hash = contentHash(key);
  return source;
}

bool CachedSource::isBoundBy(const GraphOptions &options) const {
  return !options.dims.empty() || !options.ranges.empty() ||
         !options.step.settings.empty() ||
         all_of(described.inputs, [&](const InputSignature &input) {
           if (options.state.contains(input.name))
             return true;
           if (input.decidesShapes && !input.hasDefault)
             return options.values.contains(input.name);
           return input.shape || input.hasDefault ||
                  options.shapes.contains(input.name);
         });
}

Expected<Artifact> CachedSource::compile(GraphOptions options,
                                         StringRef targetName, Storage storage,
                                         const StageListener &onStage,
                                         bool stopsAtBounds) const {
  std::string boundsKey = "has bounds " + hash;
  if (stopsAtBounds && cache.readRecord(boundsKey))
    return make_error<HasBounds>();
  forgetWhatBindsNothing(described, options);
  Artifact artifact;
  std::optional<Target> target;
  std::string key = formatv("model {0} {1} on ", hash, options.cacheKey());
  if (targetName == kReferenceTarget) {
    artifact.location.server = referenceServer();
    key += kReferenceTarget;
  } else {
    if (Error error = Target::lookup(targetName).moveInto(target))
      return error;
    if (Error error = serverFor(target->arch == Target::Arch::AArch64)
                          .moveInto(artifact.location.server))
      return error;
    key += target->spelling();
  }
  if (auto known = recall<Payloads>(cache, key);
      known && storage == Storage::Shared &&
      all_of(*known, [&](auto &name) { return cache.holds(name); })) {
    locate(cache, *known, artifact);
    return artifact;
  }

  std::unique_ptr<mlir::MLIRContext> context = createContext();
  auto graph = loadPinnedGraph(*context, path, options, onStage);
  if (!graph)
    return graph.takeError();
  if (stopsAtBounds &&
      !boundsOf((*graph)->lookupSymbol<mlir::func::FuncOp>("main")).empty()) {
    consumeError(cache.writeRecord(boundsKey, true));
    return make_error<HasBounds>();
  }
  CachedKernels kernels(cache, target ? target->spelling() : "");
  std::optional<CompiledModel> model;
  std::string linked;
  if (target) {
    onStage("generating kernels");
    auto built = CompiledModel::build(
        Variant{{}, **graph},
        {.target = *target, .separateWeights = true, .kernelStore = &kernels});
    if (!built)
      return userError("{0}: {1}", path, toString(built.takeError()));
    model.emplace(std::move(*built));
    onStage("generating machine code");
    if (Error error = model->linkSharedObject().moveInto(linked))
      return error;
  }
  auto store = [&](const Cache &into) {
    return model ? storeModel(into, *model, linked) : storeGraph(into, **graph);
  };
  if (Error error = storage == Storage::Shared
                        ? storeSomewhere(cache, key, store, artifact)
                        : storePrivately(cache, store, artifact))
    return error;
  return artifact;
}

} // namespace dlc
