#include "Model.h"

#include "Rules.h"
#include "dlc/Support/Files.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace dlc::importer {

const std::string &nodeName(const onnx::NodeProto &node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0)
                                                       : node.name();
}

StringRef externalEntry(const onnx::TensorProto &tensor, StringRef key) {
  for (const onnx::StringStringEntryProto &entry : tensor.external_data())
    if (entry.key() == key)
      return entry.value();
  return {};
}

static void forEachGraph(const onnx::GraphProto &graph,
                         function_ref<void(const onnx::GraphProto &)> visit) {
  visit(graph);
  for (const onnx::NodeProto &node : graph.node())
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (attribute.has_g())
        forEachGraph(attribute.g(), visit);
}

static void refuseUnsupportedOps(const onnx::GraphProto &main) {
  std::map<std::string, std::string> firstNodes;
  forEachGraph(main, [&](const onnx::GraphProto &graph) {
    for (const onnx::NodeProto &node : graph.node())
      if (!findRule(node))
        firstNodes.emplace(qualifiedOp(node), nodeName(node));
  });
  SmallVector<std::string> entries;
  for (const auto &[op, node] : firstNodes)
    entries.push_back(formatv("{0} (node '{1}')", op, node));
  if (!entries.empty())
    refuse("unsupported {0}: {1}{2}", entries.size() == 1 ? "op" : "ops",
           join(entries, ", "),
           firstNodes.contains("ai.onnx.ml.ZipMap")
               ? "; skl2onnx leaves ZipMap out with options={'zipmap': False}"
               : "");
}

int64_t
defaultOpset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>
                 &imports) {
  int64_t highest = 0;
  for (const onnx::OperatorSetIdProto &opset : imports)
    if (isDefaultDomain(opset.domain()))
      highest = std::max(highest, opset.version());
  return highest;
}

/// A model that only calls functions may leave the default domain to them.
static int64_t modelOpset(const onnx::ModelProto &model) {
  int64_t opset = defaultOpset(model.opset_import());
  if (opset == 0)
    for (const onnx::FunctionProto &function : model.functions())
      opset = std::max(opset, defaultOpset(function.opset_import()));
  return opset;
}

static bool isClassical(const onnx::NodeProto &node) {
  return node.domain() == "ai.onnx.ml";
}

/// Before its type is refused as any string's is, which would give no advice.
static void refuseStringLabels(const onnx::GraphProto &graph) {
  for (const onnx::ValueInfoProto &output : graph.output())
    if (output.type().tensor_type().elem_type() == onnx::TensorProto::STRING &&
        any_of(graph.node(), isClassical))
      refuse("the output '{0}' holds strings, which are not supported; fit on "
             "integer labels, or export a linear model with skl2onnx's "
             "options={{'nocl': True}",
             output.name());
}

static void checkOpset(const Model &model) {
  const auto &nodes = model.proto.graph().node();
  // A model of other domains' nodes alone need not import the default one.
  if (!nodes.empty() && all_of(nodes, [](const onnx::NodeProto &node) {
        return isClassical(node) || node.domain() == "com.microsoft";
      }))
    return;
  int64_t opset = model.opset;
  if (opset == 0)
    refuse("the model names no version of the ONNX operator set; the file may "
           "be cut short");
  if (opset < kOldestOpset || opset > kNewestOpset)
    refuse("the model has opset {0}, but dlc reads opsets {1} to {2}", opset,
           kOldestOpset, kNewestOpset);
}

/// Results are known by name, so an output that is listed again keeps its
/// position under the name `NAME#POSITION`.
static void renameRepeatedOutputs(onnx::GraphProto &graph) {
  StringSet<> seen;
  for (auto [position, output] : enumerate(*graph.mutable_output())) {
    if (seen.insert(output.name()).second)
      continue;
    onnx::NodeProto &copy = *graph.add_node();
    copy.set_op_type("Identity");
    copy.add_input(output.name());
    output.set_name(formatv("{0}#{1}", output.name(), position).str());
    copy.add_output(output.name());
  }
}

/// The location is checked as written, and links are followed: model caches
/// keep both files as links into another folder.
static std::unique_ptr<MemoryBuffer> openExternalFile(StringRef modelPath,
                                                      StringRef location) {
  if (location.empty() || location.contains('\0') ||
      sys::path::is_absolute(location) ||
      is_contained(split(location, '/'), ".."))
    refuse("the external data location '{0}' is not a path inside the model's "
           "folder",
           location);
  SmallString<128> path(sys::path::parent_path(modelPath));
  sys::path::append(path, location);
  if (!sys::fs::is_regular_file(path))
    refuse("its external data is in {0}, which is missing or not a file", path);
  auto file = readFile(path);
  if (!file)
    refuse("{0}", toString(file.takeError()));
  return std::move(*file);
}

static void openExternalData(Model &model, StringRef path) {
  auto open = [&](const onnx::TensorProto &tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL)
      return;
    StringRef location = externalEntry(tensor, "location");
    if (!model.externalData.contains(location))
      model.externalData[location] =
          within([&] { return "tensor '" + tensor.name() + "'"; },
                 [&] { return openExternalFile(path, location); });
  };
  forEachGraph(model.proto.graph(), [&](const onnx::GraphProto &graph) {
    if (graph.sparse_initializer_size() > 0)
      refuse("the sparse tensor '{0}' is not supported",
             graph.sparse_initializer(0).values().name());
    for_each(graph.initializer(), open);
    for (const onnx::NodeProto &node : graph.node())
      for (const onnx::AttributeProto &attribute : node.attribute())
        open(attribute.t());
  });
}

std::shared_ptr<const Model> loadModel(std::unique_ptr<MemoryBuffer> file) {
  auto model = std::make_shared<Model>();
  if (file->getBufferSize() > INT_MAX)
    refuse("an ONNX file holds less than 2 GiB; larger weights belong in "
           "external data");

  if (!model->proto.ParseFromArray(file->getBufferStart(),
                                   static_cast<int>(file->getBufferSize())) ||
      !model->proto.has_graph())
    refuse("not an ONNX model, or one that is damaged or cut short");
  model->opset = modelOpset(model->proto);
  inlineFunctions(*model);
  refuseUnsupportedOps(model->proto.graph());
  refuseStringLabels(model->proto.graph());
  checkOpset(*model);
  renameRepeatedOutputs(*model->proto.mutable_graph());
  sortNodes(*model->proto.mutable_graph());
  openExternalData(*model, file->getBufferIdentifier());
  return model;
}

/// Walks backwards, so a node's outputs are settled before its inputs.
int64_t countUses(const onnx::GraphProto &graph, StringRef name) {
  int64_t uses = 0;
  forEachGraph(graph, [&](const onnx::GraphProto &each) {
    for (const onnx::NodeProto &node : each.node())
      uses += count(node.input(), name);
    for (const onnx::ValueInfoProto &output : each.output())
      uses += output.name() == name;
  });
  return uses;
}

} // namespace dlc::importer
