#include "Probes.h"

#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/NetworkOps.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Support/Diagnostics.h"
#include "dlc/Support/Error.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using llvm::Error;

namespace dlc {

static bool isFloat32(Type type) { return getElementTypeOrSelf(type).isF32(); }

static RankedTensorType widened(Value value) {
  return withElement(value.getType(), Float64Type::get(value.getContext()));
}

static void widenConstant(ConstantOp constant) {
  SmallVector<char> storage;
  ArrayRef<char> bytes = constantBytes(constant.getValue(), storage);
  constant.setValueAttr(
      makeConstant(widened(constant), [&](MutableArrayRef<char> wide) {
        std::copy_n(reinterpret_cast<const float *>(bytes.data()),
                    bytes.size() / sizeof(float),
                    reinterpret_cast<double *>(wide.data()));
      }));
}

static void updateResultTypes(func::FuncOp entry) {
  entry.setType(
      FunctionType::get(entry.getContext(), entry.getArgumentTypes(),
                        entry.front().getTerminator()->getOperandTypes()));
}

static Error widenOps(Block &block) {
  for (Operation &op : block) {
    if (op.getNumRegions() && !isProgramOp(&op) &&
        (llvm::any_of(op.getOperandTypes(), isFloat32) ||
         llvm::any_of(op.getResultTypes(), isFloat32)))
      return userError(
          "'{0}' is pinned to float32, so the graph has no float64 form",
          sourceName(op.getLoc()));
    if (isa<QuantizeOp, DequantizeOp>(op))
      return userError("'{0}' is quantized, so the graph has no float64 form",
                       sourceName(op.getLoc()));
    SmallVector<Value> values(op.getResults());
    if (auto loop = dyn_cast<LoopOp>(op))
      llvm::append_range(values, loop.getBody()->getArguments());
    for (Value value : values) {
      if (!isFloat32(value.getType()))
        continue;
      if (auto constant = dyn_cast<ConstantOp>(op))
        widenConstant(constant);
      value.setType(widened(value));
    }
  }
  return Error::success();
}

Error widenToFloat64(ModuleOp graph) {
  auto entry = graph.lookupSymbol<func::FuncOp>("main");
  for (Block *block : tensorBlocks(entry))
    if (Error error = widenOps(*block))
      return error;
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (Value argument : entry.getArguments()) {
    if (!isFloat32(argument.getType()))
      continue;
    auto wide = CastOp::create(builder, builder.getUnknownLoc(),
                               widened(argument), argument);
    argument.replaceAllUsesExcept(wide, wide);
  }
  updateResultTypes(entry);
  FirstError firstError(*graph.getContext());
  return failed(verify(graph)) ? firstError.take("") : Error::success();
}

Error exposeNodes(ModuleOp graph, const GraphOptions &options) {
  if (!options.exposeEveryNode && options.exposedNodes.empty())
    return Error::success();
  auto entry = graph.lookupSymbol<func::FuncOp>("main");
  // A node's value is that of the last op made from it.
  llvm::MapVector<StringAttr, Value> values;
  for (Operation &op : entry.front().without_terminator())
    if (std::string name = sourceName(op.getLoc());
        name != kUnnamed && !isa<ConstantOp>(op) && op.getNumResults() != 0)
      values[StringAttr::get(graph.getContext(), name)] = op.getResult(0);
  for (const std::string &name : options.exposedNodes)
    if (!values.contains(StringAttr::get(graph.getContext(), name)))
      return userError("no node '{0}' is computed at run time; --layer-errors "
                       "lists those that are",
                       name);

  SmallVector<DictionaryAttr> attributes;
  entry.getAllResultAttrs(attributes);
  Builder builder(graph);
  Operation *returned = entry.front().getTerminator();
  for (auto [name, value] : values) {
    if (!options.exposeEveryNode && !options.exposedNodes.contains(name.str()))
      continue;
    returned->insertOperands(returned->getNumOperands(), value);
    attributes.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
        DlcDialect::kNameAttr,
        builder.getStringAttr(kExposedNodePrefix + name.strref()))));
  }
  updateResultTypes(entry);
  entry.setAllResultAttrs(attributes);
  return Error::success();
}

} // namespace dlc
