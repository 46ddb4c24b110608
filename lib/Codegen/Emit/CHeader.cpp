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
      printTensor(tensor, index);
    for (size_t dim = 0; dim < plan.options.dimNames.size(); ++dim)
      printDim(dim);
    out << "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";
    printHeaderCheck(plan, out);
    if (plan.options.target.isGpu())
      printInfo();
    else
      printFunctions();
    out << "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
  }

private:
  auto definerFor(std::string name) {
    return [this, name](const Twine &what, const auto &value) {
      out << "#define " << macro << "_" << StringRef(name).upper() << "_"
          << what << " " << value << "\n";
    };
  }

  void printDim(size_t dim) {
    std::string name = identifiers.make(plan.options.dimNames[dim]);
    dimIdentifiers[plan.options.dimNames[dim]] = name;
    sizes += ",\n    int64_t size_" + name;
    sizeArguments += ", size_" + name;
    int64_t lowest = kMaxElements, highest = 0;
    for (const VariantPlan &variant : plan.variants) {
      lowest = std::min(lowest, variant.sizes[dim].lowest());
      highest = std::max(highest, variant.sizes[dim].highest());
    }
    size_t firstBound = plan.options.dimNames.size() - plan.bounds.size();
    out << (dim < firstBound ? "/* A dimension */\n" : "/* A bound */\n");
    if (dim >= firstBound) {
      definerFor(name)("NAME", stringLiteral(plan.options.dimNames[dim]));
      definerFor(name)("BOUND", dim - firstBound);
    }
    definerFor(name)("LOWEST", lowest);
    definerFor(name)("HIGHEST", highest);
    out << "\n";
  }

  void printTensor(const TensorPlan &tensor, size_t index) {
    bool isInput = index < plan.inputCount;
    std::string name = identifiers.make(tensor.name);
    auto define = definerFor(name);
    out << formatv("/* {0} of {1}{2} */\n", isInput ? "An input" : "An output",
                   tensor.type.getElementType(),
                   tensor.capacity == shapeOf(tensor.type)
                       ? ""
                       : ", with room for the shape that the outcome tells");
    define("NAME", stringLiteral(tensor.name));
    define("RANK", tensor.type.getRank());
    for (auto [axis, size] : enumerate(tensor.capacity))
      define("DIM_" + Twine(axis), size.highest());
    define("ELEMENTS", product(tensor.capacity).highest());
    define("INDEX", index);
    out << "\n";
    std::string type = formatv("{0}{1} *", isInput ? "const " : "",
                               spell(tensor.type.getElementType()).cType);
    name.insert(0, isInput ? "in_" : "out_");
    buffers += ",\n    " + type + name;
    size_t end =
        isInput ? plan.inputCount : plan.variants.front().tensors.size();
    if (index + plan.stateCount() < end) {
      stepBuffers += ",\n    " + type + name;
      stepArguments += ",\n      " + name;
    } else {
      stepArguments +=
          formatv(",\n      ({0})(void *)((char *)state + {1})", type,
                  stateOffset(index + plan.stateCount() - end));
    }
  }

  /// Where state number `number` begins, with room for any sizes before it.
  int64_t stateOffset(size_t number) const {
    int64_t offset = 0;
    for (size_t input = plan.inputCount - plan.stateCount(); number-- > 0;
         ++input) {
      int64_t most = 0;
      for (const VariantPlan &variant : plan.variants)
        most = std::max(most, variant.tensors[input].bytes().highest());
      offset += roundUp(Extent(most), kernel::kBufferAlignment).fixed();
    }
    return offset;
  }

  void printStep() {
    out << formatv(
        R"(/* A run that keeps its state in one block of this many bytes, 64-byte aligned.
 * Zero bytes are the state before the first call. A call that is refused leaves
 * it as it was. */
#define {1}_STATE_BYTES {2}

static inline dlc_status {0}_step(const dlc_run_options *options,
    void *workspace, void *state{3}{4}) {{
  return {0}_run{5}(options, workspace{6}{7});
}

)",
        plan.options.prefix, macro, stateOffset(plan.stateCount()), sizes,
        stepBuffers, sizes.empty() ? "" : "_shaped", sizeArguments,
        stepArguments);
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

/* The workspace of one call that uses up to `threads` threads, at any of the
 * model's sizes. */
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
    if (plan.measures())
      out << "/* Some sizes of this model depend on its data. A run tells the "
             "real shapes in\n * the `outcome` of its options, and returns "
             "DLC_BOUND_PASSED if it needs a\n * larger bound. The function "
             "above uses the highest. */\n\n";
    if (plan.options.separateWeights)
      out << formatv(
          R"(/* Maps the model's .weights file, read-only and for the life of the process.
 * Until it has succeeded, a run returns DLC_NO_WEIGHTS. */
dlc_status {0}_map_weights(const char *path);

)",
          plan.options.prefix);
    if (!plan.options.dimNames.empty())
      printRunShaped();
    if (plan.stateCount() != 0)
      printStep();
  }

  /// By the names of the parameters, since a user's name could end the comment.
  void printShape(Extents shape) {
    out << " [";
    interleaveComma(shape, out, [&](Extent extent) {
      printExtent(out, extent, [&](DimAttr dim) {
        out << dimIdentifiers.at(dim.getName().getValue());
      });
    });
    out << "]";
  }

  void printRunShaped() {
    out << "/* The same at the given sizes, which must be among these. The "
           "shapes "
           "above are\n * those of the first line, with the highest size of "
           "any "
           "range.\n";
    for (const VariantPlan &variant : plan.variants) {
      out << " *   (" << join(map_range(variant.sizes, rangeText), ", ")
          << "):";
      for (const TensorPlan &tensor : variant.tensors)
        printShape(tensor.capacity);
      out << "\n";
    }
    out << formatv(
        R"( * At other sizes it returns DLC_UNSUPPORTED_SHAPE, having written nothing. */
dlc_status {0}_run_shaped(const dlc_run_options *options, void *workspace{1}{2});

/* Null if the model runs at these sizes. Otherwise a static text that names the
 * dimension or the node that is at fault. */
const char *{0}_shape_error({3});

/* The workspace of one call at these sizes; 0 if the model refuses them. */
size_t {0}_workspace_bytes_shaped(int threads{1});

/* Fills `shape` with the extents of a tensor, given by its _INDEX. */
dlc_status {0}_shape_of(int tensor, int64_t *shape{1});

)",
        plan.options.prefix, sizes, buffers, StringRef(sizes).drop_front());
  }

  const ModelPlan &plan;
  raw_ostream &out;
  std::string macro;
  Identifiers identifiers;
  StringMap<std::string> dimIdentifiers;
  /// Lists of parameters, each after a comma.
  std::string sizes, buffers, stepBuffers;
  /// Lists of arguments, likewise.
  std::string sizeArguments, stepArguments;
};

} // namespace

void emit::printHeader(const ModelPlan &plan, raw_ostream &out) {
  HeaderPrinter(plan, out).print();
}
