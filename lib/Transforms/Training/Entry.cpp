#include "Entry.h"

#include "../Lowering.h"
#include "dlc/Dialect/Program.h"

using namespace mlir;
using namespace dlc;

func::FuncOp dlc::entryOf(ModuleOp graph) {
  auto main = graph.lookupSymbol<func::FuncOp>("main");
  auto isTensor = [](Type type) { return isWithinLimits(type); };
  auto isTensorOp = [&](Operation &op) {
    return isa_and_present<DlcDialect>(op.getDialect()) &&
           llvm::all_of(op.getResultTypes(), isTensor);
  };
  if (main && main.getBody().hasOneBlock() &&
      llvm::all_of(main.getArgumentTypes(), isTensor) &&
      llvm::all_of(main.front().without_terminator(), isTensorOp)) {
    for (Block *block : tensorBlocks(main))
      expandComposites(*block);
    return main;
  }
  emitError(graph.getLoc(), "the graph has no @main of one block with dlc's "
                            "ops on tensors of known extents");
  return nullptr;
}

static std::string nameOr(StringAttr name, unsigned position) {
  return name ? name.str() : std::to_string(position);
}

std::string dlc::inputName(func::FuncOp main, unsigned position) {
  return nameOr(
      main.getArgAttrOfType<StringAttr>(position, DlcDialect::kNameAttr),
      position);
}

SmallVector<NamedValue> dlc::outputsOf(func::FuncOp main) {
  SmallVector<NamedValue> outputs;
  for (OpOperand &output : main.front().getTerminator()->getOpOperands()) {
    unsigned position = output.getOperandNumber();
    auto name =
        main.getResultAttrOfType<StringAttr>(position, DlcDialect::kNameAttr);
    outputs.push_back({nameOr(name, position), output.get(),
                       main.getResultAttrOfType<StringAttr>(
                           position, DlcDialect::kUpdatesAttr)});
  }
  return outputs;
}

static DictionaryAttr named(MLIRContext *context, const Twine &name) {
  return DictionaryAttr::get(
      context,
      NamedAttribute(DlcDialect::kNameAttr, StringAttr::get(context, name)));
}

Value dlc::addInput(func::FuncOp main, const Twine &name, Type type) {
  unsigned position = main.getNumArguments();
  (void)main.insertArgument(position, type, named(main.getContext(), name),
                            main.getLoc());
  return main.getArgument(position);
}

void dlc::setOutputs(func::FuncOp main, ArrayRef<NamedValue> outputs) {
  SmallVector<Value> values;
  SmallVector<DictionaryAttr> names;
  for (const NamedValue &output : outputs) {
    values.push_back(output.value);
    names.push_back(named(main.getContext(), output.name));
  }
  main.front().getTerminator()->setOperands(values);
  updateSignature(main);
  main.setAllResultAttrs(names);
  for (auto [position, output] : llvm::enumerate(outputs))
    if (output.updates)
      main.setResultAttr(position, DlcDialect::kUpdatesAttr, output.updates);
  eraseUnusedOps(main.front());
}

void dlc::updateSignature(func::FuncOp main) {
  Block &body = main.front();
  main.setFunctionType(
      FunctionType::get(main.getContext(), body.getArgumentTypes(),
                        body.getTerminator()->getOperandTypes()));
}

LogicalResult dlc::replaceDim(func::FuncOp main, DimAttr dim, Extent by) {
  substituteDims(main,
                 [&](DimAttr each) { return each == dim ? by : Extent(each); });
  if (RequirementAttr broken = settleRequirements(main))
    return emitError(main.getLoc(), broken.getMessage().getValue());
  return success();
}

void dlc::updateSizeInputs(func::FuncOp main) {
  constexpr StringLiteral kPrefix = "size.";
  llvm::BitVector stale;
  for (BlockArgument input : main.getArguments())
    stale.push_back(
        input.use_empty() && elementCount(input) == 0 &&
        StringRef(inputName(main, input.getArgNumber())).starts_with(kPrefix));
  (void)main.eraseArguments(stale);

  Builder builder(main);
  llvm::SetVector<DimAttr> used = dimsOf(main), given = inputDims(main);
  main.walk([&](Operation *op) { given.insert_range(dimsGivenBy(op)); });
  for (DimAttr dim : used)
    if (!given.contains(dim))
      addInput(main, kPrefix + dim.getName().getValue(),
               tensorOf({dim, 0}, builder.getF32Type()));
  updateVersion(main);
}

void dlc::updateVersion(func::FuncOp main) {
  Operation *graph = main->getParentOp();
  if (int64_t version = versionNeeded(main);
      version > 1 || graph->hasAttr(DlcDialect::kVersionAttr))
    graph->setAttr(DlcDialect::kVersionAttr,
                   Builder(main).getI64IntegerAttr(version));
}
