#include "dlc/Driver/Signature.h"

#include "dlc/Dialect/Capacities.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Driver/Compiler.h"
#include "dlc/Support/Error.h"
#include "dlc/Transforms/State.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

using namespace mlir;
namespace json = llvm::json;

namespace dlc {

TensorDescription describeTensor(std::string name, Type type) {
  TensorDescription tensor{
      std::move(name),
      uint64_t(elementCode(cast<ShapedType>(type).getElementType()))};
  for (Extent extent : shapeOf(type))
    tensor.shape.push_back(extent.highest());
  return tensor;
}

VariantDescription describeGraph(ModuleOp graph) {
  auto entry = graph.lookupSymbol<func::FuncOp>("main");

  VariantDescription variant;
  for (auto [i, type] : llvm::enumerate(entry.getArgumentTypes()))
    variant.inputs.push_back(describeTensor(
        tensorName(entry.getArgAttr(i, DlcDialect::kNameAttr), "input", i),
        type));
  Capacities capacities(entry);
  for (auto [i, type] : llvm::enumerate(entry.getResultTypes()))
    variant.outputs.push_back(describeTensor(
        tensorName(entry.getResultAttr(i, DlcDialect::kNameAttr), "output", i),
        withShape(type, capacities.of(shapeOf(type)))));
  llvm::SetVector<DimAttr> seen;
  for (auto [input, type] : llvm::enumerate(entry.getArgumentTypes()))
    for (auto [axis, extent] : llvm::enumerate(shapeOf(type)))
      if (DimAttr dim = extent.asDim(); dim && seen.insert(dim)) {
        variant.dims.push_back(dim.getHighest());
        variant.ranges.push_back(
            {dim.getLowest(), dim.getHighest(), int64_t(input), int64_t(axis)});
      }
  for (DimAttr bound : boundsOf(entry)) {
    variant.dims.push_back(bound.getHighest());
    variant.ranges.push_back({bound.getLowest(), bound.getHighest(), -1, -1});
  }
  return variant;
}

llvm::Error checkBoundNames(ArrayRef<std::string> names,
                            const std::map<std::string, int64_t> &given) {
  for (const std::string &name : llvm::make_first_range(given))
    if (!name.empty() && !llvm::is_contained(names, name))
      return userError("the model has no bound '{0}'; it has {1}", name,
                       names.empty() ? "none"
                                     : "'" + llvm::join(names, "', '") + "'");
  return llvm::Error::success();
}

std::string rangeText(SizeRange range) {
  return range.lowest == range.highest
             ? std::to_string(range.lowest)
             : llvm::formatv("{0}..{1}", range.lowest, range.highest).str();
}

std::string formatType(const TensorDescription &tensor) {
  return runtime::elementType(tensor.type).name + listText(tensor.shape);
}

Signature Signature::of(const VariantDescription &variant) {
  Signature signature;
  for (const TensorDescription &input : variant.inputs)
    signature.inputs.push_back(
        {input.name, input.type,
         variant.ranges.empty() ? std::optional(input.shape) : std::nullopt});
  for (const TensorDescription &output : variant.outputs)
    signature.outputs.push_back(output.name);
  return signature;
}

static std::optional<std::vector<int64_t>>
staticShape(const std::optional<std::vector<OnnxDim>> &axes) {
  if (!axes)
    return std::nullopt;
  std::vector<int64_t> shape;
  for (const OnnxDim &dim : *axes) {
    if (!dim.size)
      return std::nullopt;
    shape.push_back(*dim.size);
  }
  return shape;
}

static Signature convert(const OnnxSignature &onnx, StringRef path) {
  Signature signature{{}, onnx.outputs};
  for (const OnnxInput &input : onnx.inputs)
    signature.inputs.push_back({input.name,
                                uint64_t(elementCode(input.elementType)),
                                staticShape(input.dims), input.hasDefault,
                                input.decidesShapes, input.dims});
  // The same model may be opened from another folder next time.
  for (StringRef file : onnx.externalFiles) {
    file.consume_front(llvm::sys::path::parent_path(path));
    signature.externalFiles.push_back(file.ltrim('/').str());
  }
  return signature;
}

static Signature convert(ModuleOp graph) {
  Signature signature = Signature::of(describeGraph(graph));
  auto entry = graph.lookupSymbol<func::FuncOp>("main");
  for (auto [input, type] :
       llvm::zip_equal(signature.inputs, entry.getArgumentTypes())) {
    input.axes.emplace();
    for (Extent extent : shapeOf(type)) {
      OnnxDim &axis = input.axes->emplace_back();
      if (extent.isFixed())
        axis.size = extent.fixed();
      if (DimAttr dim = extent.asDim()) {
        axis.name = dim.getName().str();
        signature.ranges[axis.name] = {dim.getLowest(), dim.getHighest()};
      }
    }
    input.shape = staticShape(input.axes);
  }
  // A graph that was saved with state has it still, and nobody feeds that.
  size_t state = stateCount(entry);
  signature.inputs.resize(signature.inputs.size() - state);
  signature.outputs.resize(signature.outputs.size() - state);
  return signature;
}

static bool isText(StringRef name) {
  return json::isUTF8(name) && !name.contains('\0');
}

static llvm::Expected<Signature> readUnchecked(StringRef path) {
  std::unique_ptr<MLIRContext> context = createContext();
  if (isMlirFile(path)) {
    auto graph = loadGraph(*context, path, {});
    if (!graph)
      return graph.takeError();
    return convert(**graph);
  }
  auto onnx = readOnnxSignature(*context, path);
  if (!onnx)
    return onnx.takeError();
  return convert(*onnx, path);
}

llvm::Expected<Signature> Signature::read(StringRef path) {
  auto signature = readUnchecked(path);
  if (!signature)
    return signature;
  std::vector<std::string> names = signature->outputs;
  llvm::append_range(names, signature->externalFiles);
  llvm::append_range(names, llvm::make_first_range(signature->ranges));
  for (const InputSignature &input : signature->inputs)
    names.push_back(input.name);
  for (const std::string &name : names)
    if (!isText(name))
      return userError("{0}: the name '{1}' is not UTF-8 text", path,
                       json::fixUTF8(name));
  return signature;
}

static json::Value toJSON(const OnnxDim &axis) {
  if (axis.size)
    return *axis.size;
  return !axis.name.empty() && isText(axis.name) ? json::Value(axis.name)
                                                 : nullptr;
}

static bool fromJSON(const json::Value &value, OnnxDim &axis, json::Path) {
  axis = {value.getAsInteger(), value.getAsString().value_or("").str()};
  return true;
}

static json::Value toJSON(const SizeRange &range) {
  return json::Object{{"lowest", range.lowest}, {"highest", range.highest}};
}

static bool fromJSON(const json::Value &value, SizeRange &range,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("lowest", range.lowest) &&
         object.map("highest", range.highest);
}

static json::Value toJSON(const InputSignature &input) {
  return json::Object{{"name", input.name},
                      {"type", input.type},
                      {"dtype", runtime::elementType(input.type).name},
                      {"shape", input.shape},
                      {"axes", input.axes},
                      {"has_default", input.hasDefault},
                      {"decides_shapes", input.decidesShapes}};
}

static bool fromJSON(const json::Value &value, InputSignature &input,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", input.name) &&
         object.map("type", input.type) && object.map("shape", input.shape) &&
         object.map("axes", input.axes) &&
         object.map("has_default", input.hasDefault) &&
         object.map("decides_shapes", input.decidesShapes);
}

json::Value toJSON(const Signature &signature) {
  json::Object ranges;
  for (const auto &[name, range] : signature.ranges)
    ranges[name] = range;
  return json::Object{{"inputs", signature.inputs},
                      {"outputs", signature.outputs},
                      {"external_files", signature.externalFiles},
                      {"ranges", std::move(ranges)}};
}

bool fromJSON(const json::Value &value, Signature &signature, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("inputs", signature.inputs) &&
         object.map("outputs", signature.outputs) &&
         object.map("external_files", signature.externalFiles) &&
         object.map("ranges", signature.ranges);
}

} // namespace dlc
