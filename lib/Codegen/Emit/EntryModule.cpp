#include "Emit/EntryModule.h"

#include "Emit/DeviceArena.h"
#include "Emit/Embedded.h"
#include "dlc/Dialect/Dialect.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"

using namespace llvm;
using namespace dlc;
using namespace dlc::emit;

namespace {

/// Writes the structs of entry.c, format.h and DeviceCode.h, field by field in
/// their order.
class EntryBuilder {
public:
  EntryBuilder(Module &module, const ModelPlan &plan)
      : module(module), plan(plan), builder(module.getContext()) {}

  void build(const Footprint &footprint) {
    const dlc::Target &target = plan.options.target;
    define("entry_requirements",
           record({word(target.x86Level), word(target.usesSve),
                   word(target.scalable ? 0 : target.vectorBytes)}));
    define("entry_shape_constants",
           ConstantDataArray::getString(module.getContext(),
                                        toStringRef(plan.shapeConstants),
                                        /*AddNull=*/false))
        ->setAlignment(Align(kernel::kBufferAlignment));
    GlobalVariable *info = define("entry_info", modelInfo(footprint));
    for (Function &function : module)
      if (!function.isDeclaration())
        function.setLinkage(GlobalValue::InternalLinkage);

    publish(info, kInfoSymbol);
    info->setVisibility(GlobalValue::HiddenVisibility);
    publish(module.getFunction("entry_supported"), "supported");
    publish(module.getFunction("entry_workspace_bytes"), "workspace_bytes");
    if (plan.options.separateWeights)
      publish(module.getFunction("entry_map_weights"), "map_weights");
    defineRun("run", 0);
    if (!plan.options.dimNames.empty())
      defineRun("run_shaped", plan.options.dimNames.size());
  }

  void buildForDevice(const Footprint &footprint, StringRef ptx) {
    deviceCode = global(record({word(plan.options.target.capability), text(ptx),
                                word(plan.kernels.size()),
                                table(plan.kernels, [&](auto &kernel) {
                                  return text(kernel.name);
                                })}));
    GlobalVariable *info = global(modelInfo(footprint));
    publish(info, kInfoSymbol);
    info->setVisibility(GlobalValue::HiddenVisibility);
    GlobalAlias::create(GlobalValue::ExternalLinkage, plan.symbol("info"),
                        info);
  }

private:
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
  Constant *table(const Range &entries, Describe describe) {
    SmallVector<Constant *> rows;
    for (const auto &entry : entries)
      rows.push_back(describe(entry));
    return global(record(rows));
  }

  Constant *words(ArrayRef<int64_t> values) {
    return table(values, [&](int64_t value) { return word(value); });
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

  Constant *launch(const LaunchPlan &launch) {
    const KernelPlan &kernel = plan.kernels[launch.kernel];
    Type *pointer = builder.getPtrTy();
    FunctionCallee function =
        module.getOrInsertFunction(kernel.symbol, builder.getVoidTy(), pointer,
                                   builder.getInt64Ty(), pointer);
    return record({hidden(function.getCallee()), word(kernel.tasks),
                   word(launch.slices), word(launch.endsGroup),
                   word(launch.arguments.size()),
                   table(launch.arguments, [&](const ArgumentPlan &argument) {
                     return record({word(argument.space), word(argument.offset),
                                    word(argument.step)});
                   })});
  }

  Constant *deviceProgram(const VariantPlan &variant) {
    DeviceArena arena(variant);
    auto argument = [&](const ArgumentPlan &each) {
      return record({word(each.space == ArgumentPlan::Weights),
                     word(arena.offsetOf(each))});
    };
    auto launch = [&](const LaunchPlan &each) {
      const KernelPlan &kernel = plan.kernels[each.kernel];
      return record({word(each.kernel), word(kernel.tasks),
                     word(kernel.threads), word(each.arguments.size()),
                     table(each.arguments, argument)});
    };
    return global(record(
        {word(arena.bytes), words(arena.tensors), word(arena.runArguments),
         word(variant.launches.size()), table(variant.launches, launch)}));
  }

  Constant *variantInfo(const VariantPlan &variant) {
    auto tensorInfo = [&](const TensorPlan &tensor) {
      return record({text(tensor.name),
                     word(spell(tensor.type.getElementType()).number),
                     word(tensor.type.getRank()), words(tensor.type.getShape()),
                     word(tensorBytes(tensor.type))});
    };
    auto alignment = [&](const TensorPlan &tensor) {
      return word(std::min(tensorBytes(tensor.type),
                           elementBytes(tensor.type.getElementType())));
    };
    Constant *program =
        deviceCode
            ? deviceProgram(variant)
            : global(record({word(variant.launches.size()),
                             table(variant.launches,
                                   [&](auto &each) { return launch(each); }),
                             word(variant.mostArguments()),
                             table(variant.tensors, alignment)}));
    return record({words(variant.dims), table(variant.tensors, tensorInfo),
                   word(variant.sharedBytes), word(variant.threadBytes),
                   program});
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

  Constant *modelInfo(const Footprint &footprint) {
    const dlc_weights_header &header = plan.weightsHeader;
    const BuildOptions &options = plan.options;
    return record(
        {word(DLC_MODEL_MAGIC), word(DLC_FORMAT_VERSION),
         text(options.target.name), text(options.target.requirement),
         word(plan.inputCount),
         word(plan.variants.front().tensors.size() - plan.inputCount),
         word(options.dimNames.size()),
         table(options.dimNames, [&](auto &name) { return text(name); }),
         word(plan.variants.size()),
         table(plan.variants, [&](auto &each) { return variantInfo(each); }),
         word(footprint.codeBytes), word(footprint.stackBytes), weights(),
         record({word(header.magic), word(header.version), word(header.bytes),
                 word(header.hash[0]), word(header.hash[1])}),
         text(plan.manifest()), orNull(module.getFunction("entry_supported")),
         orNull(module.getFunction("entry_run")), orNull(deviceCode)});
  }

  /// Puts the sizes and the buffers, which C passes one by one, into arrays.
  void defineRun(StringRef name, size_t dimCount) {
    constexpr size_t kFirstDim = 2;
    Function *call = module.getFunction("entry_call");
    size_t bufferCount = plan.variants.front().tensors.size();
    SmallVector<Type *> parameters(kFirstDim + dimCount + bufferCount,
                                   builder.getPtrTy());
    std::fill_n(parameters.begin() + kFirstDim, dimCount, builder.getInt64Ty());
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
    Value *dims = gather(kFirstDim, dimCount);
    Value *buffers = gather(kFirstDim + dimCount, bufferCount);
    builder.CreateRet(builder.CreateCall(
        call, {dims, run->getArg(0), run->getArg(1), buffers}));
  }

  Module &module;
  const ModelPlan &plan;
  IRBuilder<> builder;
  Constant *deviceCode = nullptr;
};

} // namespace

std::unique_ptr<Module> emit::buildEntryModule(Backend &backend,
                                               const ModelPlan &plan,
                                               const Footprint &footprint) {
  std::unique_ptr<Module> module = cantFail(parseBitcodeFile(
      MemoryBufferRef(entryBitcode(plan.options.target.arch), "entry"),
      backend.context()));
  module->setSourceFileName(plan.options.prefix);
  EntryBuilder(*module, plan).build(footprint);
  backend.optimize(*module, "globaldce");
  return module;
}

std::unique_ptr<Module> emit::buildDeviceTables(Backend &backend,
                                                const ModelPlan &plan,
                                                const Footprint &footprint,
                                                StringRef ptx) {
  std::unique_ptr<Module> module = backend.createModule(plan.options.prefix);
  EntryBuilder(*module, plan).buildForDevice(footprint, ptx);
  return module;
}
