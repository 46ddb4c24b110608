#include "dlc/Driver/Compiler.h"

#include "Bindings.h"
#include "Probes.h"
#include "Step.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/PinnedOps.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Driver/Signature.h"
#include "dlc/Support/Diagnostics.h"
#include "dlc/Support/Error.h"
#include "dlc/Support/Files.h"
#include "dlc/Transforms/Passes.h"
#include "dlc/Transforms/State.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace dlc {

std::string GraphOptions::cacheKey() const {
  // Lengths keep a name from passing for anything else.
  std::string key = llvm::formatv("direct {0} expose {1} widen {2} rows {3}",
                                  directConvolutions, exposeEveryNode,
                                  widenToFloat64, quantizesByRow);
  for (const std::string &name : exposedNodes)
    key += llvm::formatv(" node {0} {1}", name.size(), name);
  for (const auto &[name, shape] : shapes)
    key +=
        llvm::formatv(" shape {0} {1} {2}", name.size(), name, listText(shape));
  for (const auto &[name, size] : dims)
    key += llvm::formatv(" dim {0} {1} {2}", name.size(), name, size);
  for (const auto &[name, range] : ranges)
    key += llvm::formatv(" range {0} {1} {2}", name.size(), name,
                         rangeText(range));
  for (const auto &[name, list] : values)
    key += llvm::formatv(" value {0} {1} {2} {3}", name.size(), name,
                         list.size(), list);
  for (const auto &[name, size] : bounds)
    key += llvm::formatv(" bound {0} {1} {2}", name.size(), name, size);
  for (const auto &[input, output] : state)
    key += llvm::formatv(" state {0} {1} {2} {3}", input.size(), input,
                         output.size(), output);
  if (!step.settings.empty())
    key += llvm::formatv(" step {0} {1} {2} {3} {4}", step.piece, step.phase,
                         step.part.size(), step.part, step.settings);
  return key;
}

std::unique_ptr<MLIRContext> createContext() {
  DialectRegistry registry;
  registry.insert<DlcDialect, func::FuncDialect>();
  registerCodegenDialects(registry);
  auto context = std::make_unique<MLIRContext>(registry);
  context->loadDialect<DlcDialect, func::FuncDialect>();
  context->printOpOnDiagnostic(false);
  return context;
}

bool isMlirFile(StringRef path) {
  return hasExtension(path, ".mlir") || hasExtension(path, ".mlirbc");
}

static Error checkEntry(ModuleOp graph, StringRef path) {
  auto entry = graph.lookupSymbol<func::FuncOp>("main");
  if (!entry || !entry.getBody().hasOneBlock())
    return userError("{0} has no function @main with one block", path);
  for (TypeRange types : {entry.getArgumentTypes(), entry.getResultTypes()})
    for (Type type : types) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      if (!tensor ||
          (!tensor.hasStaticShape() &&
           !isa_and_present<ExtentsAttr>(tensor.getEncoding())) ||
          !isWithinLimits(type) || !describeTensor("", type).type)
        return userError(
            "{0}: @main uses {1}, but it may take and return only "
            "tensors of a supported type, with a static shape or #dlc.extents",
            path, type);
    }
  llvm::StringSet<> names{""};
  for (Type input : entry.getArgumentTypes())
    for (Extent extent : shapeOf(input))
      if (DimAttr dim = extent.asDim())
        names.insert(dim.getName());
  for (DimAttr bound : boundsOf(entry))
    if (!names.insert(bound.getName()).second)
      return userError("{0}: the bound '{1}' needs a name of its own", path,
                       bound.getName().getValue());
  return Error::success();
}

/// The first release goes on reading the graphs that need nothing newer.
static void setVersion(ModuleOp graph) {
  auto entry = graph.lookupSymbol<func::FuncOp>("main");
  int64_t version = versionNeeded(entry);
  if (version > 1 || graph->hasAttr(DlcDialect::kVersionAttr))
    graph->setAttr(DlcDialect::kVersionAttr,
                   Builder(graph).getI64IntegerAttr(version));
}

Expected<OwningOpRef<ModuleOp>> loadMlirGraph(MLIRContext &context,
                                              StringRef path) {
  auto buffer = readText(path);
  if (!buffer)
    return buffer.takeError();
  // Bytecode's constants point into the file, which they keep alive.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(*buffer), {});
  FirstError firstError(context);
  auto graph = parseSourceFile<ModuleOp>(sources, &context);
  if (!graph)
    return firstError.take(path);
  if (Error error = checkEntry(*graph, path))
    return error;
  return graph;
}

/// An MLIR graph states its own ranges, where the importer makes some up.
static Error tieState(ModuleOp graph, bool statesRanges,
                      const GraphOptions &options) {
  if (options.state.empty())
    return Error::success();
  if (Error error = tieState(graph.lookupSymbol<func::FuncOp>("main"),
                             options.state, [&](DimAttr dim) {
                               return statesRanges || options.ranges.contains(
                                                          dim.getName().str());
                             }))
    return error;
  FirstError firstError(*graph.getContext());
  return failed(verify(graph)) ? firstError.take("") : Error::success();
}

Expected<OwningOpRef<ModuleOp>> loadGraph(MLIRContext &context, StringRef path,
                                          const GraphOptions &options) {
  if (!options.step.settings.empty())
    return loadStep(context, path, options);
  auto kept = llvm::make_first_range(options.state);
  auto graph = isMlirFile(path) ? loadMlirGraph(context, path)
                                : importOnnx(context, path,
                                             {options.shapes,
                                              options.dims,
                                              options.values,
                                              options.ranges,
                                              "",
                                              options.bounds,
                                              /*unrollsLoops=*/false,
                                              options.quantizesByRow,
                                              {kept.begin(), kept.end()}});
  if (!graph)
    return graph;
  if (Error error =
          isMlirFile(path) ? bindDims(**graph, options) : Error::success())
    return userError("{0}: {1}", path, toString(std::move(error)));
  if (Error error = checkBoundNames(**graph, options))
    return userError("{0}: {1}", path, toString(std::move(error)));
  if (Error error = tieState(**graph, isMlirFile(path), options))
    return userError("{0}: {1}", path, toString(std::move(error)));
  setVersion(**graph);
  return graph;
}

static Error pin(ModuleOp graph, StringRef path, const GraphOptions &options) {
  FirstError firstError(*graph.getContext());
  PassManager passes(graph.getContext());
  buildPinPipeline(passes, {.directConvolutions = options.directConvolutions});
  return failed(passes.run(graph)) ? firstError.take(path) : Error::success();
}

Expected<OwningOpRef<ModuleOp>> loadPinnedGraph(MLIRContext &context,
                                                StringRef path,
                                                const GraphOptions &options,
                                                const StageListener &onStage) {
  onStage("reading");
  auto graph = loadGraph(context, path, options);
  if (!graph)
    return graph;
  if (options.widenToFloat64)
    if (Error error = widenToFloat64(**graph))
      return userError("{0}: {1}", path, toString(std::move(error)));
  onStage("pinning the arithmetic");
  if (Error error = pin(**graph, path, options))
    return error;
  setVersion(**graph);
  if (Error error = exposeNodes(**graph, options))
    return userError("{0}: {1}", path, toString(std::move(error)));
  return graph;
}

} // namespace dlc
