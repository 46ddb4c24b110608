// The inputs for whose values a model is compiled.
#include "Inputs.h"
#include "Rules.h"

using namespace llvm;

namespace dlc::importer {

/// Adds to `names` what is computed from their values, and the outputs of each
/// node that `isSource`.
static void spread(const onnx::GraphProto &graph, StringSet<> &names,
                   function_ref<bool(const onnx::NodeProto &)> isSource) {
  for (const onnx::NodeProto &node : graph.node()) {
    const Rule &rule = *findRule(node);
    bool isReached = isSource(node);
    for (auto [index, name] : enumerate(node.input()))
      isReached |=
          names.contains(name) && !is_contained(rule.typeOnlyInputs, index);
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      spread(attribute.g(), names, isSource);
      for (const onnx::ValueInfoProto &output : attribute.g().output())
        isReached |= names.contains(output.name());
    }
    if (isReached)
      names.insert_range(node.output());
  }
}

namespace {
struct Search {
  /// What a run measures, and what it also measures as a condition.
  StringSet<> data, fromFloats;
  StringSet<> deciders;

  void addDeciders(const onnx::GraphProto &graph) {
    for (const onnx::NodeProto &node : reverse(graph.node())) {
      bool decides = any_of(node.output(), [&](const std::string &name) {
        return deciders.contains(name);
      });
      for (const onnx::AttributeProto &attribute : node.attribute()) {
        if (decides)
          for (const onnx::ValueInfoProto &output : attribute.g().output())
            deciders.insert(output.name());
        addDeciders(attribute.g());
      }
      const Rule &rule = *findRule(node);
      for (auto [index, name] : enumerate(node.input()))
        if (!name.empty() && !data.contains(name) &&
            ((is_contained(rule.staticInputs, index) &&
              !(node.op_type() == "If" && fromFloats.contains(name))) ||
             (decides && !is_contained(rule.typeOnlyInputs, index))))
          deciders.insert(name);
    }
  }
};
} // namespace

StringSet<> findShapeDeciders(const onnx::GraphProto &graph,
                              ArrayRef<OnnxInput> inputs) {
  Search search;
  StringSet<> fed;
  for (const OnnxInput &input : inputs) {
    if (!input.isShortList() && !input.hasDefault)
      search.data.insert(input.name);
    if (isa<mlir::FloatType>(input.elementType))
      search.fromFloats.insert(input.name);
    fed.insert(input.name);
  }
  auto none = [](const onnx::NodeProto &) { return false; };
  spread(graph, fed, none);
  spread(graph, search.fromFloats, none);
  // A list that is summed or searched holds data, and seldom the same twice.
  spread(graph, search.data, [&](const onnx::NodeProto &node) {
    constexpr std::array<StringRef, 7> kSummaries{
        "ArgMax",     "ArgMin",    "CumSum",   "ReduceMax",
        "ReduceMean", "ReduceMin", "ReduceSum"};
    return node.op_type() == "Loop" ||
           (is_contained(kSummaries, node.op_type()) && node.input_size() > 0 &&
            fed.contains(node.input(0)));
  });
  search.addDeciders(graph);
  return std::move(search.deciders);
}

} // namespace dlc::importer
