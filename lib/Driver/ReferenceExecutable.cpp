#include "dlc/Driver/ReferenceExecutable.h"

#include "dlc/Codegen/Manifest.h"
#include "dlc/Dialect/PinnedOps.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Driver/CachedSource.h"
#include "dlc/Reference/Interpreter.h"
#include "dlc/Runtime/Machine.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace dlc {
namespace {

class ReferenceExecutable : public Executable {
public:
  Status open(const std::string &path, const RunSettings &settings) {
    if (llvm::Error error = loadMlirGraph(*context, path).moveInto(graph))
      return {DLC_BAD_FILE, toString(std::move(error))};
    limits = runtime::MemoryLimits::read(settings.memoryLimit);
    VariantDescription variant = describeGraph(*graph);
    for (const TensorDescription &input : variant.inputs)
      variant.memory.inputs += input.bytes();
    for (const TensorDescription &output : variant.outputs)
      variant.memory.outputs += output.bytes();

    std::vector<BasicLaunch<Extent>> launches;
    Block &body = graph->lookupSymbol<func::FuncOp>("main").front();
    for (auto [position, op] : llvm::enumerate(body.without_terminator())) {
      TensorDescription result =
          describeTensor(sourceName(op.getLoc()), op.getResult(0).getType());
      if (isa<ConstantOp>(op)) {
        variant.memory.weights += result.bytes();
        continue;
      }
      // The interpreter has no plan, but it needs at least this much.
      variant.memory.workspace =
          std::max(variant.memory.workspace, result.bytes());
      SmallVector<int64_t> strides = computeSuffixProduct(result.shape);
      launches.push_back({result.name,
                          result.type,
                          {result.shape.begin(), result.shape.end()},
                          {strides.begin(), strides.end()},
                          op.getName().getStringRef().str(),
                          0,
                          1,
                          static_cast<int64_t>(position)});
    }
    description = {
        kReferenceTarget.str(), writeManifest(launches, {}), 1, {}, {variant}};
    return {};
  }

  Status prepare(uint64_t variant) override {
    runtime::Message error;
    dlc_status status =
        limits.admit(description.variants[variant].memory.total(), error);
    return {status, error.text()};
  }

  Status run(const Call &call) override {
    const VariantDescription &variant = description.variants[call.variant];
    size_t inputCount = variant.inputs.size();
    SmallVector<const void *> inputs(call.buffers, call.buffers + inputCount);
    int64_t launch = 0;
    llvm::Error error = reference::interpret(
        *graph, inputs, {call.buffers + inputCount, variant.outputs.size()},
        {call.seed, call.step, call.firstSample},
        [&](Operation *, ArrayRef<char> result) {
          if (call.observe)
            call.observe(launch++, result.data());
        });
    if (error)
      return {DLC_OUT_OF_MEMORY, toString(std::move(error))};
    return {};
  }

private:
  std::unique_ptr<MLIRContext> context = createContext();
  OwningOpRef<ModuleOp> graph;
  runtime::MemoryLimits limits;
};

} // namespace

Status openReference(const std::string &path, const RunSettings &settings,
                     std::unique_ptr<Executable> &executable) {
  auto reference = std::make_unique<ReferenceExecutable>();
  Status status = reference->open(path, settings);
  if (!status.failed())
    executable = std::move(reference);
  return status;
}

} // namespace dlc
