#include "Emit/CHeader.h"

#include "Emit/Embedded.h"
#include "Emit/HeaderCheck.h"
#include "dlc/Support/OutputSet.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace dlc;
using namespace dlc::emit;

namespace {

/// Users' names become identifiers that differ even in upper case.
class Identifiers {
public:
  std::string make(StringRef name) {
    std::string plain;
    for (char c : name)
      if (isAlnum(c))
        plain += c;
      else if (!plain.empty() && plain.back() != '_')
        plain += '_';
    plain = StringRef(plain).rtrim('_').str();
    if (plain.empty())
      plain = "tensor";
    std::string unique = plain;
    for (int copy = 2; !taken.insert(StringRef(unique).upper()).second; ++copy)
      unique = plain + "_" + std::to_string(copy);
    return unique;
  }

private:
  StringSet<> taken;
};

/// Octal escapes keep quotes, trigraphs and comment marks from meaning
/// anything.
std::string stringLiteral(StringRef text) {
  std::string literal;
  raw_string_ostream out(literal);
  out << '"';
  for (char c : text)
    if (isPrint(c) && !StringRef("\"\\?*").contains(c))
      out << c;
    else
      out << format("\\%03o", static_cast<unsigned char>(c));
  out << '"';
  return literal;
}

std::string list(ArrayRef<int64_t> values) {
  return formatv("{0:$[, ]}", make_range(values.begin(), values.end()));
}

class HeaderPrinter {
public:
  HeaderPrinter(const ModelPlan &plan, raw_ostream &out)
      : plan(plan), out(out), macro(StringRef(plan.options.prefix).upper()) {}

  void print() {
    out << kHeaderMark
        << formatv("{0}. */\n"
                   "#ifndef DLC_MODEL_{1}_H\n#define DLC_MODEL_{1}_H\n\n{2}\n",
                   plan.options.target.name, plan.options.prefix,
                   runHeaderText());
    for (auto [index, tensor] : enumerate(plan.variants.front().tensors))
      printTensor(tensor, index < plan.inputCount);
    out << "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";
    printHeaderCheck(plan, out);
    if (plan.options.target.isGpu())
      printInfo();
    else
      printFunctions();
    out << "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
  }

private:
  void printTensor(const TensorPlan &tensor, bool isInput) {
    std::string name = identifiers.make(tensor.name);
    auto define = [&](const Twine &what, const auto &value) {
      out << "#define " << macro << "_" << StringRef(name).upper() << "_"
          << what << " " << value << "\n";
    };
    out << formatv("/* {0} of {1} */\n", isInput ? "An input" : "An output",
                   tensor.type.getElementType());
    define("NAME", stringLiteral(tensor.name));
    define("RANK", tensor.type.getRank());
    for (auto [axis, size] : enumerate(tensor.type.getShape()))
      define("DIM_" + Twine(axis), size);
    define("ELEMENTS", tensor.type.getNumElements());
    out << "\n";
    buffers += formatv(",\n    {0}{1} *{2}_{3}", isInput ? "const " : "",
                       spell(tensor.type.getElementType()).cType,
                       isInput ? "in" : "out", name);
  }

  void printInfo() {
    out << formatv(R"(/* The kernels, which need {1}.
 * Give its address to dlc_model_adopt in dlc/Runtime/runtime.h. */
extern const struct dlc_model_info {0}_info;

)",
                   plan.options.prefix, plan.options.target.requirement);
  }

  void printFunctions() {
    out << formatv(R"(/* Nonzero if this CPU has {1}. */
int {0}_supported(void);

/* The workspace of one call that uses up to `threads` threads. */
size_t {0}_workspace_bytes(int threads);

/* Runs the model, and returns when every output is written. It allocates
 * nothing. Null `options` mean the calling thread and seed 0.
 *
 * The workspace is 64-byte aligned and may hold anything on entry; calls that
 * run at the same time need one each. Tensors are dense and row-major, with the
 * shapes above, and an output may overlap no other buffer. */
dlc_status {0}_run(const dlc_run_options *options, void *workspace{2});

)",
                   plan.options.prefix, plan.options.target.requirement,
                   buffers);
    if (plan.options.separateWeights)
      out << formatv(
          R"(/* Maps the model's .weights file, read-only and for the life of the process.
 * Until it has succeeded, a run returns DLC_NO_WEIGHTS. */
dlc_status {0}_map_weights(const char *path);

)",
          plan.options.prefix);
    if (!plan.options.dimNames.empty())
      printRunShaped();
  }

  void printRunShaped() {
    std::string sizes;
    for (const std::string &name : plan.options.dimNames)
      sizes += ",\n    int64_t size_" + identifiers.make(name);
    out << "/* The same at the given sizes, which must be one of these. The "
           "first "
           "are those\n * of the shapes above.\n";
    for (const VariantPlan &variant : plan.variants) {
      out << " *   (" << list(variant.dims) << "):";
      for (const TensorPlan &tensor : variant.tensors)
        out << " [" << list(tensor.type.getShape()) << "]";
      out << "\n";
    }
    out << formatv(
        " */\ndlc_status {0}_run_shaped(const dlc_run_options *options, "
        "void *workspace{1}{2});\n\n",
        plan.options.prefix, sizes, buffers);
  }

  const ModelPlan &plan;
  raw_ostream &out;
  std::string macro;
  Identifiers identifiers;
  /// The parameters that follow the workspace and the sizes.
  std::string buffers;
};

} // namespace

void emit::printHeader(const ModelPlan &plan, raw_ostream &out) {
  HeaderPrinter(plan, out).print();
}
