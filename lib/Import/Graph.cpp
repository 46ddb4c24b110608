#include "Graph.h"

using namespace mlir;

namespace dlc::importer {

Graph::Graph(MLIRContext &context, Block &body)
    : TensorBuilder(UnknownLoc::get(&context), &context), body(body) {
  setInsertionPointToEnd(&body);
}

void Graph::setNode(StringRef name, StringRef op) {
  setLoc(NameLoc::get(getStringAttr(name)));
  nodeOp = op;
}

void Graph::countNode() {
  if (++nodeCount > kMaxNodes)
    refuse("the model unrolls to more than {0} nodes", kMaxNodes);
}

void Graph::fail(const Twine &reason) const { refuse("{0}", reason.str()); }

Tensor Graph::argument(RankedTensorType type, StringRef name) {
  Value value = body.addArgument(type, NameLoc::get(getStringAttr(name)));
  varying.insert(value);
  hasRanges |= !type.hasStaticShape();
  return tensor(value);
}

void Graph::verify(Operation *op) {
  std::string complaint;
  ScopedDiagnosticHandler capture(
      getContext(), [&](Diagnostic &error) { complaint = error.str(); });
  // What does not fit over ranges may still do so at some size, such as 1.
  if (failed(inferType(op)) || failed(op->getName().verifyInvariants(op)))
    refuseSizes(dimsOf(op), complaint);
  if (!hasRanges)
    return;
  for (Extent extent : shapeOf(op->getResult(0)))
    if (conditions.isTooLarge(extent))
      needFixedSizes(dimsIn(extent), "an extent with so long a formula");
  conditions.requireThoseOf(op);
}

Value Graph::complete(Operation *op) {
  if (++opCount > kMaxOps)
    refuse("the model expands to more than {0} ops", kMaxOps);
  for (OpOperand &operand : op->getOpOperands())
    if (ConstantOp known = evaluated.lookup(operand.get()))
      operand.set(known);
  if (hasRanges) {
    agree(op);
    op->moveBefore(&body, body.end());
  }
  verify(op);
  Value result = op->getResult(0);
  if (Value same = resultOrSame(op); same != result)
    return same;

  auto reads = [&](const auto &values) {
    return llvm::any_of(op->getOperands(),
                        [&](Value value) { return values.contains(value); });
  };
  if (isa<RandomOp>(op) || reads(varying))
    varying.insert_range(op->getResults());
  else if (hasRanges && (reads(sized) || !dimsOf(op).empty()))
    if (Value simpler = followSized(op); simpler != result)
      return simpler;
  // Apart from casts, the ops that take 16-bit floats only move them.
  if (!isa<CastOp, BitcastOp>(op) && reads(wideForms))
    moveUnrounded(*op);
  return result;
}

void Graph::moveUnrounded(Operation &op) {
  OperationState wide(getLoc(), op.getName());
  for (Value operand : op.getOperands())
    wide.addOperands(Value(widened(tensor(operand))));
  wide.addTypes(withElement(op.getResult(0).getType(), getF32Type()));
  wide.addAttributes(op.getAttrDictionary().getValue());
  setUnrounded(tensor(op.getResult(0)),
               tensor(complete(OpBuilder::create(wide))));
}

Tensor Graph::keptApart(Tensor x) {
  Tensor wide = unrounded(x) ? unrounded(x) : x;
  Operation *layer = Value(wide).getDefiningOp();
  if (auto biased = dyn_cast_if_present<AddOp>(layer))
    layer = biased.getLhs().getDefiningOp();
  bool mayFold = isa_and_present<ConvOp, ConvTransposeOp>(layer) ||
                 (isa_and_present<GemmOp>(layer) && x.rank() == 2);
  if (!mayFold || !varying.contains(x))
    return x;
  Value apart = ReshapeOp::create(*this, wide.type(), wide);
  varying.insert(apart);
  return narrowed(tensor(apart), x.element());
}

static bool isNarrow(Type type) { return type.isF16() || type.isBF16(); }

Tensor widened(Tensor x) {
  if (Tensor wide = graphOf(x).unrounded(x))
    return wide;
  return isNarrow(x.element()) ? x.to(x.builder().getF32Type()) : x;
}

Tensor narrowed(Tensor x, Type type) {
  Tensor narrow = x.to(type);
  if (isNarrow(type) && x.element().isF32())
    graphOf(x).setUnrounded(narrow, x);
  return narrow;
}

Tensor settled(Tensor x) {
  return graphOf(x).unrounded(x)
             ? x.to(x.builder().getF32Type()).to(x.element())
             : x;
}

} // namespace dlc::importer
