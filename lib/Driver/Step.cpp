// A model is imported over ranges even for a step of one shape, whose sizes are
// put in afterwards. The importer may write a node in other ops where it knows
// the sizes: those give the same values, but their gradients round differently.
#include "Step.h"

#include "Bindings.h"
#include "dlc/Dialect/PinnedOps.h"
#include "dlc/Support/Diagnostics.h"
#include "dlc/Support/Error.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace dlc {
namespace {

using Ranges = std::map<std::string, SizeRange>;
using Graph = OwningOpRef<ModuleOp>;

/// What the importer concludes from the batch's range must hold for the whole
/// batch, though the graph may see only a piece of it.
constexpr SizeRange kAnyBatch{1, std::numeric_limits<int32_t>::max()};
constexpr int64_t kHighestSampleSize = int64_t{1} << 16;

/// The size or range that `options` gives each dimension. One with two sizes is
/// left out, for the importer to report.
Ranges wantedSizes(const OnnxSignature &signature,
                   const GraphOptions &options) {
  std::map<std::string, std::set<int64_t>> sizes;
  for (const auto &[name, size] : options.dims)
    sizes[name].insert(size);
  for (const OnnxInput &input : signature.inputs)
    if (auto shape = options.shapes.find(input.name);
        input.dims && shape != options.shapes.end())
      for (auto [dim, size] : llvm::zip(*input.dims, shape->second))
        if (!dim.size)
          sizes[dim.name].insert(size);
  Ranges wanted = options.ranges;
  for (const auto &[name, given] : sizes)
    if (given.size() == 1)
      wanted.try_emplace(name, *given.begin(), *given.begin());
  return wanted;
}

Error run(ModuleOp graph, std::unique_ptr<Pass> pass, StringRef settings = "") {
  std::string problem;
  if (failed(pass->initializeOptions(settings, [&](const Twine &message) {
        problem = message.str();
        return failure();
      })))
    return userError("'{0}' are no options of --{1}. {2}", settings,
                     pass->getArgument(), problem);
  FirstError firstError(*graph.getContext());
  PassManager passes(graph.getContext());
  passes.addPass(std::move(pass));
  return failed(passes.run(graph)) ? firstError.take("") : Error::success();
}

class StepBuilder {
public:
  StepBuilder(MLIRContext &context, StringRef path, const GraphOptions &options,
              Ranges wanted, std::string batch)
      : context(context), path(path), options(options), step(options.step),
        wanted(std::move(wanted)), batch(std::move(batch)) {}

  /// Gives up the symbols of a sample's axes only where the model needs that.
  Expected<Graph> build() const {
    std::set<std::string> symbols;
    for (const auto &[name, range] : wanted)
      if (name != batch && range.highest > 0)
        symbols.insert(name);
    while (true) {
      Expected<Graph> graph = buildWith(symbols);
      if (graph)
        return graph;
      std::vector<std::string> culprits;
      std::string message;
      llvm::handleAllErrors(
          graph.takeError(),
          [&](const NeedsFixedSizes &need) {
            message = need.text;
            for (const std::string &name : need.dims)
              if (symbols.contains(name))
                culprits.push_back(name);
            if (culprits.empty())
              message += ". Training needs a model that takes any batch size";
          },
          [&](const llvm::ErrorInfoBase &other) { message = other.message(); });
      if (symbols.empty())
        return userError("{0}", message);
      if (culprits.empty())
        llvm::append_range(culprits, symbols);

      for (const std::string &name : culprits)
        symbols.erase(name);
      std::erase_if(culprits, [&](const std::string &name) {
        return !options.ranges.contains(name);
      });
      if (!culprits.empty())
        return llvm::make_error<NeedsFixedSizes>(culprits, message);
    }
  }

private:
  /// A loop whose gradient fails, or keeps the batch from being split, may do
  /// better written out. That must not depend on whether this step is split.
  Expected<Graph> buildWith(const std::set<std::string> &symbols) const {
    bool hasLoop = false;
    Expected<Graph> graph = buildWhole(symbols, /*unrolls=*/false, hasLoop);
    if (hasLoop && (!graph || needsWholeBatchForLoop(**graph))) {
      Expected<Graph> unrolled = buildWhole(symbols, /*unrolls=*/true, hasLoop);
      bool isBetter =
          unrolled || (!graph && unrolled.errorIsA<NeedsFixedSizes>());
      if (isBetter)
        std::swap(graph, unrolled);
      llvm::consumeError(unrolled.takeError());
    }
    if (!graph || step.part.empty())
      return graph;
    if (Error error =
            run(**graph, createSplitStepPass({.phase = int64_t(step.phase)}),
                "part=" + step.part))
      return userError("{0}: {1}", path, toString(std::move(error)));
    return graph;
  }

  /// Imports with the batch and `symbols` as dimensions.
  Expected<Graph> buildWhole(const std::set<std::string> &symbols, bool unrolls,
                             bool &hasLoop) const {
    OnnxBindings bindings{options.shapes, options.dims, options.values, {},
                          batch,          {},           unrolls};
    GraphOptions sizes;
    bindings.ranges[batch] = kAnyBatch;
    sizes.ranges[batch] = samplesAtHand();
    for (const std::string &name : symbols) {
      SizeRange range = sizes.ranges[name] = wanted.at(name);
      bindings.ranges[name] = {std::min<int64_t>(range.lowest, 1),
                               std::max(range.highest, kHighestSampleSize)};
    }
    for (const auto &[name, range] : bindings.ranges)
      bindings.dims.erase(name);
    Expected<Graph> graph = importOnnx(context, path, bindings);
    if (!graph)
      return graph;
    (*graph)->walk([&](LoopOp) { hasLoop = true; });
    if (Error error = transform(**graph, sizes))
      return userError("{0}: {1}", path, toString(std::move(error)));
    return graph;
  }

  Error transform(ModuleOp graph, const GraphOptions &sizes) const {
    if (Error error = run(graph, createBindBatchPass({.dim = batch})))
      return error;
    if (Error error = bindDims(graph, sizes)) {
      // A node that has a batch size built in fails at any other.
      auto reason = graph.lookupSymbol("main")->getAttrOfType<StringAttr>(
          kWholeBatchAttr);
      return reason ? userError("{0}; {1}", toString(std::move(error)),
                                reason.getValue())
                    : std::move(error);
    }
    SizeRange whole = wanted.at(batch);
    int64_t wholeBatch = whole.lowest == whole.highest ? whole.lowest : -1;
    return run(
        graph,
        createBuildStepPass({.wholeBatch = step.part.empty() ? 0 : wholeBatch}),
        step.settings);
  }

  SizeRange samplesAtHand() const {
    SizeRange whole = wanted.at(batch);
    if (auto piece = static_cast<int64_t>(step.piece))
      return {piece, piece};
    return {step.part.empty() ? whole.lowest : 1,
            std::min(whole.highest, kAnyBatch.highest)};
  }

  MLIRContext &context;
  StringRef path;
  const GraphOptions &options;
  const StepOptions &step;
  Ranges wanted;
  std::string batch;
};

} // namespace

Expected<Graph> loadStep(MLIRContext &context, StringRef path,
                         const GraphOptions &options) {
  Expected<OnnxSignature> signature = readOnnxSignature(context, path);
  if (!signature)
    return signature.takeError();
  Ranges wanted = wantedSizes(*signature, options);
  std::string batch;
  for (const OnnxInput &first : ArrayRef(signature->inputs).take_front())
    if (first.dims && !first.dims->empty())
      batch = first.dims->front().name;
  if (!wanted.contains(batch))
    return userError("{0}: the batch must be a symbolic dimension on axis 0 of "
                     "the first input, and be given one size or a range",
                     path);
  return StepBuilder(context, path, options, std::move(wanted), batch).build();
}

} // namespace dlc
