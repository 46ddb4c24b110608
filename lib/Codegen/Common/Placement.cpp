#include "Common/Placement.h"

#include "Common/Layout.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

static Value beforeReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

bool kernel::isComputed(Value tensor) {
  return isa_and_present<NestOp, ConcatOp, ScatterRowsOp, ForSlicesOp,
                         SwitchOp>(tensor.getDefiningOp());
}

SmallVector<Operation *> kernel::opsInOrder(func::FuncOp function) {
  SmallVector<Operation *> ops;
  auto add = [&](auto &self, Operation *parent) -> void {
    for (Region &region : parent->getRegions())
      for (Operation &op : region.getOps()) {
        if (isa<ForSlicesOp, SwitchOp>(op))
          self(self, &op);
        ops.push_back(&op);
      }
  };
  add(add, function);
  return ops;
}

/// The place of the part of `whole` that `loop` is at.
static Place sliceOf(Place whole, Value part, size_t axis, ForSlicesOp loop) {
  whole.byteOffset += whole.strides[axis] * loop.getStart() *
                      elementBytes(shapedType(part).getElementType());
  return whole;
}

static bool isReshaped(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<ReshapeOp, ScatterRowsOp>(user) ||
           (isa<kernel::SliceOp>(user) && isReshaped(user->getResult(0)));
  });
}

/// The result of the loop or switch that takes `use`.
static Value resultFor(OpOperand &use) {
  return use.getOwner()->getParentOp()->getResult(use.getOperandNumber());
}

/// Makes the tensor of `use` one that nothing else has placed, by a copy with
/// `layout` if need be.
void Placement::claim(OpOperand &use, ArrayRef<int64_t> layout) {
  Operation *user = use.getOwner();
  Value tensor = use.get();
  bool isFree = false;
  if (isa<func::ReturnOp>(user)) {
    tensor = beforeReshapes(tensor);
    isFree = isComputed(tensor);
  } else if (isa<YieldOp>(user)) {
    // The result's buffer may have gaps, which a reshape would read.
    isFree = isComputed(tensor) && !tensor.getDefiningOp<ScatterRowsOp>() &&
             tensor.getParentBlock() == user->getBlock() &&
             haveSameLayout(tensor, resultFor(use)) && !isReshaped(tensor);
  } else if (isComputed(tensor) && !tensor.getDefiningOp<ScatterRowsOp>()) {
    // A scatter overwrites its base, and a part of a concatenation has gaps.
    isFree = isa<ScatterRowsOp>(user)
                 ? tensor.hasOneUse() &&
                       isa<NestOp, ConcatOp>(tensor.getDefiningOp())
                 : !needsRowMajor(tensor) &&
                       haveSameLayout(tensor, user->getResult(0));
  }
  if (isFree && claimed.insert(tensor).second)
    return;
  OpBuilder builder(user);
  NestOp copy = createRelayout(builder, user->getLoc(), use.get(), layout);
  use.set(copy.getResult());
  claimed.insert(use.get());
}

void Placement::claimOperands(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    ShapedType type = shapedType(use.get());
    if (isa<ConcatOp, YieldOp>(op))
      claim(use,
            layoutOf(isa<YieldOp>(op) ? resultFor(use) : op->getResult(0)));
    else if (elementCount(use.get()) != 0 &&
             (isa<func::ReturnOp>(op) ||
              (isa<ScatterRowsOp>(op) && use.getOperandNumber() == 0)))
      claim(use, llvm::to_vector_of<int64_t, 8>(llvm::seq(type.getRank())));
  }
}

void Placement::placeParts(ConcatOp concat) {
  Place place = of(concat);
  Extent stepBytes = place.strides[concat.getAxis()] *
                     elementBytes(concat.getType().getElementType());
  for (Value part : concat.getInputs()) {
    places[part] = place;
    place.byteOffset += shapeOf(part)[concat.getAxis()] * stepBytes;
  }
}

void Placement::placeYielded(YieldOp yield) {
  auto loop = dyn_cast<ForSlicesOp>(yield->getParentOp());
  for (OpOperand &use : yield->getOpOperands()) {
    Place whole = of(resultFor(use));
    places[use.get()] =
        loop ? sliceOf(whole, use.get(), loop.getAxes()[use.getOperandNumber()],
                       loop)
             : whole;
  }
}

/// A reshape or a slice lies where its input does.
void Placement::followInput(Operation *view) {
  Value result = view->getResult(0);
  Place place = of(view->getOperand(0));
  if (auto slice = dyn_cast<SliceOp>(view))
    place = sliceOf(place, result, slice.getAxis(), slice.getParentOp());
  else
    place.strides = stridesOf(result);
  places[result] = place;
}

/// Lets `op` overwrite an input that nothing reads later, if each point reads
/// just the elements that it writes.
void Placement::reuseDyingInput(NestOp op) {
  Value result = op.getResult();
  Nest nest = Nest::of(op);
  std::vector<LinearMap> writes;
  for (int64_t yield : llvm::seq(nest.yields()))
    writes.push_back(nest.writesOf(yield));
  auto readsWhatItWrites = [&](const Access &access) {
    return !access.isTable && access.source.getType() == result.getType() &&
           of(access.source).strides == of(result).strides &&
           llvm::is_contained(writes, access.map);
  };
  for (const Access &candidate : nest.inputs) {
    Value owner = of(candidate.source).owner;
    auto isShared = [&](const Access &access) {
      return of(access.source).owner == owner;
    };
    // The next slice still needs what was computed before its loop.
    auto producer = owner.getDefiningOp<NestOp>();
    if (!producer || producer->getBlock() != op->getBlock() ||
        outputs.contains(owner) || lastReader.lookup(owner) != op ||
        llvm::any_of(nest.terms, isShared) ||
        !llvm::all_of(llvm::make_filter_range(nest.inputs, isShared),
                      readsWhatItWrites))
      continue;
    places[result].owner = owner;
    lastReader[owner] = lastReader.lookup(result);
    return;
  }
}

Placement::Placement(func::FuncOp function) {
  Block &block = function.front();
  // Outputs come first: a copy into the caller's buffer is never avoidable
  // later, while a part of a concatenation can go either way.
  claimOperands(block.getTerminator());
  for (Operation *op : opsInOrder(function))
    if (!isa<func::ReturnOp>(op))
      claimOperands(op);
  for (OpOperand &use : block.getTerminator()->getOpOperands())
    if (elementCount(use.get()) != 0)
      outputs[beforeReshapes(use.get())] = use.getOperandNumber();

  // Backwards, since a user decides where its claimed operands lie.
  SmallVector<Operation *> ops = opsInOrder(function);
  for (Value argument : block.getArguments())
    places[argument] = {argument, 0, stridesOf(argument)};
  for (Operation *op : llvm::reverse(ops)) {
    for (Value result : op->getResults())
      places.try_emplace(result, Place{result, 0, stridesOf(result)});
    if (auto concat = dyn_cast<ConcatOp>(op))
      placeParts(concat);
    else if (auto scatter = dyn_cast<ScatterRowsOp>(op))
      places[scatter.getBase()] = Place(of(scatter));
    else if (auto yield = dyn_cast<YieldOp>(op))
      placeYielded(yield);
  }

  for (Operation *op : ops) {
    if (isa<ReshapeOp, SliceOp>(op))
      followInput(op);
    for (Value operand : op->getOperands())
      lastReader[of(operand).owner] = op;
  }
  for (Operation *op : ops) {
    if (isa<ReshapeOp, SliceOp>(op))
      followInput(op);
    else if (isa<NestOp>(op) && !claimed.contains(op->getResult(0)))
      reuseDyingInput(cast<NestOp>(op));
  }
}

std::optional<unsigned> Placement::outputOf(Value owner) const {
  auto found = outputs.find(owner);
  return found == outputs.end() ? std::nullopt : std::optional(found->second);
}
