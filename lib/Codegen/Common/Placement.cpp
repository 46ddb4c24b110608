#include "Common/Placement.h"

#include "Common/Layout.h"
#include "dlc/Dialect/Program.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

bool kernel::isComputed(Value tensor) {
  return isa_and_present<NestOp, ConcatOp, ScatterRowsOp, RoutineOp, ScratchOp,
                         ForSlicesOp, SwitchOp, LoopOp>(tensor.getDefiningOp());
}

static bool isCarried(Value tensor) {
  auto loop = tensor.getDefiningOp<LoopOp>();
  return loop && loop.isCarried(cast<OpResult>(tensor).getResultNumber());
}

SmallVector<Operation *> kernel::opsInOrder(func::FuncOp function) {
  SmallVector<Operation *> ops;
  auto add = [&](auto &self, Operation *parent) -> void {
    for (Region &region : parent->getRegions())
      for (Operation &op : region.getOps()) {
        if (isa<ForSlicesOp, SwitchOp, LoopOp>(op))
          self(self, &op);
        ops.push_back(&op);
      }
  };
  add(add, function);
  return ops;
}

/// The place of the part of `whole` that begins at `start`.
static Place sliceOf(Place whole, Value part, size_t axis, Extent start) {
  whole.byteOffset += whole.strides[axis] * start *
                      elementBytes(shapedType(part).getElementType());
  return whole;
}

static bool isReshaped(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<ReshapeOp, ScatterRowsOp, RoutineOp>(user) ||
           (isa<kernel::SliceOp>(user) && isReshaped(user->getResult(0)));
  });
}

/// The result of the loop or switch that takes `use`.
static Value resultFor(OpOperand &use) {
  return use.getOwner()->getParentOp()->getResult(use.getOperandNumber());
}

/// Whether nothing but its one user reads `tensor`, or a part that lies in it.
static bool mayBeOverwritten(Value tensor) {
  auto concat = tensor.getDefiningOp<ConcatOp>();
  return tensor.hasOneUse() &&
         (!concat || llvm::all_of(concat.getInputs(), [](Value part) {
           return !isComputed(part) || mayBeOverwritten(part);
         }));
}

/// The first op of its block that may write to the place of `tensor`.
Operation *Placement::firstWriter(Value tensor) {
  Operation *first = tensor.getDefiningOp();
  if (Operation *known = firstWriters.lookup(tensor))
    return known;
  ValueRange parts = first->getOperands();
  if (!isa<ConcatOp>(first))
    parts = parts.take_front(isa<ScatterRowsOp>(first));
  for (Value part : parts)
    if (isComputed(part) && part.getParentBlock() == first->getBlock())
      if (Operation *other = firstWriter(part); other->isBeforeInBlock(first))
        first = other;
  return firstWriters[tensor] = first;
}

/// A place follows from the extents of `wholes`, which may be measured too
/// late.
bool Placement::isPlacedInTime(Value tensor, TypeRange wholes) {
  if (givers.empty())
    return true;
  llvm::SetVector<DimAttr> dims;
  for (Type whole : wholes)
    for (Extent extent : shapeOf(whole))
      extent.collectDims(dims);
  return llvm::all_of(dims, [&](DimAttr dim) {
    Operation *giver = givers.lookup({tensor.getParentBlock(), dim});
    return !giver || giver->isBeforeInBlock(firstWriter(tensor));
  });
}

/// Whether `tensor` can be computed where `use` wants it.
bool Placement::isFree(OpOperand &use, Value tensor) {
  Operation *user = use.getOwner();
  if (!isComputed(tensor) || isCarried(tensor) ||
      tensor.getParentBlock() != user->getBlock())
    return false;
  if (isa<func::ReturnOp>(user))
    return isPlacedInTime(tensor, use.get().getType());
  if (isa<ScatterRowsOp, LoopOp>(user))
    return isa<NestOp, ConcatOp>(tensor.getDefiningOp()) &&
           mayBeOverwritten(tensor);
  if (isa<YieldOp>(user) && isCarried(resultFor(use)))
    return true;
  // The other places may have gaps, which only a nest steps over.
  if (isa<ScatterRowsOp, RoutineOp>(tensor.getDefiningOp()))
    return false;
  if (isa<YieldOp>(user))
    return haveSameLayout(tensor, resultFor(use)) && !isReshaped(tensor) &&
           isPlacedInTime(tensor, tensor.getType());
  return !needsRowMajor(tensor) && haveSameLayout(tensor, user->getResult(0)) &&
         isPlacedInTime(tensor, user->getOperandTypes());
}

/// Makes the tensor of `use` one that nothing else has placed, by a copy with
/// `layout` if need be.
void Placement::claim(OpOperand &use, ArrayRef<int64_t> layout) {
  Operation *user = use.getOwner();
  Value tensor =
      isa<func::ReturnOp>(user) ? beforeReshapes(use.get()) : use.get();
  if (isFree(use, tensor) && claimed.insert(tensor).second)
    return;
  OpBuilder builder(user);
  NestOp copy = createRelayout(builder, user->getLoc(), use.get(), layout);
  use.set(copy.getResult());
  claimed.insert(use.get());
}

void Placement::claimOperands(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    ShapedType type = shapedType(use.get());
    if (elementCount(use.get()) == 0 && !isa<ConcatOp>(op))
      continue;
    if (isa<ConcatOp, YieldOp>(op))
      claim(use,
            layoutOf(isa<YieldOp>(op) ? resultFor(use) : op->getResult(0)));
    else if (isa<func::ReturnOp, LoopOp>(op) ||
             (isa<ScatterRowsOp>(op) && use.getOperandNumber() == 0))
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

Extent Placement::halfBytes(OpResult carried) {
  Value next = cast<LoopOp>(carried.getOwner())
                   .getBody()
                   ->back()
                   .getOperand(carried.getResultNumber());
  return roundUp(max(capacities.of(tensorBytes(carried.getType())),
                     capacities.of(tensorBytes(next.getType()))),
                 kBufferAlignment);
}

Extent Placement::bytesOf(Value owner) {
  // The body of a loop that never begins still needs a place for its row.
  if (auto loop = owner.getDefiningOp<LoopOp>();
      loop && !isCarried(owner) && shapeOf(owner)[0] == 0)
    return capacities.of(
        tensorBytes(withShape(owner.getType(), shapeOf(owner).drop_front())));
  return isCarried(owner) ? 2 * halfBytes(cast<OpResult>(owner))
                          : capacities.of(storageBytes(owner));
}

void Placement::placeCarried(LoopOp loop) {
  for (auto [first, argument, result] :
       llvm::zip(loop.getInitial(), loop.getBody()->getArguments(),
                 loop.getResults())) {
    places[result].byteOffset =
        halfBytes(result) * floorMod(loop.getIndex(), 2);
    places[argument] = Place(of(result));
    if (elementCount(first) != 0)
      places[first] = {result, 0, stridesOf(first)};
  }
}

void Placement::placeYielded(YieldOp yield) {
  for (OpOperand &use : yield->getOpOperands()) {
    Value part = use.get(), result = resultFor(use);
    if (elementCount(part) == 0)
      continue;
    Place place = of(result);
    if (auto slices = dyn_cast<ForSlicesOp>(yield->getParentOp()))
      place = sliceOf(place, part, slices.getAxes()[use.getOperandNumber()],
                      slices.getFirst(use.getOperandNumber()));
    else if (isCarried(result))
      place = {result, halfBytes(cast<OpResult>(result)) - place.byteOffset,
               stridesOf(part)};
    else if (auto loop = dyn_cast<LoopOp>(yield->getParentOp()))
      place = sliceOf(place, part, 0, loop.getIndex());
    places[part] = place;
  }
}

/// A reshape or a slice lies where its input does.
void Placement::followInput(Operation *view) {
  Value result = view->getResult(0);
  Place place = of(view->getOperand(0));
  if (auto slice = dyn_cast<SliceOp>(view))
    place = sliceOf(place, result, slice.getAxis(), slice.getFirst());
  else
    place.strides = stridesOf(result);
  places[result] = place;
}

/// Whether each point of `op` reads of the buffer of `owner` just the elements
/// that it writes.
bool Placement::readsWhatItWrites(NestOp op, Value owner) const {
  Value result = op.getResult();
  Nest nest = Nest::of(op);
  auto isShared = [&](const Access &access) {
    return of(access.source).owner == owner;
  };
  auto isWritten = [&](const Access &access) {
    return !access.isTable && access.source.getType() == result.getType() &&
           of(access.source).strides == of(result).strides &&
           llvm::any_of(llvm::seq(nest.yields()), [&](int64_t yield) {
             return nest.writesOf(yield) == access.map;
           });
  };
  return llvm::none_of(nest.terms, isShared) &&
         llvm::all_of(llvm::make_filter_range(nest.inputs, isShared),
                      isWritten);
}

/// Whether nothing reads the buffer of `tensor` after `op`, which may therefore
/// take it over. The next slice still needs what was computed before its loop.
bool Placement::diesIn(Operation *op, Value tensor) const {
  Value owner = of(tensor).owner;
  Operation *producer = owner.getDefiningOp(), *last = lastReader.lookup(owner);
  return isa_and_present<NestOp, ForSlicesOp>(producer) &&
         producer->getBlock() == op->getBlock() && !outputs.contains(owner) &&
         last && op->isAncestor(last);
}

void Placement::reuseDyingInput(NestOp op) {
  for (Value input : op.getInputs()) {
    Value owner = of(input).owner;
    auto startsElsewhere = [&](Value other) {
      return of(other).owner == owner && of(other).byteOffset != 0;
    };
    if (!diesIn(op, input) || llvm::any_of(op.getInputs(), startsElsewhere) ||
        !readsWhatItWrites(op, owner))
      continue;
    places[op.getResult()].owner = owner;
    lastReader[owner] = lastReader.lookup(op.getResult());
    return;
  }
}

/// Whether the loop that gives `result` reads the buffer of `input` only as its
/// slice, and is done with that when it writes the slice of `result`.
bool Placement::overwritesInTime(OpResult result, Value input) const {
  auto loop = cast<ForSlicesOp>(result.getOwner());
  Value owner = of(input).owner;
  SmallVector<Operation *> readers;
  loop.walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (places.contains(operand) && of(operand).owner == owner &&
          !loop.getRegion().isAncestor(operand.getParentRegion()))
        readers.push_back(op);
  });
  auto slice =
      readers.size() == 1 ? dyn_cast<SliceOp>(readers.front()) : nullptr;
  if (!slice || slice.getInput() != input || slice.getParentOp() != loop ||
      slice.getFrom() || !loop.getFirsts().empty() ||
      loop.getStep() != loop.getSize() || input.getType() != result.getType() ||
      int64_t(slice.getAxis()) != loop.getAxes()[result.getResultNumber()])
    return false;
  auto part = cast<OpResult>(
      loop.getBody()->back().getOperand(result.getResultNumber()));
  Operation *writer = part.getOwner();
  return isa<NestOp, ForSlicesOp>(writer) &&
         llvm::all_of(slice->getUsers(), [&](Operation *user) {
           Operation *step = loop.getBody()->findAncestorOpInBlock(*user);
           if (step != writer)
             return isa<NestOp, ForSlicesOp>(step) &&
                    step->isBeforeInBlock(writer);
           return isa<NestOp>(writer)
                      ? readsWhatItWrites(cast<NestOp>(writer), owner)
                      : overwritesInTime(part, slice);
         });
}

void Placement::reuseDyingInput(ForSlicesOp loop) {
  for (OpResult result : loop.getResults())
    for (SliceOp slice : loop.getBody()->getOps<SliceOp>()) {
      Place input = of(slice.getInput());
      if (claimed.contains(result) || of(result).owner != result ||
          input.byteOffset != 0 || input.strides != of(result).strides ||
          !diesIn(loop, slice.getInput()) ||
          !overwritesInTime(result, slice.getInput()))
        continue;
      for (auto &[tensor, place] : places)
        if (place.owner == result)
          place.owner = input.owner;
      lastReader[input.owner] = lastReader.lookup(result);
      // Another result must not take the same buffer.
      return;
    }
}

Placement::Placement(func::FuncOp function) : capacities(function) {
  for (Operation *op : opsInOrder(function))
    for (DimAttr dim : dimsGivenBy(op))
      givers[{op->getBlock(), dim}] = op;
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
    else if (auto loop = dyn_cast<LoopOp>(op))
      placeCarried(loop);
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
    else if (auto loop = dyn_cast<ForSlicesOp>(op))
      reuseDyingInput(loop);
  }
}

std::optional<unsigned> Placement::outputOf(Value owner) const {
  auto found = outputs.find(owner);
  return found == outputs.end() ? std::nullopt : std::optional(found->second);
}
