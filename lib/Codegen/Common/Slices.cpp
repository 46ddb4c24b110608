#include "Common/Slices.h"

#include "Common/Layout.h"
#include "Common/Regions.h"
#include "Common/State.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// The axis of `tensor` that is `loop` and nothing else, if no other has it.
static std::optional<size_t> axisOf(const LinearMap &map, size_t loop,
                                    Extent extent, Value tensor) {
  std::optional<size_t> axis = axisWalkedBy(map, loop);
  if (axis && map.axes[*axis] == LinearIndex::loop(map.loopCount, loop) &&
      (shapeOf(tensor)[*axis] == extent || tensor.getDefiningOp<IotaOp>()))
    return axis;
  return std::nullopt;
}

std::optional<Sliceable> Sliceable::along(NestOp op, size_t loop) {
  Nest nest = Nest::of(op);
  Extent extent = nest.loops[loop];
  std::optional<size_t> axis =
      axisOf(nest.writes, loop, extent, op.getResult());
  if (!axis || (op.getPartBlocks() && loop == 0) ||
      (op.getInGroups() && op.getVectorLoop() == loop) ||
      (op.getPerLane() && loop + 1 == nest.loops.size()))
    return std::nullopt;
  Sliceable sliceable{op, *axis, {}, loop};
  for (const Access &read :
       llvm::concat<const Access>(nest.terms, nest.inputs)) {
    std::optional<size_t> own = axisOf(read.map, loop, extent, read.source);
    // State has the scatter's shape, so a slice reads it from further on.
    if (read.dependsOn(loop) && (own || !isScatteredState(read.source)) &&
        (!own || (read.panel != 0 && op.getVectorLoop() == loop)))
      return std::nullopt;
    sliceable.operandAxes.push_back(own);
  }
  return sliceable;
}

static std::optional<Sliceable>
ofView(Operation *op, ArrayRef<std::optional<size_t>> operandAxes) {
  if (!isa<ConcatOp, ChooseOp, ReshapeOp>(op) || !operandAxes.front() ||
      !llvm::all_equal(operandAxes))
    return std::nullopt;
  Sliceable sliceable{op, operandAxes.front().value_or(0),
                      llvm::to_vector(operandAxes)};
  if (auto concat = dyn_cast<ConcatOp>(op))
    return concat.getAxis() == sliceable.axis ? std::nullopt
                                              : std::optional(sliceable);

  if (isa<ChooseOp>(op))
    return sliceable;
  Shape from = shapeOf(op->getOperand(0)), to = shapeOf(op->getResult(0));
  if (product(from) != product(to))
    return std::nullopt;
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

std::optional<Sliceable>
Sliceable::following(Operation *op,
                     ArrayRef<std::optional<size_t>> operandAxes) {
  auto nest = dyn_cast<NestOp>(op);
  if (!nest)
    return ofView(op, operandAxes);
  auto agrees = [](auto needed, auto known) {
    return !known || needed == known;
  };
  for (size_t loop : llvm::seq(nest.getLoops().size()))
    if (auto found = along(nest, loop);
        found && std::ranges::equal(found->operandAxes, operandAxes, agrees))
      return found;
  return std::nullopt;
}

Extent Sliceable::bytesOfPosition() const {
  llvm::SmallDenseMap<Value, size_t> tensors{{op->getResult(0), axis}};
  for (auto [operand, own] : llvm::zip_equal(op->getOperands(), operandAxes))
    if (own && !operand.getDefiningOp<IotaOp>())
      tensors[operand] = *own;
  Extent bytes;
  for (auto [tensor, own] : tensors) {
    Shape shape = storageShape(tensor);
    shape[own] = 1;
    bytes += tensorBytes(withShape(tensor.getType(), shape));
  }
  return bytes;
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

SliceSize kernel::evenSlices(Extent total, Extent wanted) {
  total = max(total, 1);
  wanted = max(wanted, 1);
  Extent size =
      min(max(ceilDiv(total, ceilDiv(total, wanted)), 1), min(wanted, total));
  return {size, size};
}

SliceSize kernel::dividingSlices(Extent total, Extent wanted, int64_t slack) {
  if (!areFixed({total, wanted}) || total == 0)
    return evenSlices(total, wanted);
  int64_t most = std::clamp<int64_t>(wanted.fixed(), 1, total.fixed());
  for (int64_t size = most; size * slack >= most; --size)
    if (total.fixed() % size == 0)
      return {size, size};
  return evenSlices(total, wanted);
}

ForSlicesOp kernel::createSliceLoop(Operation *place, Extent total,
                                    SliceSize slices, TypeRange results,
                                    ArrayRef<int64_t> axes) {
  auto function = place->getParentOfType<func::FuncOp>();
  Definitions definitions(function, function.front());
  Extent step = definitions.name("size", slices.step);
  Extent size = definitions.name("size", slices.size);
  // Named by depth, so that equal kernels of two loops stay equal.
  std::string depth = std::to_string(loopsAround(place).size());
  DimAttr start = newDim(function, "start" + depth, 0, total.highest() - 1);
  DimAttr length;
  if (!surely::multipleOf(total - size, step))
    length = newDim(function, "slice" + depth, 1, size.highest());
  OpBuilder builder(place);
  auto loop = ForSlicesOp::create(builder, place->getLoc(), results, total,
                                  step, size, start, length, axes, {}, {}, {},
                                  {}, slices.isSideBySide, /*room=*/Value());
  builder.createBlock(&loop.getRegion());
  return loop;
}

void kernel::noteSlicing(NestOp op, ForSlicesOp loop, size_t axis,
                         int64_t scale, Extent total) {
  Attribute outer = op->getAttr(kSlicingAttr);
  op->setAttr(
      kSlicingAttr,
      extentsAttr(op.getContext(), joined(outer ? extentsIn(outer) : Shape(),
                                          {axis, scale * loop.getStep(),
                                           scale * loop.getSize(), total})));
}

DenseSet<Operation *> kernel::writersOfUpdates(func::FuncOp function) {
  DenseSet<Operation *> writers;
  for (OpOperand &result : function.front().back().getOpOperands())
    if (updatedInput(function, result.getOperandNumber()))
      writers.insert(beforeReshapes(result.get()).getDefiningOp());
  return writers;
}

namespace {

class GroupSlicer {
public:
  explicit GroupSlicer(ArrayRef<Sliceable> group)
      : group(group), builder(group.back().op) {
    for (const Sliceable &member : group)
      members.insert(member.op);
  }

  ForSlicesOp run(SliceSize slices) {
    SmallVector<Value> results;
    SmallVector<int64_t> axes;
    for (const Sliceable &member : group)
      if (llvm::any_of(member.op->getUsers(), [&](Operation *user) {
            return !members.contains(user);
          })) {
        results.push_back(member.op->getResult(0));
        axes.push_back(int64_t(member.axis));
      }
    loop = createSliceLoop(
        group.back().op,
        shapeOf(group.front().op->getResult(0))[group.front().axis], slices,
        ValueRange(results).getTypes(), axes);
    for (auto [part, whole] : llvm::zip_equal(results, loop.getResults()))
      part.replaceUsesWithIf(whole, [&](OpOperand &use) {
        return !members.contains(use.getOwner());
      });

    Block *body = loop.getBody();
    builder.setInsertionPointToEnd(body);
    for (const Sliceable &member : group) {
      sliceOperands(member);
      member.op->moveBefore(body, body->end());
      shrink(member);
    }
    YieldOp::create(builder, loop.getLoc(), results);
    return loop;
  }

private:
  RankedTensorType sliceType(Value tensor, size_t axis) {
    Shape shape = shapeOf(tensor);
    shape[axis] = loop.getSliceExtent();
    return withShape(tensor.getType(), shape);
  }

  void sliceOperands(const Sliceable &member) {
    for (auto [use, axis] :
         llvm::zip_equal(member.op->getOpOperands(), member.operandAxes)) {
      Value tensor = use.get();
      if (!axis || members.contains(tensor.getDefiningOp()) ||
          tensor.getDefiningOp<IotaOp>())
        continue;
      Value &slice = sliced[{tensor, *axis}];
      if (!slice)
        slice =
            SliceOp::create(builder, tensor.getLoc(), sliceType(tensor, *axis),
                            tensor, *axis, ExtentAttr());
      use.set(slice);
    }
  }

  /// Makes `member` compute one slice.
  void shrink(const Sliceable &member) {
    Value result = member.op->getResult(0);
    result.setType(sliceType(result, member.axis));
    auto op = dyn_cast<NestOp>(member.op);
    if (!op)
      return;
    Nest nest = Nest::of(op);
    nest.loops[member.loop] = loop.getSliceExtent();
    for (Access &input : nest.inputs)
      if (input.isPosition() && input.dependsOn(member.loop))
        input.map.axes.front().offset += loop.getStart();
    for (auto [read, axis] : llvm::zip_equal(
             llvm::concat<Access>(nest.terms, nest.inputs), member.operandAxes))
      if (!axis && isScatteredState(read.source))
        for (LinearIndex &index : read.map.axes)
          index.offset += index.steps[member.loop] * loop.getStart();
    nest.storeIn(op);
    noteSlicing(op, loop, member.axis, 1, loop.getTotal());
  }

  ArrayRef<Sliceable> group;
  DenseSet<Operation *> members;
  OpBuilder builder;
  ForSlicesOp loop;
  DenseMap<std::pair<Value, size_t>, Value> sliced;
};

} // namespace

ForSlicesOp kernel::sliceGroup(ArrayRef<Sliceable> group, SliceSize slices) {
  return GroupSlicer(group).run(slices);
}
