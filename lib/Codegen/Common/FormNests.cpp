#include "Common/Factors.h"
#include "Common/Reshapes.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/SortOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

namespace dlc {
#define GEN_PASS_DEF_FORMNESTS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// A loop of one step is always at 0. Saying so makes equal maps look equal.
void dropUnitLoops(LinearMap &map, Extents extents) {
  for (LinearIndex &axis : map.axes)
    for (auto [step, extent] : llvm::zip_equal(axis.steps, extents))
      if (extent == 1)
        step = 0;
}

class NestFormer {
public:
  explicit NestFormer(func::FuncOp function)
      : builder(OpBuilder::atBlockBegin(&function.front())) {
    iota = IotaOp::create(
        builder, function.getLoc(),
        RankedTensorType::get({kMaxElements}, builder.getI64Type()));
  }

  /// What replaces `op`, or null if it stays.
  Operation *replace(Operation *op) {
    builder.setInsertionPoint(op);
    if (elementCount(op->getResult(0)) == 0)
      return EmptyOp::create(builder, op->getLoc(), op->getResult(0).getType());
    return llvm::TypeSwitch<Operation *, Operation *>(op)
        .Case<ConstantOp, ExtentOp, ReshapeOp, ConcatOp, MapOp, ContractOp,
              AccumulateOp, ArgsortOp, PrefixOp, SuppressOp>(
            [&](auto typed) { return form(typed); })
        .Default(nullptr);
  }

private:
  NestOp create(Operation *op, Nest nest) {
    for (Access &term : nest.terms)
      dropUnitLoops(term.map, nest.loopsAndOver());
    for (Access &input : nest.inputs)
      dropUnitLoops(input.map, nest.loops);
    dropUnitLoops(nest.writes, nest.loopsAndTile());
    return nest.create(builder, op->getLoc(), tensorType(op->getResult(0)));
  }

  NestOp fill(Operation *op, TypedAttr scalar) {
    Shape shape = shapeOf(op->getResult(0));
    NestOp nest = create(
        op, {.loops = shape, .writes = LinearMap::identity(shape.size())});
    builder.createBlock(&nest.getBody());
    Value value = arith::ConstantOp::create(builder, op->getLoc(), scalar);
    YieldOp::create(builder, op->getLoc(), value);
    return nest;
  }

  Operation *form(ConstantOp op) {
    auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
    if (!splat)
      return nullptr;
    Type scalar = scalarType(splat.getElementType());
    // A number of 2 or 4 bits is stored as a byte already.
    if (!scalar.isInteger(1))
      splat = cast<SplatElementsAttr>(DenseElementsAttr::getFromRawBuffer(
          tensorOf({}, scalar), splat.getRawData()));
    return fill(op, splat.getSplatValue<TypedAttr>());
  }

  Operation *form(ExtentOp op) {
    return createCopy(builder, op.getLoc(), iota,
                      {0, {LinearIndex::constant(0, op.getValue())}}, {});
  }

  Operation *form(ReshapeOp op) {
    // No copy folds into a table, and an input is row-major already.
    if (isa<BlockArgument>(op.getInput()) &&
        llvm::any_of(op->getUsers(), [&](Operation *user) {
          auto map = dyn_cast<MapOp>(user);
          return map && llvm::is_contained(map.getTables(), op.getResult());
        }))
      return nullptr;
    Shape shape = shapeOf(op.getType());
    std::optional<LinearMap> map = splittingMap(shapeOf(op.getInput()), shape);
    if (!map)
      return nullptr;
    dropUnitLoops(*map, shape);
    return createCopy(builder, op.getLoc(), op.getInput(), *map, shape);
  }

  /// A concatenation that extends an earlier one takes that one as its first
  /// part. Both then live in one buffer, and a DenseNet block copies nothing.
  Operation *form(ConcatOp op) {
    SmallVector<Value> parts =
        llvm::filter_to_vector(ValueRange(op.getInputs()), [](Value part) {
          return elementCount(part) != 0;
        });
    auto &[earlier, earlierParts] =
        lastConcat[{op->getBlock(), parts.front(), op.getAxis()}];
    SmallVector<Value> inputs = parts;
    if (earlier && earlierParts.size() < parts.size() &&
        ArrayRef(parts).take_front(earlierParts.size()).equals(earlierParts)) {
      inputs.erase(inputs.begin(), inputs.begin() + earlierParts.size());
      inputs.insert(inputs.begin(), earlier);
    }
    op.getInputsMutable().assign(inputs);
    earlier = op;
    earlierParts = std::move(parts);
    return nullptr;
  }

  Operation *form(MapOp op) {
    Nest nest{.loops = op.getLoops(),
              .tile = op.getTile(),
              .writes = LinearMap::from(op.getWrites())};
    for (auto [input, read] : llvm::zip_equal(op.getInputs(), op.getReads()))
      nest.inputs.push_back({input, LinearMap::from(read)});
    for (Value table : op.getTables())
      nest.inputs.push_back({table, {}, /*isTable=*/true});
    size_t loopCount = nest.loops.size();
    for (IndexOp index : llvm::make_early_inc_range(op.getOps<IndexOp>())) {
      nest.inputs.push_back(
          {iota, {loopCount, {LinearIndex::loop(loopCount, index.getLoop())}}});
      index.replaceAllUsesWith(
          op.getBody()->addArgument(index.getType(), index.getLoc()));
      index.erase();
    }
    NestOp formed = create(op, nest);
    formed.getBody().takeBody(op.getBodyRegion());
    return formed;
  }

  NestOp reduce(Operation *op, const Nest &nest, Combiner combiner,
                OrderAttr order) {
    Type element = tensorType(op->getResult(0)).getElementType();
    Type scalar = scalarType(element);
    if (product(nest.over) == 0)
      return fill(op,
                  identityOf(combiner, scalar, element.isUnsignedInteger()));
    NestOp formed = create(op, nest);
    formed.setCombiner(combiner);
    formed.setIsUnsigned(element.isUnsignedInteger());
    formed.setOrderAttr(order);
    buildIdentity(formed.getBody(), op->getLoc(), scalar);
    Block *term = builder.createBlock(&formed.getTerm());
    SmallVector<Value> values;
    for (const Access &access : nest.terms) {
      Type own = shapedType(access.source).getElementType();
      Value &value =
          values.emplace_back(term->addArgument(scalarType(own), op->getLoc()));
      if (value.getType() != scalar)
        value = extend(builder, value, scalar, own.isUnsignedInteger());
    }
    YieldOp::create(builder, op->getLoc(), values);
    return formed;
  }

  Operation *form(ContractOp op) {
    return reduce(op,
                  {.loops = op.getLoops(),
                   .over = op.getOver(),
                   .terms = {{op.getLhs(), LinearMap::from(op.getReads()[0])},
                             {op.getRhs(), LinearMap::from(op.getReads()[1])}},
                   .writes = LinearMap::from(op.getWrites())},
                  Combiner::Add, op.getOrder());
  }

  Operation *form(AccumulateOp op) {
    Shape shape = shapeOf(op.getType());
    return reduce(op,
                  {.loops = shape,
                   .over = op.getOver(),
                   .terms = {{op.getInput(), LinearMap::from(op.getRead())}},
                   .writes = LinearMap::identity(shape.size())},
                  op.getCombiner(), op.getOrder());
  }

  RoutineOp routine(Operation *op, Routine kind, bool reverse = false,
                    CombinerAttr combiner = {}, uint64_t axis = 0) {
    return RoutineOp::create(builder, op->getLoc(), op->getResult(0).getType(),
                             kind, op->getOperands(), /*scratch=*/Value(),
                             /*dest=*/Value(), combiner, reverse, axis);
  }

  Operation *form(ArgsortOp op) {
    return routine(op, Routine::Sort, op.getDescending());
  }
  Operation *form(PrefixOp op) {
    return routine(op, Routine::Prefix, op.getReverse(), op.getCombinerAttr(),
                   op.getAxis());
  }
  Operation *form(SuppressOp op) { return routine(op, Routine::Suppress); }

  OpBuilder builder;
  Value iota;
  /// By block, first part and axis: the latest concatenation, and all of its
  /// parts.
  DenseMap<std::tuple<Block *, Value, uint64_t>,
           std::pair<Value, SmallVector<Value>>>
      lastConcat;
};

struct FormNests : dlc::impl::FormNestsBase<FormNests> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.getBody().hasOneBlock()) {
      function.emitError("a graph is a function of one block");
      return signalPassFailure();
    }
    SmallVector<Operation *> ops;
    for (Block *block : tensorBlocks(function))
      llvm::append_range(ops,
                         llvm::make_pointer_range(block->without_terminator()));
    if (auto *stray = llvm::find_if_not(ops, isPinned); stray != ops.end()) {
      (*stray)->emitOpError("is not pinned; run --dlc-pin first");
      return signalPassFailure();
    }
    NestFormer former(function);
    for (auto [position, op] : llvm::enumerate(ops)) {
      Operation *formed = isProgramOp(op) ? nullptr : former.replace(op);
      if (!formed)
        continue;
      bool isNested = op->getParentOp() != function;
      formed->setAttr(kPinnedOpAttr, Builder(op).getI64IntegerAttr(
                                         isNested ? -1 : int64_t(position)));
      op->replaceAllUsesWith(formed);
      op->erase();
    }
  }
};

} // namespace
