#include "Common/Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

bool Access::dependsOn(size_t loop) const {
  return llvm::any_of(
      map.axes, [&](const LinearIndex &axis) { return axis.steps[loop] != 0; });
}

static Access parseAccess(Value source, Attribute read) {
  if (isa<UnitAttr>(read))
    return {source, {}, /*isTable=*/true};
  if (isa<IndexMapAttr>(read))
    return {source, LinearMap::from(read)};
  AffineMap map = cast<AffineMapAttr>(read).getValue();
  SmallVector<AffineExpr> indices(map.getResults());
  Access access{source};
  for (auto [axis, index] : llvm::enumerate(indices)) {
    if (index.getKind() != AffineExprKind::FloorDiv)
      continue;
    auto division = cast<AffineBinaryOpExpr>(index);
    access.panel = cast<AffineConstantExpr>(division.getRHS()).getValue();
    access.panelAxis = axis;
    indices.back() = division.getLHS();
    index = getAffineConstantExpr(0, map.getContext());
  }
  access.map = LinearMap::from(AffineMapAttr::get(
      AffineMap::get(map.getNumDims(), 0, indices, map.getContext())));
  return access;
}

static Attribute printAccess(const Access &access, MLIRContext *context) {
  if (access.isTable)
    return UnitAttr::get(context);
  Attribute map = access.map.toAttr(context);
  if (access.panel == 0)
    return map;
  // Each axis of a packed operand is one loop, so all its steps are numbers.
  SmallVector<AffineExpr> indices(
      cast<AffineMapAttr>(map).getValue().getResults());
  indices[access.panelAxis] = indices.back().floorDiv(access.panel);
  indices.back() = indices.back() % access.panel;
  return AffineMapAttr::get(
      AffineMap::get(access.map.loopCount, 0, indices, context));
}

Nest Nest::of(NestOp op) {
  Nest nest{op.getLoops(), op.getTile(), op.getOver()};
  const Attribute *read = op.getReads().begin();
  for (Value source : op.getTerms())
    nest.terms.push_back(parseAccess(source, *read++));
  for (Value source : op.getInputs())
    nest.inputs.push_back(parseAccess(source, *read++));
  nest.writes = LinearMap::from(op.getWrites());
  auto findWords = [](std::vector<Access> &accesses, Region &region,
                      size_t first) {
    for (auto [access, type] : llvm::zip(
             accesses, llvm::drop_begin(region.getArgumentTypes(), first)))
      if (!access.isTable)
        access.group = elementBytes(type) /
                       elementBytes(shapedType(access.source).getElementType());
  };
  findWords(nest.terms, op.getTerm(), 0);
  findWords(nest.inputs, op.getBody(), op.isReduction());
  return nest;
}

void Nest::storeIn(NestOp op) const {
  MLIRContext *context = op.getContext();
  SmallVector<Attribute> reads;
  auto store = [&](ArrayRef<Access> accesses, MutableOperandRange operands) {
    SmallVector<Value> sources;
    for (const Access &access : accesses) {
      sources.push_back(access.source);
      reads.push_back(printAccess(access, context));
    }
    operands.assign(sources);
  };
  store(terms, op.getTermsMutable());
  store(inputs, op.getInputsMutable());
  op.setReadsAttr(ArrayAttr::get(context, reads));
  op.setWritesAttr(writes.toAttr(context));
  op.setLoops(loops);
  op.setTile(fixedValues(tile));
  op.setOver(over);
}

NestOp Nest::create(OpBuilder &builder, Location loc,
                    RankedTensorType type) const {
  auto op = NestOp::create(builder, loc, TypeRange{type}, ValueRange{},
                           NestOp::Properties{});
  storeIn(op);
  return op;
}

LinearMap Nest::writesOf(int64_t yield) const {
  LinearMap point = LinearMap::identity(loops.size());
  for (auto [stride, extent] : llvm::zip_equal(rowMajorStrides(tile), tile))
    point.axes.push_back(LinearIndex::constant(
        loops.size(), yield / stride.fixed() % extent.fixed()));
  return writes.after(point);
}

/// `map` with `count` more loops, which pass through to as many more axes.
static LinearMap extend(LinearMap map, size_t count) {
  size_t first = map.loopCount;
  map.loopCount += count;
  for (LinearIndex &axis : map.axes)
    axis.steps.resize(map.loopCount);
  for (size_t loop = first; loop < map.loopCount; ++loop)
    map.axes.push_back(LinearIndex::loop(map.loopCount, loop));
  return map;
}

void Nest::reindex(Extents newLoops, const LinearMap &oldLoops) {
  for (Access &term : terms)
    term.map = term.map.after(extend(oldLoops, over.size()));
  for (Access &input : inputs)
    if (!input.isTable)
      input.map = input.map.after(oldLoops);
  writes = writes.after(extend(oldLoops, tile.size()));
  loops.assign(newLoops.begin(), newLoops.end());
}

LinearMap kernel::dealLanes(NestOp op) {
  size_t loopCount = op.getLoops().size();
  LinearMap map = LinearMap::identity(loopCount + op.getOver().size());
  if (op.getPerLane()) {
    map.axes.back().steps.back() = op.getOrderAttr().getLanes();
    map.axes.back().steps[loopCount - 1] = 1;
  }
  return map;
}

void kernel::buildIdentity(Region &region, Location loc, Type scalar) {
  OpBuilder builder(loc.getContext());
  Block *block = builder.createBlock(&region, {}, {scalar}, {loc});
  YieldOp::create(builder, loc, block->getArguments());
}

NestOp kernel::createCopy(OpBuilder &builder, Location loc, Value source,
                          const LinearMap &map, Extents shape) {
  Type element = shapedType(source).getElementType();
  Nest nest{.loops = shape,
            .inputs = {{source, map}},
            .writes = LinearMap::identity(shape.size())};
  NestOp copy = nest.create(builder, loc, tensorOf(shape, element));
  buildIdentity(copy.getBody(), loc, scalarType(element));
  return copy;
}

bool kernel::isCopy(NestOp op) {
  Block &body = op.getBody().front();
  return !op.isReduction() && op.getTile().empty() &&
         op.getInputs().size() == 1 && llvm::hasSingleElement(body) &&
         body.getArgument(0).getType() ==
             scalarType(shapedType(op.getInputs().front()).getElementType());
}

int64_t kernel::countArithmetic(Region &region) {
  return llvm::count_if(region.getOps(), [](Operation &op) {
    return !isa<arith::ConstantOp, YieldOp>(op);
  });
}

SmallVector<ModuleOp> kernel::kernelsOf(ModuleOp module) {
  if (module->hasAttr(kFlopsAttr))
    return {module};
  return llvm::to_vector(module.getOps<ModuleOp>());
}

SmallVector<NestOp> kernel::nestsOf(Operation *function) {
  SmallVector<NestOp> nests;
  function->walk<WalkOrder::PreOrder>([&](NestOp op) {
    nests.push_back(op);
    return WalkResult::skip();
  });
  return nests;
}

SmallVector<DimAttr> kernel::sizesOf(ModuleOp kernel) {
  auto sizes = kernel->getAttrOfType<ArrayAttr>(kSizesAttr);
  return sizes ? llvm::to_vector(sizes.getAsRange<DimAttr>())
               : SmallVector<DimAttr>();
}

TypedAttr kernel::identityOf(Combiner combiner, Type scalar, bool isUnsigned) {
  bool lowest = combiner == Combiner::Max;
  bool isExtreme = lowest || combiner == Combiner::Min;
  int neutral = combiner == Combiner::Mul ? 1 : 0;
  if (auto real = dyn_cast<FloatType>(scalar))
    return isExtreme
               ? FloatAttr::get(
                     real, APFloat::getInf(real.getFloatSemantics(), lowest))
               : FloatAttr::get(real, neutral);
  if (!isExtreme)
    return IntegerAttr::get(scalar, neutral);
  unsigned bits = scalar.getIntOrFloatBitWidth();
  APInt value =
      isUnsigned ? APInt::getMinValue(bits) : APInt::getSignedMinValue(bits);
  return IntegerAttr::get(scalar, lowest ? value : ~value);
}

Value kernel::combine(OpBuilder &builder, Location loc, Combiner combiner,
                      bool isUnsigned, Value a, Value b) {
  using namespace arith;
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(a));
  auto pick =
      [&]<typename Float, typename Signed, typename Unsigned>() -> Value {
    if (isFloat)
      return Float::create(builder, loc, a, b);
    if (isUnsigned)
      return Unsigned::create(builder, loc, a, b);
    return Signed::create(builder, loc, a, b);
  };
  switch (combiner) {
  case Combiner::Add:
    return pick.operator()<AddFOp, AddIOp, AddIOp>();
  case Combiner::Mul:
    return pick.operator()<MulFOp, MulIOp, MulIOp>();
  case Combiner::Max:
    return pick.operator()<MaximumFOp, MaxSIOp, MaxUIOp>();
  case Combiner::Min:
    return pick.operator()<MinimumFOp, MinSIOp, MinUIOp>();
  }
  llvm_unreachable("unknown combiner");
}

int64_t kernel::laneBytes(NestOp op) {
  Type element = op.isReduction() ? op.getBody().getArgument(0).getType()
                                  : shapedType(op.getOutput()).getElementType();
  return std::max<int64_t>(elementBytes(element), sizeof(float));
}

NestOp kernel::nextInLaunch(NestOp op) {
  Operation *next = op.getContinues() ? op->getNextNode() : nullptr;
  while (isa_and_present<ReshapeOp, ViewOp, WeightsOp, RunArgumentsOp, IotaOp>(
      next))
    next = next->getNextNode();
  return dyn_cast_if_present<NestOp>(next);
}
