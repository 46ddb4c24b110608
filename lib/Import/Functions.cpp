// Inlining of a model's local functions, so that nothing later sees a call.
#include "Model.h"
#include "Refusal.h"

#include <later_fields.pb.h>

using namespace llvm;

namespace dlc::importer {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

template <typename Fields, typename Message>
Fields laterFields(const Message &message) {
  Fields fields;
  if (!fields.ParseFromString(message.SerializeAsString()))
    refuse("'{0}' is damaged", message.name());
  return fields;
}

std::string canonicalDomain(const std::string &domain) {
  return isDefaultDomain(domain) ? "" : domain;
}

/// What the names in a function's body stand for in one call.
struct Call {
  std::string nodePrefix;
  std::string tensorPrefix;
  int64_t opset;
  StringMap<std::string> arguments;
  StringMap<onnx::AttributeProto> attributes;
  /// The attributes that the function declares or refers to.
  StringSet<> parameters;

  void rename(std::string &tensor) const {
    if (auto bound = arguments.find(tensor); bound != arguments.end())
      tensor = bound->second;
    else if (!tensor.empty())
      tensor.insert(0, tensorPrefix);
  }
};

class Inliner {
public:
  explicit Inliner(const Model &model) : modelOpset(model.opset) {
    for (const onnx::FunctionProto &function : model.proto.functions())
      functions[{canonicalDomain(function.domain()), function.name(),
                 laterFields<LaterFunctionFields>(function).overload()}] =
          &function;
  }

  void expand(Nodes &nodes, int64_t depth) {
    Nodes expanded;
    for (onnx::NodeProto &node : nodes)
      append(std::move(node), expanded, depth);
    nodes = std::move(expanded);
  }

private:
  void append(onnx::NodeProto node, Nodes &nodes, int64_t depth) {
    if (depth > kMaxNesting)
      refuse("functions and subgraphs nest more than {0} deep at node '{1}'",
             kMaxNesting, nodeName(node));
    if (++nodeCount > kMaxNodes)
      refuse("the model has more than {0} nodes", kMaxNodes);
    auto function =
        functions.empty()
            ? functions.end()
            : functions.find({canonicalDomain(node.domain()), node.op_type(),
                              laterFields<LaterNodeFields>(node).overload()});
    if (function != functions.end()) {
      appendCall(node, *function->second, nodes, depth + 1);
      return;
    }
    for (onnx::AttributeProto &attribute : *node.mutable_attribute())
      if (attribute.has_g())
        expand(*attribute.mutable_g()->mutable_node(), depth + 1);
    nodes.Add(std::move(node));
  }

  void appendCall(const onnx::NodeProto &caller,
                  const onnx::FunctionProto &function, Nodes &nodes,
                  int64_t depth) {
    if (caller.input_size() > function.input_size() ||
        caller.output_size() > function.output_size())
      refuse("node '{0}' has more inputs or outputs than the function {1}",
             nodeName(caller), function.name());
    charge(function.ByteSizeLong());
    Call call = bind(caller, function);
    for (onnx::NodeProto node : function.node()) {
      substitute(node, call);
      append(std::move(node), nodes, depth);
    }
    for (const onnx::AttributeProto &attribute : caller.attribute())
      if (!call.parameters.contains(attribute.name()) &&
          !isAnnotation(attribute))
        refuse("node '{0}': the function {1} has no attribute {2}",
               nodeName(caller), function.name(), attribute.name());
    // Through a copy, since a function may return an input, or a tensor twice.
    for (auto [outer, inner] : zip(caller.output(), function.output())) {
      onnx::NodeProto copy;
      copy.set_op_type("Identity");
      copy.set_name(nodeName(caller));
      copy.add_input(inner);
      call.rename(*copy.mutable_input(0));
      copy.add_output(outer);
      charge(copy.ByteSizeLong());
      if (!outer.empty())
        append(std::move(copy), nodes, depth);
    }
  }

  Call bind(const onnx::NodeProto &caller,
            const onnx::FunctionProto &function) const {
    // Its ops must be the same in its opset and the model's, and so in between.
    int64_t opset = defaultOpset(function.opset_import());
    Call call{nodeName(caller) + "/",
              formatv("{0}#{1}/", function.name(), nodeCount),
              opset == 0 ? modelOpset
                         : std::clamp(opset, kOldestOpset, kNewestOpset)};
    call.parameters.insert_range(function.attribute());
    for (auto [index, formal] : enumerate(function.input()))
      call.arguments[formal] = std::cmp_less(index, caller.input_size())
                                   ? caller.input(static_cast<int>(index))
                                   : "";
    auto fields = laterFields<LaterFunctionFields>(function);
    for (const std::string &bytes : fields.default_attributes()) {
      onnx::AttributeProto fallback;
      if (!fallback.ParseFromString(bytes))
        refuse("the function {0} is damaged", function.name());
      call.attributes[fallback.name()] = fallback;
      call.parameters.insert(fallback.name());
    }
    for (const onnx::AttributeProto &attribute : caller.attribute())
      call.attributes[attribute.name()] = attribute;
    return call;
  }

  void substitute(onnx::NodeProto &node, Call &call) {
    node.set_name(call.nodePrefix + nodeName(node));
    charge(node.name().size());
    for (std::string &name : llvm::concat<std::string>(*node.mutable_input(),
                                                       *node.mutable_output()))
      rename(name, call);
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> own;
    own.Swap(node.mutable_attribute());
    for (onnx::AttributeProto &attribute : own) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g())
          substitute(*attribute.mutable_g(), call);
        *node.add_attribute() = std::move(attribute);
        continue;
      }
      call.parameters.insert(attribute.ref_attr_name());
      if (auto given = call.attributes.find(attribute.ref_attr_name());
          given != call.attributes.end()) {
        charge(given->second.ByteSizeLong());
        (*node.add_attribute() = given->second).set_name(attribute.name());
      }
    }
    if (call.opset != modelOpset) {
      onnx::AttributeProto &opset = *node.add_attribute();
      opset.set_name(kOpsetAttribute.str());
      opset.set_type(onnx::AttributeProto::INT);
      opset.set_i(call.opset);
      charge(opset.ByteSizeLong());
    }
  }

  void substitute(onnx::GraphProto &graph, Call &call) {
    for (onnx::ValueInfoProto &value : llvm::concat<onnx::ValueInfoProto>(
             *graph.mutable_input(), *graph.mutable_output()))
      rename(*value.mutable_name(), call);
    for (onnx::TensorProto &tensor : *graph.mutable_initializer())
      rename(*tensor.mutable_name(), call);
    for (onnx::NodeProto &node : *graph.mutable_node())
      substitute(node, call);
  }

  void rename(std::string &tensor, const Call &call) {
    call.rename(tensor);
    charge(tensor.size());
  }

  /// A small file whose functions call each other twice can fill any memory.
  void charge(size_t bytes) {
    copiedBytes += static_cast<int64_t>(bytes);
    if (copiedBytes > kMaxInlinedBytes)
      refuse("the model's functions expand to more than {0} bytes",
             kMaxInlinedBytes);
  }

  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, const onnx::FunctionProto *> functions;
  int64_t modelOpset;
  int64_t nodeCount = 0;
  int64_t copiedBytes = 0;
};

} // namespace

void inlineFunctions(Model &model) {
  Inliner(model).expand(*model.proto.mutable_graph()->mutable_node(), 0);
}

} // namespace dlc::importer
