#include "Emit/EntryModule.h"

#include "Common/Regions.h"
#include "Common/State.h"
#include "Emit/Embedded.h"
#include "dlc/Dialect/Dialect.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"

using namespace llvm;
using namespace dlc;
using namespace dlc::emit;

namespace {

/// Writes the structs of entry_tables.h, format.h and DeviceCode.h, field by
/// field in their order.
class EntryBuilder {
public:
  EntryBuilder(Module &module, const ModelPlan &plan,
               ArrayRef<Program> programs)
      : module(module), plan(plan), programs(programs),
        target(plan.options.target), builder(module.getContext()) {}

  void build(const Footprint &footprint, StringRef ptx) {
    define(
        "entry_requirements",
        record({word(target.x86Level), word(target.usesSve),
                word(target.scalable ? 0 : target.vectorBytes),
                word(target.isGpu() ? 0 : target.dots & dlc::Target::LikeBytes),
                word(target.isGpu() ? 0
                                    : target.dots & dlc::Target::MixedBytes)}));
    define("entry_shape_constants",
           ConstantDataArray::getString(module.getContext(),
                                        toStringRef(plan.shapeConstants),
                                        /*AddNull=*/false))
        ->setAlignment(Align(kernel::kBufferAlignment));
    define("entry_range_refusals",
           rows(seq(plan.options.dimNames.size()),
                [&](size_t dim) { return text(plan.rangeRefusal(dim)); }));
    Constant *ranges = define(
        "entry_ranges", rows(plan.variants, [&](const VariantPlan &each) {
          return rows(each.sizes,
                      [&](Extent size) { return range(each, size); });
        }));
    GlobalVariable *info = define(
        "entry_ranged_info", rangedInfo(modelInfo(footprint, ptx), ranges));

    for (Function &function : module)
      if (!function.isDeclaration())
        function.setLinkage(GlobalValue::InternalLinkage);
    publish(info, kInfoSymbol);
    info->setVisibility(GlobalValue::HiddenVisibility);
    if (target.isGpu())
      GlobalAlias::create(GlobalValue::ExternalLinkage, plan.symbol("info"),
                          info);
    else
      publishFunctions();
  }

private:
  void publishFunctions() {
    publish(module.getFunction("entry_supported"), "supported");
    publish(module.getFunction("entry_workspace_bytes"), "workspace_bytes");
    if (plan.options.separateWeights)
      publish(module.getFunction("entry_map_weights"), "map_weights");
    size_t dims = plan.options.dimNames.size();
    size_t buffers = plan.variants.front().tensors.size();
    defineWrapper("run", "entry_call", 0, buffers);
    if (dims == 0)
      return;
    defineWrapper("run_shaped", "entry_call", dims, buffers);
    for (std::string name :
         {"workspace_bytes_shaped", "shape_of", "shape_error"})
      defineWrapper(name, "entry_" + name, dims);
  }

  Constant *word(uint64_t value) { return builder.getInt64(value); }

  Constant *record(ArrayRef<Constant *> fields) {
    return ConstantStruct::getAnon(module.getContext(), fields);
  }

  GlobalVariable *global(Constant *value) {
    auto *variable = new GlobalVariable(module, value->getType(), true,
                                        GlobalValue::PrivateLinkage, value);
    variable->setAlignment(Align(sizeof(uint64_t)));
    return variable;
  }

  Constant *text(StringRef value) {
    return global(ConstantDataArray::getString(module.getContext(), value));
  }

  template <typename Range, typename Describe>
  Constant *rows(const Range &entries, Describe describe) {
    SmallVector<Constant *> described;
    for (const auto &entry : entries)
      described.push_back(describe(entry));
    return record(described);
  }

  template <typename Range, typename Describe>
  Constant *table(const Range &entries, Describe describe) {
    return global(rows(entries, describe));
  }

  /// Of structs without pointers, which LLVM then need not take apart.
  template <typename Row> Constant *plainTable(const std::vector<Row> &rows) {
    return global(ConstantDataArray::getString(
        module.getContext(),
        {reinterpret_cast<const char *>(rows.data()),
         rows.size() * sizeof(Row)},
        /*AddNull=*/false));
  }

  Constant *bounds(Extents values) {
    return table(values, [&](Extent value) { return word(value.highest()); });
  }

  Constant *value(entry_value value) {
    return record({word(value.constant), word(value.word)});
  }

  GlobalVariable *define(StringRef name, Constant *value) {
    GlobalVariable *definition = global(value);
    if (GlobalVariable *declaration = module.getNamedGlobal(name)) {
      declaration->replaceAllUsesWith(definition);
      declaration->eraseFromParent();
    }
    return definition;
  }

  /// Of a symbol that another object of this model defines.
  Constant *hidden(Value *symbol) {
    cast<GlobalValue>(symbol)->setVisibility(GlobalValue::HiddenVisibility);
    return cast<Constant>(symbol);
  }

  void publish(GlobalValue *value, StringRef name) {
    // A prefix such as `entry` must not lose its name to one of entry.c's.
    if (GlobalValue *rival = module.getNamedValue(plan.symbol(name)))
      rival->setName("");
    value->setName(plan.symbol(name));
    value->setLinkage(GlobalValue::ExternalLinkage);
  }

  Constant *kernelOf(const LaunchPlan &launch) {
    if (target.isGpu())
      return word(launch.kernel);
    Type *pointer = builder.getPtrTy();
    return hidden(module
                      .getOrInsertFunction(plan.kernels[launch.kernel].symbol,
                                           builder.getVoidTy(), pointer,
                                           builder.getInt64Ty(), pointer)
                      .getCallee());
  }

  Constant *entryProgram(const VariantPlan &variant, const Program &program) {
    auto requirement = [&](const Program::Requirement &each) {
      return record({value(each.notNegative), text(each.refusal)});
    };
    auto refusal = [&](const Program::Refusal &each) {
      return record({text(each.text), word(each.bound)});
    };
    auto launch = [&](size_t number) {
      const LaunchPlan &each = variant.launches[number];
      const KernelPlan &kernel = plan.kernels[each.kernel];
      return record({kernelOf(each), word(kernel.threads),
                     word(kernel.fewestPieces), word(each.arguments.size()),
                     plainTable(program.arguments[number]),
                     orNull(target.isGpu() ? plainTable(program.owners[number])
                                           : nullptr),
                     word(each.op->hasAttr(kernel::kKeepsAttr))});
    };
    auto tensor = [&](size_t number) {
      const Program::Tensor &each = program.tensors[number];
      return record(
          {word(elementBytes(variant.tensors[number].type.getElementType())),
           plainTable(each.capacity), plainTable(each.shape), value(each.bytes),
           value(each.deviceOffset)});
    };
    return global(record({word(program.wordCount),
                          word(program.setupCount),
                          word(program.instructions.size()),
                          plainTable(program.instructions),
                          word(program.requirements.size()),
                          table(program.requirements, requirement),
                          table(program.refusals, refusal),
                          word(variant.launches.size()),
                          table(seq(variant.launches.size()), launch),
                          word(program.mostArguments()),
                          table(seq(variant.tensors.size()), tensor),
                          plainTable(program.slices),
                          orNull(program.slices.empty()
                                     ? nullptr
                                     : module.getFunction("entry_run_slices")),
                          word(variant.scratchBytes),
                          word(program.frameBytes),
                          value(program.sharedBytes),
                          value(program.threadBytes),
                          value(program.weightsBytes),
                          value(program.arenaBytes),
                          value(program.runArgumentsOffset)}));
  }

  Constant *variantInfo(size_t number) {
    const VariantPlan &variant = plan.variants[number];
    auto tensorInfo = [&](const TensorPlan &tensor) {
      return record({text(tensor.name),
                     word(spell(tensor.type.getElementType()).number),
                     word(tensor.type.getRank()), bounds(tensor.capacity),
                     word(tensor.bytes().highest())});
    };
    return record({bounds(variant.sizes), table(variant.tensors, tensorInfo),
                   word(programs[number].mostSharedBytes),
                   word(programs[number].mostThreadBytes),
                   entryProgram(variant, programs[number])});
  }

  Constant *range(const VariantPlan &variant, Extent size) {
    std::pair<int64_t, int64_t> source(-1, -1);
    for (size_t input = plan.inputCount; !size.isFixed() && input-- > 0;) {
      Shape shape = shapeOf(variant.tensors[input].type);
      if (auto *axis = find(shape, size); axis != shape.end())
        source = {input, axis - shape.begin()};
    }
    return record({word(size.lowest()), word(size.highest()),
                   word(source.first), word(source.second)});
  }

  Constant *rangedInfo(Constant *model, Constant *ranges) {
    if (version == DLC_FORMAT_VERSION)
      return model;
    int64_t deviceBytes = 0, sizedBytes = 0;
    for (const Program &program : programs) {
      deviceBytes = std::max(deviceBytes, program.mostArenaBytes);
      sizedBytes = std::max(sizedBytes, program.sizedBytes(target.isGpu()));
    }
    Constant *ranged =
        record({model, ranges, word(deviceBytes), word(sizedBytes),
                module.getFunction("entry_at_sizes")});
    if (version == DLC_RANGES_VERSION)
      return ranged;
    Constant *flow = record(
        {ranged, word(plan.bounds.size()), word(plan.measures()),
         orNull(target.isGpu() ? module.getFunction("entry_drive") : nullptr)});
    if (version == DLC_FLOW_VERSION)
      return flow;
    return record({flow, table(plan.updates,
                               [&](int64_t input) { return word(input); })});
  }

  Constant *deviceCode(StringRef ptx) {
    return global(
        record({word(target.capability), text(ptx), word(plan.kernels.size()),
                table(plan.kernels,
                      [&](auto &kernel) { return text(kernel.name); })}));
  }

  Constant *orNull(Constant *pointer) {
    return pointer ? pointer : ConstantPointerNull::get(builder.getPtrTy());
  }

  Constant *weights() {
    if (plan.options.separateWeights)
      return orNull(nullptr);
    return hidden(module.getOrInsertGlobal(plan.symbol(kWeightsSymbol),
                                           builder.getInt8Ty()));
  }

  Constant *modelInfo(const Footprint &footprint, StringRef ptx) {
    auto forCpu = [&](StringRef name) {
      return orNull(target.isGpu() ? nullptr : module.getFunction(name));
    };
    const dlc_weights_header &header = plan.weightsHeader;
    const BuildOptions &options = plan.options;
    return record(
        {word(DLC_MODEL_MAGIC), word(version), text(options.target.name),
         text(options.target.requirement), word(plan.inputCount),
         word(plan.variants.front().tensors.size() - plan.inputCount),
         word(options.dimNames.size()),
         table(options.dimNames, [&](auto &name) { return text(name); }),
         word(plan.variants.size()),
         table(seq(plan.variants.size()),
               [&](size_t i) { return variantInfo(i); }),
         word(footprint.codeBytes), word(footprint.stackBytes), weights(),
         record({word(header.magic), word(header.version), word(header.bytes),
                 word(header.hash[0]), word(header.hash[1])}),
         text(plan.manifest()), forCpu("entry_supported"), forCpu("entry_run"),
         orNull(target.isGpu() ? deviceCode(ptx) : nullptr)});
  }

  /// Calls a function of entry.c whose last parameters are an array of sizes,
  /// and perhaps one of buffers. C passes those one by one.
  void defineWrapper(StringRef name, StringRef callee, size_t dimCount,
                     std::optional<size_t> bufferCount = std::nullopt) {
    Function *call = module.getFunction(callee);
    SmallVector<Type *> parameters(
        call->getFunctionType()->params().drop_back(bufferCount ? 2 : 1));
    size_t firstDim = parameters.size();
    parameters.append(dimCount, builder.getInt64Ty());
    parameters.append(bufferCount.value_or(0), builder.getPtrTy());
    Function *run = Function::Create(
        FunctionType::get(call->getReturnType(), parameters, false),
        GlobalValue::ExternalLinkage, "", module);
    publish(run, name);
    run->setUWTableKind(UWTableKind::Default);
    builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", run));

    auto gather = [&](size_t first, size_t count) -> Value * {
      if (count == 0)
        return ConstantPointerNull::get(builder.getPtrTy());
      Value *array = builder.CreateAlloca(builder.getInt64Ty(), word(count));
      for (size_t i = 0; i < count; ++i)
        builder.CreateStore(
            run->getArg(first + i),
            builder.CreateConstGEP1_64(builder.getInt64Ty(), array, i));
      return array;
    };
    SmallVector<Value *> arguments;
    for (size_t i = 0; i < firstDim; ++i)
      arguments.push_back(run->getArg(i));
    arguments.push_back(gather(firstDim, dimCount));
    if (bufferCount)
      arguments.push_back(gather(firstDim + dimCount, *bufferCount));
    builder.CreateRet(builder.CreateCall(call, arguments));
  }

  Module &module;
  const ModelPlan &plan;
  ArrayRef<Program> programs;
  const dlc::Target &target;
  IRBuilder<> builder;
  const uint64_t version = plan.version();
};

} // namespace

std::unique_ptr<Module> emit::buildEntryModule(Backend &backend,
                                               const ModelPlan &plan,
                                               ArrayRef<Program> programs,
                                               const Footprint &footprint,
                                               StringRef ptx) {
  std::unique_ptr<Module> module = cantFail(parseBitcodeFile(
      MemoryBufferRef(entryBitcode(plan.options.target.arch), "entry"),
      backend.context()));
  module->setSourceFileName(plan.options.prefix);
  EntryBuilder(*module, plan, programs).build(footprint, ptx);
  backend.optimize(*module, "globaldce");
  return module;
}
