#include "Node.h"

#include "Elements.h"
#include "Rules.h"

using namespace mlir;
using onnx::AttributeProto;

namespace dlc::importer {

Node::Node(Scope &scope, const onnx::NodeProto &proto)
    : scope(scope), proto(proto), attributesRead(proto.attribute_size()),
      inputsRead(proto.input_size()),
      version(integer(kOpsetAttribute, scope.model->opset)),
      outputs(proto.output_size()) {}

void Node::import() {
  graph().countNode();
  graph().setNode(nodeName(proto), op());
  Tensor first = findRule(proto)->import(*this);
  refuseUnread();
  if (!first)
    return;
  setOutput(0, first);
  for (auto [name, tensor] : llvm::zip_equal(proto.output(), outputs)) {
    if (name.empty())
      continue;
    if (!tensor)
      refuse("its output '{0}' is not supported", name);
    define(name, tensor);
  }
}

void Node::define(const std::string &name, Tensor output) const {
  scope.define(name, mayPassOnAtSomeSizes(output) ? graph().keptApart(output)
                                                  : output);
}

bool Node::mayPassOnAtSomeSizes(Tensor output) const {
  constexpr std::array<StringRef, 5> kAtAllSizes{"Cast", "CastLike", "Dropout",
                                                 "Identity", "Transpose"};
  Operation *source = Value(output).getDefiningOp();
  return source && source->getLoc() != graph().getLoc() &&
         !llvm::is_contained(kAtAllSizes, op());
}

void Node::refuseUnread() const {
  for (auto [index, attribute] : llvm::enumerate(proto.attribute())) {
    if (attributesRead[index] || isAnnotation(attribute))
      continue;
    if (markRead(attribute.name()) != &attribute)
      refuse("the attribute {0} is given twice", attribute.name());
    refuse("the attribute {0} is not supported on this node in opset {1}",
           attribute.name(), opset());
  }
  for (int index = 0; index < inputCount(); ++index)
    if (hasInput(index) && !inputsRead[index])
      refuse("input {0}, '{1}', is not supported on this node in opset {2}",
             index, proto.input(index), opset());
}

void Node::ignore(StringRef name) const { markRead(name); }

void Node::ignoreInput(int index) const {
  if (hasInput(index))
    readInput(index);
}

bool Node::hasInput(int index) const {
  return index < inputCount() && !proto.input(index).empty();
}

const std::string &Node::readInput(int index) const {
  if (!hasInput(index))
    refuse("input {0} is missing", index);
  inputsRead.set(index);
  return proto.input(index);
}

Item Node::item(int index) const { return scope.lookup(readInput(index)); }

Tensor Node::stored(int index) const {
  Item given = item(index);
  if (!std::holds_alternative<Tensor>(given))
    refuse("this use of the sequence '{0}' is not supported",
           proto.input(index));
  return std::get<Tensor>(given);
}

Sequence Node::sequence(int index) const {
  Item given = item(index);
  if (!std::holds_alternative<Sequence>(given))
    refuse("no node gives the sequence '{0}'", proto.input(index));
  return std::get<Sequence>(given);
}

Tensor Node::input(int index) {
  Tensor own = stored(index);
  Tensor wide = widened(own);
  if (index == 0 && wide.element() != own.element())
    narrowType = own.element();
  return wide;
}

Tensor Node::optionalInput(int index) {
  return hasInput(index) ? input(index) : Tensor();
}

std::string Node::valueOfInput(int index) const {
  return "the value of '" + proto.input(index) + "'";
}

Shape Node::knownExtents(int index) const {
  return graph().measureEach(stored(index));
}

Extent Node::knownExtent(int index) const {
  return graph().measure(stored(index));
}

IntList Node::knownIntegers(int index) const {
  Shape values = graph().knownExtents(stored(index));
  return fixedSizes(values, valueOfInput(index));
}

int64_t Node::knownInteger(int index) const {
  Extent value = graph().knownExtents(stored(index).reshape({})).front();
  return fixedSize(value, valueOfInput(index));
}

SmallVector<double> Node::knownFloats(int index) const {
  Tensor values = stored(index);
  if (!graph().isKnown(values))
    graph().refuseUnknown(values, valueOfInput(index));
  return graph().knownFloats(values);
}

Shape Node::extentsOrInput(StringRef name, int index) const {
  return hasInput(index) ? knownExtents(index) : Shape(integers(name));
}

IntList Node::integersOrInput(StringRef name, int index) const {
  return hasInput(index) ? knownIntegers(index) : integers(name);
}

bool Node::has(StringRef name) const {
  return llvm::any_of(proto.attribute(), [&](const AttributeProto &attribute) {
    return attribute.name() == name;
  });
}

const AttributeProto *Node::markRead(StringRef name) const {
  for (auto [index, attribute] : llvm::enumerate(proto.attribute())) {
    if (attribute.name() != name)
      continue;
    attributesRead.set(index);
    return &attribute;
  }
  return nullptr;
}

const AttributeProto *Node::find(StringRef name,
                                 AttributeProto::AttributeType type) const {
  const AttributeProto *attribute = markRead(name);
  if (!attribute)
    return nullptr;
  if (!attribute->ref_attr_name().empty())
    refuse("the attribute {0} refers to {1} outside any function", name,
           attribute->ref_attr_name());
  if (attribute->type() != type)
    refuse("the attribute {0} has type {1} but needs {2}", name,
           AttributeProto::AttributeType_Name(attribute->type()),
           AttributeProto::AttributeType_Name(type));
  return attribute;
}

const AttributeProto &Node::require(StringRef name,
                                    AttributeProto::AttributeType type) const {
  const AttributeProto *attribute = find(name, type);
  if (!attribute)
    refuse("the attribute {0} is missing", name);
  return *attribute;
}

int64_t Node::integer(StringRef name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name))
    return *fallback;
  return require(name, AttributeProto::INT).i();
}

int64_t Node::count(StringRef name, std::optional<int64_t> fallback) const {
  int64_t value = integer(name, fallback);
  if (value < 1 || value > kMaxElements)
    refuse("the attribute {0} is {1}, outside the range from 1 to 2^40", name,
           value);
  return value;
}

bool Node::flag(StringRef name, bool fallback) const {
  return integer(name, fallback) != 0;
}

double Node::number(StringRef name, float fallback) const {
  return has(name) ? require(name, AttributeProto::FLOAT).f() : fallback;
}

StringRef Node::string(StringRef name) const {
  return require(name, AttributeProto::STRING).s();
}

StringRef Node::choice(StringRef name, ArrayRef<StringRef> options) const {
  if (!has(name))
    return options.front();
  if (!llvm::is_contained(options, string(name)))
    refuse("the attribute {0} is '{1}' but must be one of {2}", name,
           string(name), llvm::join(options, ", "));
  return string(name);
}

Type Node::type(StringRef name, Type fallback) const {
  if (fallback && !has(name))
    return fallback;
  return elementType(graph().context(), integer(name));
}

Tensor Node::atPrecision(StringRef name, Tensor x) const {
  Type precision = type(name, graph().getF32Type());
  if (!isa<FloatType>(precision))
    refuse("the attribute {0} is {1} but must be a float type", name,
           precision);
  return precision.isF64() && x.isFloat() ? x.to(precision) : x;
}

Tensor Node::tensor(StringRef name) const {
  return graph().constant(readTensor(
      graph(), require(name, AttributeProto::TENSOR).t(), scope.model));
}

IntList Node::integers(StringRef name) const {
  const AttributeProto *list = find(name, AttributeProto::INTS);
  return list ? llvm::to_vector(list->ints()) : IntList();
}

SmallVector<double> Node::numbers(StringRef name) const {
  const AttributeProto *list = find(name, AttributeProto::FLOATS);
  return list ? llvm::to_vector_of<double>(list->floats())
              : SmallVector<double>();
}

SmallVector<StringRef> Node::strings(StringRef name) const {
  const AttributeProto *list = find(name, AttributeProto::STRINGS);
  return list ? llvm::to_vector_of<StringRef>(list->strings())
              : SmallVector<StringRef>();
}

const onnx::GraphProto &Node::subgraph(StringRef name) const {
  return require(name, AttributeProto::GRAPH).g();
}

std::string Node::placeInSubgraph() const {
  return scope.path.empty() ? "" : scope.path + llvm::join(proto.output(), ",");
}

std::optional<int64_t> Node::onlyJoinedAlong(int output) const {
  const std::string &name = proto.output(output);
  SmallVector<int64_t> axes;
  for (const onnx::NodeProto &user : scope.proto.node())
    if (user.op_type() == "ConcatFromSequence" &&
        llvm::is_contained(user.input(), name))
      if (Node joining(scope, user); !joining.flag("new_axis"))
        axes.push_back(joining.integer("axis"));
  if (axes.empty() || !llvm::all_equal(axes) ||
      std::ssize(axes) != countUses(scope.proto, name))
    return std::nullopt;
  return axes.front();
}

SmallVector<std::pair<StringRef, int>> Node::readersOf(int output) const {
  SmallVector<std::pair<StringRef, int>> readers;
  for (const onnx::NodeProto &user : scope.proto.node())
    for (auto [position, name] : llvm::enumerate(user.input()))
      if (name == proto.output(output))
        readers.emplace_back(user.op_type(), position);
  return readers;
}

SmallVector<Item> Node::call(StringRef name, ArrayRef<Item> arguments) const {
  const onnx::GraphProto &body = subgraph(name);
  Scope inner(graph(), scope.model, body, &scope,
              llvm::formatv("{0}{1}/{2}/", scope.path,
                            llvm::join(proto.output(), ","), name));
  // Before IR version 4, a graph had to list its initializers as inputs.
  SmallVector<StringRef> names;
  for (const onnx::ValueInfoProto &input : body.input())
    if (body.input_size() == std::ssize(arguments) ||
        !inner.hasInitializer(input.name()))
      names.push_back(input.name());
  if (names.size() != arguments.size())
    refuse("{0} has {1} inputs but is given {2}", name, names.size(),
           arguments.size());
  for (auto [input, argument] : llvm::zip_equal(names, arguments))
    inner.define(input, argument);
  SmallVector<Item> results = inner.importNodes();
  graph().setNode(nodeName(proto), op());
  return results;
}

bool Node::wantsOutput(int index) const {
  return index < outputCount() && !proto.output(index).empty();
}

void Node::setOutput(int index, Tensor tensor) {
  bool narrows = narrowType && tensor.element().isF32();
  setStoredOutput(index, narrows ? narrowed(tensor, narrowType) : tensor);
}

void Node::setStoredOutput(int index, Tensor tensor) {
  if (wantsOutput(index))
    outputs[index] = tensor;
}

Tensor Node::setOutputs(ArrayRef<Tensor> tensors) {
  if (tensors.empty() || std::ssize(tensors) != outputCount())
    refuse("it lists {0} outputs but gives {1}", outputCount(), tensors.size());
  for (int index = 1; index < outputCount(); ++index)
    setOutput(index, tensors[index]);
  return tensors.front();
}

Tensor Node::setItems(ArrayRef<Item> items) {
  if (std::ssize(items) != outputCount())
    refuse("it lists {0} outputs but gives {1}", outputCount(), items.size());
  for (auto [name, item] : llvm::zip_equal(proto.output(), items)) {
    if (name.empty())
      continue;
    if (const auto *tensor = std::get_if<Tensor>(&item))
      define(name, *tensor);
    else
      scope.define(name, item);
  }
  return {};
}

} // namespace dlc::importer
