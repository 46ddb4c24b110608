// Changes one field of a model. Most changes to its bytes would only make
// protobuf refuse the file, and never reach an import rule.
#include "dlc/Import/Onnx.h"

#include <onnx.pb.h>

#include <map>
#include <random>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

namespace {

class Mutator {
public:
  Mutator(onnx::ModelProto &model, unsigned seed)
      : model(model), graph(*model.mutable_graph()), random(seed) {}

  void mutate() {
    // A declared type would refuse most mutants just before they are pinned.
    for (onnx::ValueInfoProto &output : *graph.mutable_output())
      output.clear_type();
    onnx::NodeProto &node = any(*graph.mutable_node());
    for (const onnx::AttributeProto &attribute : node.attribute())
      seenAttributes[node.op_type()][attribute.name()] = attribute;
    constexpr std::array changes = {
        &Mutator::changeOp,     &Mutator::changeWiring,
        &Mutator::addAttribute, &Mutator::changeAttribute,
        &Mutator::changeInput,  &Mutator::changeConstant,
        &Mutator::changeOpset};
    (this->*changes[below(changes.size())])(node);
  }

private:
  int below(size_t limit) { return static_cast<int>(random() % limit); }

  template <typename Item>
  Item &any(google::protobuf::RepeatedPtrField<Item> &items) {
    return items.empty() ? *items.Add() : items[below(items.size())];
  }

  int64_t integer() {
    constexpr std::array<int64_t, 7> kEdges = {
        INT64_MIN, INT64_MAX,        INT32_MIN,       INT32_MAX,
        1 << 20,   int64_t{1} << 40, int64_t{1} << 62};
    return below(4) == 0 ? kEdges[below(kEdges.size())] : below(11) - 3;
  }

  float real() {
    constexpr std::array kEdges = {NAN, INFINITY, 1e-40F, 1e30F, 0.5F, 0.0F};
    return below(2) == 0 ? kEdges[below(kEdges.size())]
                         : static_cast<float>(integer());
  }

  /// Grows, shrinks or changes one entry.
  template <typename Number>
  void change(google::protobuf::RepeatedField<Number> &list, Number value) {
    if (list.empty() || below(6) == 0)
      list.Add(value);
    else if (below(6) == 0)
      list.RemoveLast();
    else
      list[below(list.size())] = value;
  }

  void changeOp(onnx::NodeProto &node) {
    static const std::vector<llvm::StringRef> ops = dlc::supportedOnnxOps();
    node.set_op_type(ops[below(ops.size())].str());
  }

  void changeWiring(onnx::NodeProto &node) {
    std::string source =
        below(4) == 0 ? "" : any(*graph.mutable_input()).name();
    if (below(3) == 0)
      node.add_input(source);
    else if (below(2) == 0)
      any(*node.mutable_input()) = source;
    else
      graph.add_output()->set_name(*node.add_output() =
                                       std::to_string(random()));
  }

  void addAttribute(onnx::NodeProto &node) {
    const auto &known = seenAttributes[node.op_type()];
    if (!known.empty())
      *node.add_attribute() =
          std::next(known.begin(), below(known.size()))->second;
  }

  void changeAttribute(onnx::NodeProto &node) {
    onnx::AttributeProto &attribute = any(*node.mutable_attribute());
    if (attribute.has_i())
      attribute.set_i(integer());
    else if (attribute.has_f())
      attribute.set_f(real());
    else if (attribute.has_s() && !attribute.s().empty())
      (*attribute.mutable_s())[below(attribute.s().size())] =
          "ijk.,->"[below(7)];
    else if (attribute.floats_size() > 0)
      change(*attribute.mutable_floats(), real());
    else
      change(*attribute.mutable_ints(), integer());
  }

  void changeInput(onnx::NodeProto &) {
    auto &type =
        *any(*graph.mutable_input()).mutable_type()->mutable_tensor_type();
    auto &dims = *type.mutable_shape()->mutable_dim();
    if (below(4) == 0)
      type.set_elem_type(below(onnx::TensorProto::BFLOAT16 + 1));
    else if (below(5) == 0 && !dims.empty())
      dims.RemoveLast();
    else
      (below(5) == 0 ? *dims.Add() : any(dims)).set_dim_value(integer());
  }

  void changeConstant(onnx::NodeProto &) {
    if (graph.initializer().empty())
      return;
    onnx::TensorProto &tensor = any(*graph.mutable_initializer());
    std::string &bytes = *tensor.mutable_raw_data();
    auto overwrite = [&](auto value) {
      if (bytes.size() >= sizeof value)
        std::memcpy(&bytes[below(bytes.size() / sizeof value) * sizeof value],
                    &value, sizeof value);
    };
    if (tensor.data_type() == onnx::TensorProto::FLOAT)
      overwrite(real());
    else
      overwrite(integer());
  }

  void changeOpset(onnx::NodeProto &) {
    any(*model.mutable_opset_import()).set_version(6 + below(22));
  }

  /// By op and name, from all the models so far.
  static inline std::map<std::string,
                         std::map<std::string, onnx::AttributeProto>>
      seenAttributes;
  onnx::ModelProto &model;
  onnx::GraphProto &graph;
  std::minstd_rand random;
};

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  onnx::ModelProto model;
  if (seed % 8 == 0 || !model.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, maxSize);
  Mutator(model, seed).mutate();
  return model.SerializeToArray(data, static_cast<int>(maxSize))
             ? model.ByteSizeLong()
             : size;
}
