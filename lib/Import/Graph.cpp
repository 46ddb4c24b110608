#include "Graph.h"
#include "dlc/Dialect/Program.h"

using namespace mlir;

namespace dlc::importer {

Graph::Graph(MLIRContext &context, Block &body, const OnnxBindings &bindings)
    : TensorBuilder(UnknownLoc::get(&context), &context), bindings(bindings),
      body(body) {
  level.block = &body;
  setInsertionPointToEnd(&body);
}

Graph::~Graph() { dropSubgraphs(); }

void Graph::dropSubgraphs() {
  for (Region &region : subgraphs)
    region.dropAllReferences();
  subgraphs.clear();
}

void Graph::finish(func::FuncOp main) {
  dropSubgraphs();
  sizes().required().storeIn(body);
  eraseUnusedOps(body);
  if (bounds.empty())
    return;
  llvm::SetVector<DimAttr> used = dimsOf(main);
  bounds.remove_if([&](DimAttr bound) { return !used.contains(bound); });
  if (!bounds.empty())
    main->setAttr(
        DlcDialect::kBoundsAttr,
        extentsAttr(getContext(), Shape(bounds.begin(), bounds.end())));
}

SmallVector<Tensor> Graph::resultsOf(Operation *op, TypeRange elements) {
  varying.insert_range(op->getResults());
  SmallVector<Tensor> results;
  for (auto [result, element] : llvm::zip_equal(op->getResults(), elements))
    results.push_back(narrowed(tensor(result), element));
  return results;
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
  for (DimAttr dim : dimsIn(shapeOf(type)))
    dimNames.insert(dim.getName());
  return tensor(value);
}

bool Graph::isState(Value tensor) const {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return isa<BlockArgument>(tensor) && tensor.getParentBlock() == &body &&
         bindings.state.contains(
             cast<NameLoc>(tensor.getLoc()).getName().str());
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
    if (level.conditions.isTooLarge(extent) &&
        !(isa<ConcatOp>(op) && isMeasured(extent)))
      needFixedSizes(dimsIn(extent), "an extent with so long a formula");
  level.conditions.requireThoseOf(op);
}

Value Graph::complete(Operation *op) {
  if (++opCount > kMaxOps)
    refuse("the model expands to more than {0} ops", kMaxOps);
  for (OpOperand &operand : op->getOpOperands())
    if (ConstantOp known = evaluated.lookup(operand.get()))
      operand.set(known);
  if (hasRanges) {
    agree(op);
    op->moveBefore(level.block, level.block->end());
  }
  verify(op);
  Value result = op->getResult(0);
  if (Value same = resultOrSame(op); same != result)
    return same;

  auto reads = [&](const auto &values) {
    return llvm::any_of(op->getOperands(),
                        [&](Value value) { return values.contains(value); });
  };
  if (isa<RandomOp, GradientSeedOp>(op) || reads(varying))
    varying.insert_range(op->getResults());
  else if (hasRanges && (reads(sized) || !dimsOf(op).empty()))
    if (Value simpler = followSized(op); simpler != result)
      return simpler;
  // What is known is computed once, and outlives the region that first needs
  // it.
  if (isKnown(tensor(result)))
    op->moveBefore(&body, body.end());
  // Apart from casts, the ops that take 16-bit floats only move them. What
  // joins state is read as it is kept, in this call as in the next.
  if (!isa<CastOp, BitcastOp>(op) && reads(wideForms) &&
      !isState(op->getOperand(0)))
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

Type computedAs(Type element) {
  return isNarrow(element) ? Float32Type::get(element.getContext()) : element;
}

Tensor widened(Tensor x) {
  if (Tensor wide = graphOf(x).unrounded(x))
    return wide;
  return x.to(computedAs(x.element()));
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
