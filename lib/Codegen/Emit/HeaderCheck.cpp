#include "Emit/HeaderCheck.h"

#include "llvm/IR/GlobalAlias.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace dlc;
using namespace dlc::emit;

static SmallVector<std::string> plainNames(const ModelPlan &plan) {
  if (plan.options.target.isGpu())
    return {plan.symbol("info")};
  if (plan.options.dimNames.empty())
    return {plan.symbol("run")};
  return {plan.symbol("run"), plan.symbol("run_shaped"),
          plan.symbol("workspace_bytes_shaped"), plan.symbol("shape_of"),
          plan.symbol("shape_error")};
}

static std::string checkedName(const ModelPlan &plan, StringRef plainName) {
  // Lengths keep a name from passing for anything else.
  std::string text = formatv("inputs {0}", plan.inputCount);
  for (const std::string &name : plan.options.dimNames)
    text += formatv(" dim {0} {1}", name.size(), name);
  for (const VariantPlan &variant : plan.variants) {
    for (Extent size : variant.sizes)
      text += " size " + rangeText(size);
    for (const TensorPlan &tensor : variant.tensors)
      text +=
          formatv(" tensor {0} {1} {2} {3}", tensor.name.size(), tensor.name,
                  tensor.type.getElementType(), listText(tensor.capacity));
  }
  return formatv("{0}_of_header_{1:x-16}", plainName, xxh3_64bits(text));
}

void emit::printHeaderCheck(const ModelPlan &plan, raw_ostream &out) {
  out << "/* If the linker misses such a name, the object was compiled for "
         "other tensors\n * than this header. Compile the model again. */\n"
         "#ifdef __PRAGMA_REDEFINE_EXTNAME\n";
  for (const std::string &name : plainNames(plan))
    out << formatv("#pragma redefine_extname {0} {1}\n", name,
                   checkedName(plan, name));
  out << "#endif\n\n";
}

void emit::exportCheckedNames(const ModelPlan &plan, Module &entry) {
  for (const std::string &name : plainNames(plan))
    GlobalAlias::create(GlobalValue::ExternalLinkage, checkedName(plan, name),
                        entry.getNamedValue(name));
}
