#include "Inputs.h"

#include "Elements.h"

using namespace mlir;

bool dlc::OnnxInput::isShortList() const {
  return dims && dims->size() <= 1 &&
         llvm::all_of(*dims, [](const OnnxDim &dim) {
           return dim.size.value_or(0) <= importer::kMaxSpecializedElements;
         });
}

namespace dlc::importer {

Type declaredElementType(MLIRContext &context,
                         const onnx::ValueInfoProto &value) {
  if (!value.type().has_tensor_type())
    refuse("'{0}' is not a dense tensor; sequences, maps and optionals are not "
           "supported",
           value.name());
  return within([&] { return "tensor '" + value.name() + "'"; },
                [&] {
                  return elementType(context,
                                     value.type().tensor_type().elem_type());
                });
}

static std::vector<OnnxDim> declaredDims(const onnx::ValueInfoProto &value) {
  std::vector<OnnxDim> dims;
  // Some exporters write an unknown extent as -1 or "?".
  for (const auto &dim : value.type().tensor_type().shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      dims.push_back({.size = dim.dim_value()});
    else if (dim.dim_param().empty() || dim.dim_param() == "?")
      dims.push_back(
          {.name = value.name() + "." + std::to_string(dims.size())});
    else
      dims.push_back({.name = dim.dim_param()});
  }
  return dims;
}

std::vector<OnnxInput> declaredInputs(MLIRContext &context,
                                      const onnx::GraphProto &graph) {
  llvm::StringSet<> initialized;
  for (const onnx::TensorProto &tensor : graph.initializer())
    initialized.insert(tensor.name());
  std::vector<OnnxInput> inputs;
  for (const onnx::ValueInfoProto &value : graph.input()) {
    OnnxInput &input = inputs.emplace_back();
    input.name = value.name();
    input.elementType = declaredElementType(context, value);
    if (value.type().tensor_type().has_shape())
      input.dims = declaredDims(value);
    input.hasDefault = initialized.contains(input.name);
  }
  llvm::StringSet<> deciders = findShapeDeciders(graph, inputs);
  for (OnnxInput &input : inputs)
    input.decidesShapes = deciders.contains(input.name) && input.isShortList();
  return inputs;
}

namespace {

/// The sizes or ranges of symbolic dimensions, and what set each.
class DimSizes {
public:
  DimSizes(ArrayRef<OnnxInput> inputs, const OnnxBindings &bindings)
      : ranges(bindings.ranges) {
    llvm::StringSet<> names;
    for (const OnnxInput &input : inputs)
      for (const OnnxDim &dim : input.dims.value_or(std::vector<OnnxDim>()))
        names.insert(dim.name);
    auto checkName = [&](StringRef name) {
      if (name.empty() || !names.contains(name))
        refuse("no input has a dimension named '{0}'", name);
    };
    for (const auto &[name, size] : bindings.dims) {
      checkName(name);
      sizes[name] = {size, "--dim"};
    }
    for (const auto &[name, range] : ranges) {
      checkName(name);
      if (sizes.contains(name))
        refuse("the dimension '{0}' has both a size and a range", name);
      if (range.lowest < 0 || range.lowest > range.highest ||
          range.highest > kMaxElements)
        refuse("the dimension '{0}' cannot range from {1} to {2}: a range "
               "rises, from 0 or more to 2^40 or less",
               name, range.lowest, range.highest);
    }
    for (const OnnxInput &input : inputs)
      if (!bindings.state.contains(input.name))
        for (const OnnxDim &dim : input.dims.value_or(std::vector<OnnxDim>()))
          names.erase(dim.name);
    for (StringRef name : names.keys())
      if (!name.empty())
        ranges.try_emplace(name.str(), 0, kDefaultStateLength);
  }

  /// The shape of a constant also ends the ranges of its dimensions.
  void learn(const OnnxInput &input, Ints shape, bool isConstant) {
    if (!input.dims)
      return;
    auto fits = [](const OnnxDim &dim, int64_t size) {
      return dim.size.value_or(size) == size;
    };
    if (!std::ranges::equal(*input.dims, shape, fits))
      refuse("input '{0}' has shape {1} but the model takes {2}", input.name,
             listText(shape), declaration(*input.dims));
    for (auto [dim, size] : llvm::zip_equal(*input.dims, shape)) {
      if (dim.name.empty())
        continue;
      if (auto range = ranges.find(dim.name); range != ranges.end()) {
        auto [lowest, highest] = range->second;
        if (size < lowest || size > highest)
          refuse("the dimension '{0}' is {1} by input '{2}', outside its range "
                 "from {3} to {4}",
                 dim.name, size, input.name, lowest, highest);
        if (!isConstant)
          continue;
      }
      const auto &[known, source] =
          sizes.try_emplace(dim.name, size, "input '" + input.name + "'")
              .first->second;
      if (known != size)
        refuse("the dimension '{0}' is {1} by {2} but {3} by input '{4}'",
               dim.name, known, source, size, input.name);
    }
  }

  Shape resolve(Builder &builder, const OnnxInput &input) const {
    if (!input.dims)
      refuse("input '{0}' has no declared shape; give one with --shape",
             input.name);
    Shape shape;
    for (const OnnxDim &dim : *input.dims) {
      auto range = ranges.find(dim.name);
      if (dim.size || sizes.contains(dim.name))
        shape.push_back(dim.size ? *dim.size : sizes.at(dim.name).first);
      else if (range != ranges.end())
        shape.push_back(builder.getAttr<DimAttr>(
            builder.getStringAttr(dim.name), range->second.lowest,
            range->second.highest));
      else
        refuse("input '{0}' has the open shape {1}; fix it with --shape",
               input.name, declaration(*input.dims));
    }
    return shape;
  }

private:
  static std::string declaration(ArrayRef<OnnxDim> dims) {
    auto describe = [](const OnnxDim &dim) {
      return dim.size ? std::to_string(*dim.size) : dim.name;
    };
    return "[" + llvm::join(llvm::map_range(dims, describe), ", ") + "]";
  }

  llvm::StringMap<std::pair<int64_t, std::string>> sizes;
  std::map<std::string, SizeRange> ranges;
};

} // namespace

static const OnnxInput &findInput(ArrayRef<OnnxInput> inputs, StringRef name) {
  SmallVector<std::string> required;
  for (const OnnxInput &input : inputs) {
    if (input.name == name)
      return input;
    if (!input.hasDefault)
      required.push_back("'" + input.name + "'");
  }
  refuse("there is no input '{0}'; the model takes {1}", name,
         required.empty() ? "none" : llvm::join(required, ", "));
}

/// The elements of `type` in `list`, which commas separate.
static Tensor parseValues(Graph &graph, StringRef list, Type type) {
  SmallVector<StringRef> words;
  list.split(words, ',', /*MaxSplit=*/-1, /*KeepEmpty=*/!list.empty());
  if (std::ssize(words) > kMaxSpecializedElements)
    refuse("it decides a shape, so it may have at most {0} elements, not {1}",
           kMaxSpecializedElements, words.size());
  IntList integers;
  SmallVector<double> floats;
  for (StringRef word : words)
    if (isa<FloatType>(type)
            ? !llvm::to_float(word, floats.emplace_back())
            : word.trim().getAsInteger(10, integers.emplace_back()))
      refuse("'{0}' is not a value of type {1}", word, type);
  if (isa<FloatType>(type))
    return graph.floats(floats, type);
  Tensor values = graph.integers(Shape(integers)).to(type);
  if (graph.knownIntegers(values) != integers)
    refuse("the values {0} do not fit the type {1}", listText(integers), type);
  return values;
}

static DictionaryAttr argumentAttributes(Builder &builder,
                                         const OnnxInput &input) {
  NamedAttrList attributes;
  attributes.set(DlcDialect::kNameAttr, builder.getStringAttr(input.name));
  SmallVector<StringRef> names;
  if (input.dims)
    for (const OnnxDim &dim : *input.dims)
      names.push_back(dim.name);
  if (!input.dims ||
      llvm::any_of(*input.dims, [](const OnnxDim &dim) { return !dim.size; }))
    attributes.set(DlcDialect::kDimNamesAttr, builder.getStrArrayAttr(names));
  return attributes.getDictionary(builder.getContext());
}

SmallVector<DictionaryAttr> bindInputs(Scope &scope, ArrayRef<OnnxInput> inputs,
                                       const OnnxBindings &bindings) {
  Graph &graph = scope.graph;
  DimSizes sizes(inputs, bindings);
  for (const auto &[name, shape] : bindings.shapes)
    sizes.learn(findInput(inputs, name), shape, /*isConstant=*/false);
  for (const auto &[name, list] : bindings.values) {
    const OnnxInput &input = findInput(inputs, name);
    if (!input.isShortList())
      refuse("input '{0}' decides no shape, so it is fed at run time", name);
    Tensor values =
        within([&] { return "input '" + input.name + "'"; },
               [&] { return parseValues(graph, list, input.elementType); });
    if (input.dims && input.dims->empty() && values.size() == 1)
      values = values.reshape({});
    sizes.learn(input, fixedValues(values.shape()), /*isConstant=*/true);
    scope.define(name, values);
  }

  SmallVector<DictionaryAttr> attributes;
  for (const OnnxInput &input : inputs) {
    auto given = bindings.shapes.find(input.name);
    bool hasShape = given != bindings.shapes.end();
    if (bindings.values.contains(input.name) ||
        (input.hasDefault && !hasShape && !bindings.state.contains(input.name)))
      continue;
    if (input.decidesShapes && !bindings.state.contains(input.name))
      graph.deciders.insert(input.name);
    Shape shape = hasShape && !input.dims ? Shape(given->second)
                                          : sizes.resolve(graph, input);
    RankedTensorType type =
        within([&] { return "input '" + input.name + "'"; },
               [&] { return graph.checkedType(shape, input.elementType); });
    scope.define(input.name, graph.argument(type, input.name));
    attributes.push_back(argumentAttributes(graph, input));
  }
  return attributes;
}

} // namespace dlc::importer
