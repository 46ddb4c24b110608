#include "dlc/Import/Onnx.h"

#include "Inputs.h"
#include "Rules.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Support/Error.h"
#include "dlc/Support/Files.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::importer;

/// What `read` makes of the model at `path`, with refusals turned into errors.
template <typename Result, typename Reader>
static llvm::Expected<Result> withModel(StringRef path, Reader read) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  try {
    return read(loadModel(std::move(*file)));
  } catch (const Refusal &refusal) {
    if (!refusal.dims.empty())
      return llvm::make_error<NeedsFixedSizes>(
          refusal.dims, (path + ": " + refusal.message).str());
    return userError("{0}: {1}", path, refusal.message);
  }
}

/// Null where the file leaves the type to be inferred.
static Type declaredOutputType(MLIRContext &context,
                               const onnx::ValueInfoProto &output) {
  const onnx::TypeProto &type = output.type();
  if (type.value_case() == onnx::TypeProto::VALUE_NOT_SET ||
      (type.has_tensor_type() && type.tensor_type().elem_type() == 0))
    return {};
  return declaredElementType(context, output);
}

static OnnxSignature signatureOf(MLIRContext &context, const Model &model) {
  OnnxSignature signature;
  signature.inputs = declaredInputs(context, model.proto.graph());
  for (const onnx::ValueInfoProto &output : model.proto.graph().output()) {
    declaredOutputType(context, output);
    signature.outputs.push_back(output.name());
  }
  if (signature.outputs.empty())
    refuse("the model has no outputs");
  for (const auto &file : model.externalData)
    signature.externalFiles.emplace_back(file.second->getBufferIdentifier());
  llvm::sort(signature.externalFiles);
  return signature;
}

static void buildMain(func::FuncOp main,
                      const std::shared_ptr<const Model> &model,
                      const OnnxBindings &bindings) {
  MLIRContext &context = *main.getContext();
  const onnx::GraphProto &proto = model->proto.graph();
  Block &body = *main.addEntryBlock();
  Graph graph(context, body, bindings);
  Scope scope(graph, model, proto);
  SmallVector<DictionaryAttr> argumentAttributes =
      bindInputs(scope, signatureOf(context, *model).inputs, bindings);
  SmallVector<Value> results;
  try {
    for (const Item &result : scope.importNodes())
      results.push_back(tensorIn(result));
  } catch (Refusal &refusal) {
    refusal.dims = graph.inputDimsBehind(refusal.dims);
    throw;
  }

  auto builder = OpBuilder::atBlockEnd(&body);
  auto exit = func::ReturnOp::create(builder, main.getLoc(), results);
  main.setType(
      builder.getFunctionType(body.getArgumentTypes(), exit.getOperandTypes()));
  main.setAllArgAttrs(argumentAttributes);
  graph.finish(main);
  SmallVector<DictionaryAttr> resultAttributes;
  for (auto [output, result] :
       llvm::zip_equal(proto.output(), exit.getOperands())) {
    Type declared = declaredOutputType(context, output);
    Type computed = tensorType(result).getElementType();
    if (declared && declared != computed)
      refuse("output '{0}' is declared as {1} but computed as {2}",
             output.name(), declared, computed);
    resultAttributes.push_back(builder.getDictionaryAttr(NamedAttribute(
        DlcDialect::kNameAttr, builder.getStringAttr(output.name()))));
  }
  main.setAllResultAttrs(resultAttributes);
}

llvm::Expected<OnnxSignature> dlc::readOnnxSignature(MLIRContext &context,
                                                     StringRef path) {
  return withModel<OnnxSignature>(
      path, [&](const auto &model) { return signatureOf(context, *model); });
}

llvm::Expected<OwningOpRef<ModuleOp>>
dlc::importOnnx(MLIRContext &context, StringRef path,
                const OnnxBindings &bindings) {
  context.loadDialect<DlcDialect, func::FuncDialect>();
  return withModel<OwningOpRef<ModuleOp>>(path, [&](const auto &model) {
    OpBuilder builder(&context);
    OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getUnknownLoc());
    builder.setInsertionPointToEnd(module->getBody());
    auto main = func::FuncOp::create(builder, module->getLoc(), "main",
                                     builder.getFunctionType({}, {}));
    buildMain(main, model, bindings);
    // A graph without dimensions stays readable by a dlc that knows none.
    module.get()->setAttr(DlcDialect::kVersionAttr,
                          builder.getI64IntegerAttr(versionNeeded(main)));
    return module;
  });
}

std::vector<StringRef> dlc::supportedOnnxOps() {
  std::vector<StringRef> ops(allRules().keys().begin(),
                             allRules().keys().end());
  llvm::sort(ops);
  return ops;
}
