// One ONNX node as its import rule sees it.
#ifndef DLC_LIB_IMPORT_NODE_H
#define DLC_LIB_IMPORT_NODE_H

#include "Graph.h"
#include "Model.h"
#include "Sequence.h"
#include "llvm/ADT/SmallBitVector.h"

namespace dlc::importer {

/// The tensors and sequences of one ONNX graph, by name.
class Scope {
public:
  Scope(Graph &graph, std::shared_ptr<const Model> model,
        const onnx::GraphProto &proto, Scope *outer = nullptr,
        std::string path = "");

  /// Replaces an initializer of that name, if there is one.
  void define(llvm::StringRef name, Item item);
  Item lookup(llvm::StringRef name);
  bool hasInitializer(llvm::StringRef name) const {
    return initializers.contains(name);
  }
  /// Imports the nodes and returns the outputs.
  llvm::SmallVector<Item> importNodes();

  Graph &graph;
  const std::shared_ptr<const Model> model;
  const onnx::GraphProto &proto;
  /// Tells a subgraph from all others. Empty for the main graph.
  const std::string path;

private:
  Scope *outer;
  llvm::StringMap<const onnx::TensorProto *> initializers;
  llvm::StringMap<Item> items;
};

/// It records what the rule reads. An attribute or input that is left over is
/// refused, so nothing in a file is passed over unless a rule says why.
class Node {
public:
  Node(Scope &scope, const onnx::NodeProto &proto);

  Graph &graph() const { return scope.graph; }
  int64_t opset() const { return version; }
  llvm::StringRef op() const { return proto.op_type(); }

  int inputCount() const { return proto.input_size(); }
  bool hasInput(int index) const;
  /// An input to compute with: a 16-bit float comes as f32. If input 0 came so,
  /// f32 outputs stand for its type, as `narrowed` says.
  Tensor input(int index);
  /// The same, or null if it is absent.
  Tensor optionalInput(int index);
  /// An input in its own element type, to move or to cast.
  Tensor stored(int index) const;
  Sequence sequence(int index) const;
  Item item(int index) const;
  /// The value of one of the rule's `staticInputs`. A rule follows the sizes of
  /// a run, or measures them, only where it asks for extents.
  Shape knownExtents(int index) const;
  Extent knownExtent(int index) const;
  IntList knownIntegers(int index) const;
  int64_t knownInteger(int index) const;
  llvm::SmallVector<double> knownFloats(int index) const;
  /// A list that is the attribute `name` in early opsets and an input in later
  /// ones. Empty if it is absent.
  Shape extentsOrInput(llvm::StringRef name, int index) const;
  IntList integersOrInput(llvm::StringRef name, int index) const;

  /// Does not count as reading it.
  bool has(llvm::StringRef name) const;
  /// An attribute without a fallback is required.
  int64_t integer(llvm::StringRef name,
                  std::optional<int64_t> fallback = {}) const;
  /// An integer that is positive and could be an extent.
  int64_t count(llvm::StringRef name,
                std::optional<int64_t> fallback = {}) const;
  bool flag(llvm::StringRef name, bool fallback = false) const;
  double number(llvm::StringRef name, float fallback) const;
  llvm::StringRef string(llvm::StringRef name) const;
  /// One of `options`, the first of which is the default.
  llvm::StringRef choice(llvm::StringRef name,
                         llvm::ArrayRef<llvm::StringRef> options) const;
  /// An element type, given by its number.
  mlir::Type type(llvm::StringRef name, mlir::Type fallback = {}) const;
  /// `x`, with at least the precision of the float type in an attribute.
  Tensor atPrecision(llvm::StringRef name, Tensor x) const;
  Tensor tensor(llvm::StringRef name) const;
  /// A list that is absent is empty.
  IntList integers(llvm::StringRef name) const;
  llvm::SmallVector<double> numbers(llvm::StringRef name) const;
  llvm::SmallVector<llvm::StringRef> strings(llvm::StringRef name) const;
  /// Imports the graph in an attribute and returns its outputs.
  llvm::SmallVector<Item> call(llvm::StringRef name,
                               llvm::ArrayRef<Item> arguments) const;
  const onnx::GraphProto &subgraph(llvm::StringRef name) const;
  /// Tells a node in a subgraph from all others. Empty in the main graph.
  std::string placeInSubgraph() const;
  /// The axis, if nothing reads a sequence output but to join it along one.
  std::optional<int64_t> onlyJoinedAlong(int output) const;

  /// The op type of each node that reads an output, with the input's position.
  llvm::SmallVector<std::pair<llvm::StringRef, int>>
  readersOf(int output) const;

  /// For what cannot change this node's results.
  void ignore(llvm::StringRef name) const;
  void ignoreInput(int index) const;

  int outputCount() const { return proto.output_size(); }
  bool wantsOutput(int index) const;
  /// For the outputs after the first, which the rule returns.
  void setOutput(int index, Tensor tensor);
  /// The same, but never narrowed to the type of input 0.
  void setStoredOutput(int index, Tensor tensor);
  /// Sets all outputs and returns the first.
  Tensor setOutputs(llvm::ArrayRef<Tensor> tensors);
  /// Makes the only output a sequence, and returns null.
  Tensor setSequence(Sequence sequence) { return setItems(Item(sequence)); }
  /// Sets all outputs as they are, and returns null.
  Tensor setItems(llvm::ArrayRef<Item> items);

private:
  friend Scope;
  void import();
  /// Whether `output` is an earlier result, and other sizes might change it.
  bool mayPassOnAtSomeSizes(Tensor output) const;
  void define(const std::string &name, Tensor output) const;
  void refuseUnread() const;
  const std::string &readInput(int index) const;
  std::string valueOfInput(int index) const;
  /// The first attribute of that name, or null.
  const onnx::AttributeProto *markRead(llvm::StringRef name) const;
  const onnx::AttributeProto *
  find(llvm::StringRef name, onnx::AttributeProto::AttributeType type) const;
  const onnx::AttributeProto &
  require(llvm::StringRef name, onnx::AttributeProto::AttributeType type) const;

  Scope &scope;
  const onnx::NodeProto &proto;
  mutable llvm::SmallBitVector attributesRead;
  mutable llvm::SmallBitVector inputsRead;
  int64_t version;
  mlir::Type narrowType;
  llvm::SmallVector<Tensor> outputs;
};

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_NODE_H
