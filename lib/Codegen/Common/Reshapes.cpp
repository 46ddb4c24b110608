#include "Common/Reshapes.h"

#include "Common/Factors.h"
#include "Common/FuseFactors.h"
#include "Common/Inlining.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

std::optional<LinearMap> kernel::splittingMap(Extents from, Extents to) {
  if (product(from) != product(to))
    return std::nullopt;
  LinearMap map{to.size(), {}};
  size_t loop = 0;
  for (Extent size : from) {
    LinearIndex index = LinearIndex::constant(to.size(), 0);
    for (; size != 1; ++loop) {
      std::optional<Extent> inner =
          loop < to.size() ? exactQuotient(size, to[loop]) : std::nullopt;
      if (!inner)
        return std::nullopt;
      index.steps[loop] = size = *inner;
    }
    map.axes.push_back(index);
  }
  return map;
}

/// The loops of a nest as a function of those in which `loop` has become two,
/// the inner one of `size` steps.
static LinearMap withSplit(size_t loopCount, size_t loop, int64_t size) {
  LinearMap oldLoops = LinearMap::identity(loopCount + 1);
  oldLoops.axes[loop + 1].steps[loop] = size;
  oldLoops.axes.erase(oldLoops.axes.begin() + loop);
  return oldLoops;
}

static Shape withSplit(Shape extents, size_t loop, int64_t size) {
  extents[loop] = floorDiv(extents[loop], size);
  extents.insert(extents.begin() + loop + 1, size);
  return extents;
}

static bool splitLoop(NestOp op, Nest &nest, size_t loop, int64_t size) {
  size_t parallel = nest.loops.size();
  if (loop < parallel) {
    nest.reindex(withSplit(nest.loops, loop, size),
                 withSplit(parallel, loop, size));
    return true;
  }
  size_t summed = loop - parallel;
  OrderAttr order = op.getOrderAttr();
  Numbers block(order.getBlock().asArrayRef());
  int64_t chain = std::min(block[summed], nest.over[summed].highest());
  if ((chain % size != 0 && size % chain != 0) ||
      (innerSumOf(op) && summed + 1 == block.size()))
    return false;
  block[summed] = ceilDiv(chain, size);
  block.insert(block.begin() + summed + 1, std::min(chain, size));
  op.setOrderAttr(OrderAttr::get(op.getContext(),
                                 DenseI64ArrayAttr::get(op.getContext(), block),
                                 order.getFanIn(), /*lanes=*/1));
  for (Access &term : nest.terms)
    term.map = term.map.after(withSplit(term.map.loopCount, loop, size));
  nest.over = withSplit(nest.over, summed, size);
  return true;
}

/// For each axis of the result, those of the input that it holds, but for the
/// ones of size 1. Empty if it splits an axis.
static SmallVector<Numbers> mergedAxes(ReshapeOp reshape) {
  Shape from = shapeOf(reshape.getInput());
  SmallVector<Numbers> merged;
  LinearMap map = splittingMap(shapeOf(reshape), from).value_or(LinearMap());
  for (const LinearIndex &index : map.axes) {
    merged.emplace_back();
    for (auto [axis, step] : llvm::enumerate(index.steps))
      if (step != 0 && from[axis] != 1)
        merged.back().push_back(int64_t(axis));
  }
  return merged;
}

/// The two loops whose digits are `index`, the inner one of `size` steps. If
/// `index` is a single loop, it is split.
static std::optional<std::array<size_t, 2>>
digitsOf(NestOp op, Nest &nest, LinearIndex index, Extent total, int64_t size) {
  Shape extents = nest.loopsAndOver();
  size_t count = extents.size(),
         inner = llvm::find(index.steps, 1) - index.steps.begin(),
         outer = llvm::find(index.steps, size) - index.steps.begin();
  if (inner == count)
    return std::nullopt;
  LinearIndex plain = LinearIndex::loop(count, inner);
  if (index == plain && extents[inner] == total && total.isFixed() &&
      splitLoop(op, nest, inner, size))
    return {{inner, inner + 1}};
  if (outer != count && extents[inner] == size &&
      index == plain.add(LinearIndex::loop(count, outer), size))
    return {{outer, inner}};
  return std::nullopt;
}

static bool splitFor(NestOp op, Nest &nest, size_t number, ReshapeOp reshape) {
  Shape from = shapeOf(reshape.getInput());
  SmallVector<Numbers> merged = mergedAxes(reshape);
  auto isMerged = [](const Numbers &axes) { return axes.size() > 1; };
  if (llvm::count_if(merged, isMerged) != 1)
    return false;
  size_t axis = llvm::find_if(merged, isMerged) - merged.begin();
  Extent size = from[merged[axis].back()];
  if (merged[axis].size() != 2 || !size.isFixed())
    return false;
  auto digits = digitsOf(op, nest, nest.terms[number].map.axes[axis],
                         shapeOf(reshape)[axis], size.fixed());
  if (!digits)
    return false;

  Access &term = nest.terms[number];
  size_t count = term.map.loopCount;
  LinearMap read{count, {}};
  read.axes.assign(from.size(), LinearIndex::constant(count, 0));
  for (auto [axes, given] : llvm::zip_equal(merged, term.map.axes))
    for (auto [position, inner] : llvm::enumerate(axes))
      read.axes[inner] = isMerged(axes)
                             ? LinearIndex::loop(count, (*digits)[position])
                             : given;
  term = {reshape.getInput(), read};
  nest.storeIn(op);
  return true;
}

bool kernel::splitLoopAtReshape(NestOp op, Nest &nest) {
  if (!op.isContraction() || op.getOrderAttr().getLanes() != 1)
    return false;
  for (size_t number : llvm::seq(nest.terms.size())) {
    auto reshape = nest.terms[number].source.getDefiningOp<ReshapeOp>();
    if (reshape && isDecoded(reshape.getInput()) &&
        isInside(nest.terms[number], nest.loopsAndOver()) &&
        splitFor(op, nest, number, reshape))
      return true;
  }
  return false;
}
