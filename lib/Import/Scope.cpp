// The names of one ONNX graph.
#include "Elements.h"
#include "Node.h"

using namespace mlir;

namespace dlc::importer {

Scope::Scope(Graph &graph, std::shared_ptr<const Model> model,
             const onnx::GraphProto &proto, Scope *outer, std::string path)
    : graph(graph), model(std::move(model)), proto(proto),
      path(std::move(path)), outer(outer) {
  // Of two with one name the last counts, as in ONNX Runtime.
  for (const onnx::TensorProto &tensor : proto.initializer())
    initializers[tensor.name()] = &tensor;
}

void Scope::define(StringRef name, Item item) {
  if (!items.try_emplace(name, std::move(item)).second)
    refuse("the tensor '{0}' is defined twice", name);
}

Item Scope::lookup(StringRef name) {
  if (auto known = items.find(name); known != items.end())
    return known->second;
  const onnx::TensorProto *initializer = initializers.lookup(name);
  if (!initializer && outer)
    return outer->lookup(name);
  if (!initializer)
    refuse("no input, initializer or node gives the tensor '{0}'", name);
  Tensor constant = graph.constant(
      within([&] { return "tensor '" + name.str() + "'"; },
             [&] { return readTensor(graph, *initializer, model); }));
  Value(constant).getDefiningOp()->setAttr(DlcDialect::kNameAttr,
                                           graph.getStringAttr(name));
  return items[name] = constant;
}

SmallVector<Item> Scope::importNodes() {
  for (const onnx::NodeProto &node : proto.node())
    within(
        [&] {
          return "node '" + nodeName(node) + "' (" + node.op_type() + ")";
        },
        [&] { Node(*this, node).import(); });
  SmallVector<Item> outputs;
  for (const onnx::ValueInfoProto &output : proto.output())
    outputs.push_back(lookup(output.name()));
  return outputs;
}

} // namespace dlc::importer
