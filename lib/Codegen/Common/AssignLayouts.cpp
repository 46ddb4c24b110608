#include "Common/Factors.h"
#include "Common/Layout.h"
#include "Common/Operands.h"
#include "Common/Policy.h"
#include "dlc/Codegen/Passes.h"
#include "mlir/IR/Matchers.h"

namespace dlc {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Estimates the instructions per result of a nest whose vectors run along one
/// of its loops.
class VectorCost {
public:
  VectorCost(NestOp op, const Policy &policy)
      : op(op), nest(Nest::of(op)), lanes(policy.lanes(op)) {}

  double along(size_t loop) {
    double store = isStoreContiguous(loop) ? 1 : double(lanes);
    double cost =
        double(countArithmetic(op.getBody())) + store * double(nest.yields());
    for (const Access &input : nest.inputs)
      cost += load(input, /*isTerm=*/false, loop);
    for (ReadOp read : op.getBody().getOps<ReadOp>())
      cost += isGather(read, loop) ? double(lanes) : 0;
    if (op.isReduction())
      cost += double(product(nest.over).typical()) * term(loop);
    // A pure broadcast is no cheaper across the axis that its readers follow.
    else if (llvm::none_of(nest.inputs, [&](const Access &input) {
               return input.dependsOn(loop);
             }))
      cost += double(nest.inputs.size());
    int64_t extent = std::max<int64_t>(runLength(loop).typical(), 1);
    // A loop that varies has a masked tail, and may be as short as a batch.
    constexpr double kVaryingCost = 1.05;
    return cost * double(ceilDiv(extent, lanes)) / double(extent) *
           (nest.loops[loop].isFixed() ? 1 : kVaryingCost);
  }

private:
  double term(size_t loop) {
    double cost = double(opsInStep(op));
    for (const Access &access : nest.terms)
      cost += load(access, /*isTerm=*/true, loop);
    // Vectors along the weights' own loop put channels innermost, which is
    // what the layers that follow want.
    if (op.isContraction() && !rightFactorDependsOn(loop))
      cost *= 2;
    return cost;
  }

  /// Fusion reorders the terms, but not the factors.
  bool rightFactorDependsOn(size_t loop) {
    return llvm::any_of(
        TermSlice(productsOf(op)->getOperand(1)).terms,
        [&](unsigned term) { return nest.terms[term].dependsOn(loop); });
  }

  double load(Access access, bool isTerm, size_t loop) {
    // A register tile shares a broadcast, or a panel's vector, among its rows.
    constexpr double kShared = 0.25;
    if (isTerm)
      access.map = access.map.after(dealLanes(op));
    if (access.isTable || access.isPosition() || !access.dependsOn(loop))
      return kShared;
    Preparation preparation = choosePreparation(op, nest, access, isTerm, loop);
    // Without a broadcast to multiply by, each product needs its own loads.
    if (preparation == Preparation::Pack)
      return access.source.getDefiningOp<ConstantOp>() ||
                     !allMoveAlong(nest.terms, loop)
                 ? kShared
                 : 1;
    double cost = preparation == Preparation::Transpose ? 1.5
                  : strideAlong(access, loop) == 1      ? 1
                                                        : double(lanes);
    if (needsMask(access, isTerm, loop))
      cost += 2;
    return isTerm ? cost / double(filtersSharing(access)) : cost;
  }

  /// The results of a convolution, in one register tile, that share each vector
  /// of the image `term`.
  int64_t filtersSharing(const Access &term) {
    constexpr int64_t kMostRows = 4;
    int64_t rows = 1;
    for (auto [loop, extent] : llvm::enumerate(nest.loops))
      if (!term.dependsOn(loop) && op.isContraction() && nest.over.size() > 1)
        rows =
            std::min(rows * std::clamp<int64_t>(extent.typical(), 1, kMostRows),
                     kMostRows);
    return rows;
  }

  /// Whether the lanes may read elements of a table that are not neighbours.
  bool isGather(ReadOp read, size_t loop) {
    auto accessOf = [&](Value value) -> const Access * {
      auto argument = dyn_cast<BlockArgument>(value);
      if (!argument || argument.getArgNumber() < unsigned(op.isReduction()))
        return nullptr;
      return &nest.inputs[argument.getArgNumber() - op.isReduction()];
    };
    Shape strides = stridesOf(accessOf(read->getOperand(0))->source);
    return llvm::any_of(llvm::zip(read.getIndices(), strides), [&](auto axis) {
      auto [index, stride] = axis;
      const Access *access = accessOf(index);
      if (!access)
        return !matchPattern(index, m_Constant());
      return access->dependsOn(loop) && !(access->isPosition() && stride == 1 &&
                                          axisWalkedBy(access->map, loop));
    });
  }

  static bool allMoveAlong(ArrayRef<Access> accesses, size_t loop) {
    return llvm::all_of(
        accesses, [&](const Access &access) { return access.dependsOn(loop); });
  }

  bool needsMask(const Access &access, bool isTerm, size_t loop) {
    Shape extents = isTerm ? nest.loopsAndOver() : nest.loops;
    return !op.getPerLane() && !(isTerm && op.getTermsInside()) &&
           llvm::any_of(llvm::enumerate(access.map.axes), [&](auto axis) {
             return axis.value().steps[loop] != 0 &&
                    !axis.value().staysBelow(
                        shapeOf(access.source)[axis.index()], extents);
           });
  }

  bool isStoreContiguous(size_t loop) {
    if (!needsRowMajor(op.getResult()))
      return axisWalkedBy(nest.writes, loop).has_value();
    return strideAlong({op.getResult(), nest.writes}, loop) == 1;
  }

  /// A map's vectors run on into the loops that continue `loop` in memory.
  Extent runLength(size_t loop) {
    Extent length = nest.loops[loop];
    for (size_t outer = loop; !op.isReduction() && outer-- > 0;) {
      if (nest.loops[outer] != 1 &&
          llvm::any_of(nest.inputs, [&](const Access &input) {
            return !input.isTable && strideAlong(input, outer) !=
                                         length * strideAlong(input, loop);
          }))
        break;
      length *= nest.loops[outer];
    }
    return length;
  }

  NestOp op;
  Nest nest;
  int64_t lanes;
};

void assign(NestOp op, const Policy &policy) {
  VectorCost cost(op, policy);
  std::optional<size_t> best;
  double bestCost = 0;
  for (auto [loop, extent] : llvm::enumerate(op.getLoops())) {
    if (extent == 1 || (loop == 0 && op.getPartBlocks()) ||
        (op.getInGroups() && op.getVectorLoop() != loop))
      continue;
    // A tie goes to the inner loop.
    if (double estimate = cost.along(loop); !best || estimate <= bestCost) {
      best = loop;
      bestCost = estimate;
    }
  }
  if (!best)
    return;
  op.setVectorLoop(best);
  std::optional<size_t> axis =
      axisWalkedBy(LinearMap::from(op.getWrites()), *best);
  if (!axis || needsRowMajor(op.getResult()))
    return;
  Numbers layout = layoutOf(op.getResult());
  llvm::erase(layout, int64_t(*axis));
  layout.push_back(int64_t(*axis));
  setLayout(op, layout);
}

/// Makes `op` a map of a new nest, which has its sum.
NestOp detachEpilogue(NestOp op) {
  Nest map = Nest::of(op), sum = map;
  sum.inputs.clear();
  sum.writes = LinearMap::identity(sum.loops.size());
  OpBuilder builder(op);
  Type scalar = op.getBody().getArgument(0).getType();
  NestOp first = sum.create(builder, op.getLoc(), tensorOf(sum.loops, scalar));
  first.getTerm().takeBody(op.getTerm());
  buildIdentity(first.getBody(), op.getLoc(), scalar);
  first.setOrderAttr(op.getOrderAttr());

  map.inputs.insert(map.inputs.begin(), {first.getResult(), sum.writes});
  map.terms.clear();
  map.over.clear();
  map.storeIn(op);
  op.removeOrderAttr();
  return first;
}

/// Puts a copy between `op` and its users, and returns that.
NestOp storeAside(NestOp op) {
  OpBuilder builder(op->getNextNode());
  Shape shape = shapeOf(op.getResult());
  NestOp copy = createCopy(builder, op.getLoc(), op.getResult(),
                           LinearMap::identity(shape.size()), shape);
  op.getResult().replaceAllUsesExcept(copy.getResult(), copy);
  return copy;
}

/// The largest part is the one that should not need a copy.
void followLargestPart(Operation *op) {
  if (needsRowMajor(op->getResult(0)))
    return;
  Value largest = *llvm::max_element(op->getOperands(), [](Value a, Value b) {
    return elementCount(a).typical() < elementCount(b).typical();
  });
  setLayout(op, layoutOf(largest));
}

struct AssignLayouts : dlc::impl::AssignLayoutsBase<AssignLayouts> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    std::unique_ptr<Policy> policy = policyOf(*target);
    getOperation().walk([&](Operation *op) {
      if (isa<ConcatOp, ChooseOp>(op))
        followLargestPart(op);
      auto nest = dyn_cast<NestOp>(op);
      if (!nest)
        return;
      assign(nest, *policy);
      if (!nest.getVectorLoop())
        return;
      if (policy->detachesEpilogue(nest)) {
        assign(detachEpilogue(nest), *policy);
        assign(nest, *policy);
      } else if (policy->storesAside(nest)) {
        NestOp copy = storeAside(nest);
        assign(nest, *policy);
        assign(copy, *policy);
      }
    });
  }
};

} // namespace
