#include "CPU/Slices.h"

#include "Common/Layout.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// The axis of `tensor` that is `loop` and nothing else, if no other has it.
static std::optional<size_t> axisOf(const LinearMap &map, size_t loop,
                                    int64_t extent, Value tensor) {
  std::optional<size_t> axis = axisWalkedBy(map, loop);
  if (axis && map.axes[*axis] == LinearIndex::loop(map.loopCount, loop) &&
      (shapeOf(tensor)[*axis] == extent || tensor.getDefiningOp<IotaOp>()))
    return axis;
  return std::nullopt;
}

std::optional<Sliceable> Sliceable::along(NestOp op, size_t loop) {
  Nest nest = Nest::of(op);
  int64_t extent = nest.loops[loop];
  std::optional<size_t> axis =
      axisOf(nest.writes, loop, extent, op.getResult());
  if (!axis || op->hasAttr(kSlicesAttr) || (op.getPartBlocks() && loop == 0) ||
      (op.getPerLane() && loop + 1 == nest.loops.size()))
    return std::nullopt;
  Sliceable sliceable{op, *axis, {}, loop};
  for (const Access &read :
       llvm::concat<const Access>(nest.terms, nest.inputs)) {
    std::optional<size_t> own = axisOf(read.map, loop, extent, read.source);
    if (read.dependsOn(loop) &&
        (!own || (read.panel != 0 && op.getVectorLoop() == loop)))
      return std::nullopt;
    sliceable.operandAxes.push_back(own);
  }
  return sliceable;
}

std::optional<Sliceable>
Sliceable::ofView(Operation *op, ArrayRef<std::optional<size_t>> operandAxes) {
  if (!isa<ConcatOp, ReshapeOp>(op) || op->hasAttr(kSlicesAttr) ||
      !operandAxes.front() || !llvm::all_equal(operandAxes))
    return std::nullopt;
  Sliceable sliceable{op, operandAxes.front().value_or(0),
                      llvm::to_vector(operandAxes)};
  if (auto concat = dyn_cast<ConcatOp>(op))
    return concat.getAxis() == sliceable.axis ? std::nullopt
                                              : std::optional(sliceable);

  ArrayRef<int64_t> from = shapeOf(op->getOperand(0)),
                    to = shapeOf(op->getResult(0));
  for (auto [axis, extent] : llvm::enumerate(to)) {
    if (extent == from[sliceable.axis] &&
        product(to.take_front(axis)) ==
            product(from.take_front(sliceable.axis))) {
      sliceable.axis = axis;
      return sliceable;
    }
  }
  return std::nullopt;
}

SmallVector<std::optional<size_t>>
kernel::slicedOperandAxes(Operation *op, const DenseMap<Value, size_t> &axes) {
  auto isSliced = [&](Value operand) { return axes.contains(operand); };
  if (llvm::none_of(op->getOperands(), isSliced))
    return {};
  return llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isSliced(operand) ? std::optional(axes.at(operand)) : std::nullopt;
  });
}

int64_t kernel::batchOf(func::FuncOp function) {
  for (Value input : function.getArguments())
    if (shapeOf(input).size() > 1)
      return shapeOf(input).front();
  return 1;
}

namespace {

class GroupSlicer {
public:
  GroupSlicer(ArrayRef<Sliceable> group, int64_t count)
      : group(group), first(group.front().op), before(first),
        after(group.back().op->getNextNode()),
        extent(shapeOf(first->getResult(0))[group.front().axis]),
        size(sliceExtent(extent, count)),
        slices(before.getAttr<SlicesAttr>(freeGroupNumber(), extent / count,
                                          count)) {}

  void run() {
    for (const Sliceable &member : group)
      member.op->setAttr(kSlicesAttr, slices);
    for (Operation &op : llvm::make_early_inc_range(llvm::make_range(
             first->getIterator(), group.back().op->getIterator())))
      if (!isInside(&op))
        op.moveBefore(first);
    for (const Sliceable &member : group) {
      for (auto [use, axis] :
           llvm::zip_equal(member.op->getOpOperands(), member.operandAxes))
        if (axis && !isInside(use.get().getDefiningOp()))
          use.set(sliceOf(use.get(), *axis));
      shrink(member);
    }
  }

private:
  int64_t freeGroupNumber() const {
    int64_t number = 0;
    for (JoinOp join : first->getBlock()->getOps<JoinOp>())
      number = std::max(
          number, join->getAttrOfType<SlicesAttr>(kSlicesAttr).getGroup() + 1);
    return number;
  }

  bool isInside(Operation *op) const {
    return op && op->getAttr(kSlicesAttr) == slices;
  }

  RankedTensorType sliceType(Value tensor, size_t axis) const {
    Extents shape(shapeOf(tensor));
    shape[axis] = size;
    return tensorType(tensor).clone(shape);
  }

  Value sliceOf(Value tensor, size_t axis) {
    Value &known = sliced[{tensor, axis}];
    if (known)
      return known;
    // A kernel does not know its slice, so it reads positions from memory.
    if (tensor.getDefiningOp<IotaOp>()) {
      OpBuilder top(tensor.getDefiningOp()->getNextNode());
      NestOp positions = createCopy(top, tensor.getLoc(), tensor,
                                    LinearMap::identity(1), extent);
      positions.setVectorLoop(0);
      tensor = positions.getResult();
    }
    auto slice = SliceOp::create(before, tensor.getLoc(),
                                 sliceType(tensor, axis), tensor, axis);
    slice->setAttr(kSlicesAttr, slices);
    setLayout(slice, layoutOf(tensor));
    return known = slice;
  }

  /// Makes `member` compute one slice. Users outside the group get them all.
  void shrink(const Sliceable &member) {
    Value result = member.op->getResult(0);
    if (!llvm::all_of(result.getUsers(),
                      [&](Operation *user) { return isInside(user); })) {
      auto whole = JoinOp::create(after, result.getLoc(), result.getType(),
                                  result, member.axis);
      whole->setAttr(kSlicesAttr, slices);
      setLayout(whole, layoutOf(result));
      result.replaceUsesWithIf(
          whole, [&](OpOperand &use) { return !isInside(use.getOwner()); });
    }
    result.setType(sliceType(result, member.axis));
    if (auto nest = dyn_cast<NestOp>(member.op)) {
      Extents loops(nest.getLoops());
      loops[member.loop] = size;
      nest.setLoops(loops);
    }
    member.op->setAttr(kSliceAxisAttr,
                       after.getI64IntegerAttr(int64_t(member.axis)));
  }

  ArrayRef<Sliceable> group;
  Operation *first;
  OpBuilder before, after;
  int64_t extent, size;
  SlicesAttr slices;
  DenseMap<std::pair<Value, size_t>, Value> sliced;
};

} // namespace

void kernel::sliceGroup(ArrayRef<Sliceable> group, int64_t count) {
  GroupSlicer(group, count).run();
}
