// Puts the nodes of each graph in an order in which they can be imported. ONNX
// asks for one, but converters append nodes anywhere and runtimes forgive it.
#include "Model.h"
#include "Refusal.h"

using namespace llvm;

namespace dlc::importer {
namespace {

class Sorter {
public:
  explicit Sorter(onnx::GraphProto &graph) : graph(graph) {
    for (const onnx::ValueInfoProto &input : graph.input())
      producers.try_emplace(input.name(), nullptr);
    for (const onnx::TensorProto &tensor : graph.initializer())
      producers.try_emplace(tensor.name(), nullptr);
    entries.reserve(graph.node_size());
    for (onnx::NodeProto &node : *graph.mutable_node()) {
      Entry &entry = entries.emplace_back(&node);
      for (const std::string &name : node.input())
        if (!name.empty())
          entry.reads.push_back(name);
      for (onnx::AttributeProto &attribute : *node.mutable_attribute())
        if (attribute.has_g())
          append_range(entry.reads, Sorter(*attribute.mutable_g()).sort());
      for (const std::string &name : node.output())
        producers.try_emplace(name, &entry);
    }
  }

  /// Returns the names that the graph reads from the graphs around it.
  SmallVector<StringRef> sort() {
    for (Entry &entry : entries)
      if (entry.state == Waiting)
        place(entry);
    for (const onnx::ValueInfoProto &output : graph.output())
      findProducer(output.name());
    copy(order, graph.mutable_node()->pointer_begin());
    return outerNames;
  }

private:
  enum State : uint8_t { Waiting, Open, Placed };

  struct Entry {
    onnx::NodeProto *node;
    /// Its inputs, and what its subgraphs read from outside.
    SmallVector<StringRef, 2> reads;
    size_t readsFollowed = 0;
    State state = Waiting;
  };

  Entry *findProducer(StringRef name) {
    auto found = producers.find(name);
    if (found != producers.end())
      return found->second;
    outerNames.push_back(name);
    return nullptr;
  }

  /// Depth first, so a sorted graph keeps its order. A chain can be too long
  /// for recursion.
  void place(Entry &last) {
    SmallVector<Entry *> path{&last};
    while (!path.empty()) {
      Entry &entry = *path.back();
      entry.state = Open;
      if (entry.readsFollowed == entry.reads.size()) {
        entry.state = Placed;
        order.push_back(path.pop_back_val()->node);
        continue;
      }
      Entry *producer = findProducer(entry.reads[entry.readsFollowed++]);
      if (!producer || producer->state == Placed)
        continue;
      if (producer->state == Open)
        refuse("the graph has a cycle: node '{0}' and the node that gives the "
               "tensor '{1}' need each other",
               nodeName(*producer->node),
               producer->reads[producer->readsFollowed - 1]);
      path.push_back(producer);
    }
  }

  onnx::GraphProto &graph;
  std::vector<Entry> entries;
  /// Null for an input or an initializer.
  DenseMap<StringRef, Entry *> producers;
  std::vector<onnx::NodeProto *> order;
  SmallVector<StringRef> outerNames;
};

} // namespace

void sortNodes(onnx::GraphProto &graph) { Sorter(graph).sort(); }

} // namespace dlc::importer
