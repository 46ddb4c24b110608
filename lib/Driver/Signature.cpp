#include "dlc/Driver/Signature.h"

#include "dlc/Dialect/Dialect.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Driver/Compiler.h"
#include "dlc/Import/Onnx.h"
#include "dlc/Support/Error.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Path.h"

using namespace mlir;
namespace json = llvm::json;

namespace dlc {

/// 0 for a type that the runtime has no code for.
static uint64_t elementCode(Type element) {
  char kind = element.isInteger(1)          ? 'b'
              : element.isBF16()            ? 'V'
              : isa<FloatType>(element)     ? 'f'
              : element.isUnsignedInteger() ? 'u'
              : element.isSignlessInteger() ? 'i'
                                            : '?';
  for (const runtime::ElementType &type : runtime::kElementTypes)
    if (type.kind == kind &&
        (kind == 'b' || type.bytes * 8 == element.getIntOrFloatBitWidth()))
      return type.code;
  return 0;
}

TensorDescription describeTensor(std::string name, Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return {std::move(name), elementCode(tensor.getElementType()),
          tensor.getShape().vec()};
}

VariantDescription describeGraph(ModuleOp graph) {
  auto entry = graph.lookupSymbol<func::FuncOp>("main");

  VariantDescription variant;
  for (auto [i, type] : llvm::enumerate(entry.getArgumentTypes()))
    variant.inputs.push_back(describeTensor(
        tensorName(entry.getArgAttr(i, DlcDialect::kNameAttr), "input", i),
        type));
  for (auto [i, type] : llvm::enumerate(entry.getResultTypes()))
    variant.outputs.push_back(describeTensor(
        tensorName(entry.getResultAttr(i, DlcDialect::kNameAttr), "output", i),
        type));
  return variant;
}

std::string formatType(const TensorDescription &tensor) {
  return runtime::elementType(tensor.type).name + listText(tensor.shape);
}

Signature Signature::of(const VariantDescription &variant) {
  Signature signature;
  for (const TensorDescription &input : variant.inputs)
    signature.inputs.push_back({input.name, input.type, input.shape});
  for (const TensorDescription &output : variant.outputs)
    signature.outputs.push_back(output.name);
  return signature;
}

static std::optional<std::vector<int64_t>> staticShape(const OnnxInput &input) {
  if (!input.dims)
    return std::nullopt;
  std::vector<int64_t> shape;
  for (const OnnxDim &dim : *input.dims) {
    if (!dim.size)
      return std::nullopt;
    shape.push_back(*dim.size);
  }
  return shape;
}

static Signature convert(const OnnxSignature &onnx, StringRef path) {
  Signature signature{{}, onnx.outputs};
  for (const OnnxInput &input : onnx.inputs)
    signature.inputs.push_back({input.name, elementCode(input.elementType),
                                staticShape(input), input.hasDefault,
                                input.decidesShapes});
  // The same model may be opened from another folder next time.
  for (StringRef file : onnx.externalFiles) {
    file.consume_front(llvm::sys::path::parent_path(path));
    signature.externalFiles.push_back(file.ltrim('/').str());
  }
  return signature;
}

static llvm::Expected<Signature> readUnchecked(StringRef path) {
  std::unique_ptr<MLIRContext> context = createContext();
  if (isMlirFile(path)) {
    auto graph = loadGraph(*context, path, {});
    if (!graph)
      return graph.takeError();
    return Signature::of(describeGraph(**graph));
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
  for (const InputSignature &input : signature->inputs)
    names.push_back(input.name);
  for (const std::string &name : names)
    if (!json::isUTF8(name) || name.find('\0') != std::string::npos)
      return userError("{0}: the name '{1}' is not UTF-8 text", path,
                       json::fixUTF8(name));
  return signature;
}

static json::Value toJSON(const InputSignature &input) {
  return json::Object{{"name", input.name},
                      {"type", input.type},
                      {"dtype", runtime::elementType(input.type).name},
                      {"shape", input.shape},
                      {"has_default", input.hasDefault},
                      {"decides_shapes", input.decidesShapes}};
}

static bool fromJSON(const json::Value &value, InputSignature &input,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", input.name) &&
         object.map("type", input.type) && object.map("shape", input.shape) &&
         object.map("has_default", input.hasDefault) &&
         object.map("decides_shapes", input.decidesShapes);
}

json::Value toJSON(const Signature &signature) {
  return json::Object{{"inputs", signature.inputs},
                      {"outputs", signature.outputs},
                      {"external_files", signature.externalFiles}};
}

bool fromJSON(const json::Value &value, Signature &signature, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("inputs", signature.inputs) &&
         object.map("outputs", signature.outputs) &&
         object.map("external_files", signature.externalFiles);
}

} // namespace dlc
