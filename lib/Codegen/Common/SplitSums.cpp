#include "Common/Nest.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_SPLITSUMS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// With fewer results than this, a large machine would have idle threads.
constexpr int64_t kEnoughResults = 4096;
/// The parts must fit a small workspace.
constexpr int64_t kMaxParts = 512;
constexpr int64_t kMinStreamedBytes = int64_t{1} << 22;

/// Gives the terms of `op` to a new nest with one more loop, of `count` steps
/// at `position`, and makes `op` join that nest's results in `joinOrder`.
NestOp splitOff(NestOp op, size_t position, Extent count, OrderAttr joinOrder) {
  Nest join = Nest::of(op), partial = join;
  size_t loopCount = join.loops.size();
  Shape loops = join.loops;
  loops.insert(loops.begin() + position, count);
  LinearMap oldLoops = LinearMap::identity(loopCount + 1);
  oldLoops.axes.erase(oldLoops.axes.begin() + position);
  partial.inputs.clear();
  partial.reindex(loops, oldLoops);
  partial.writes = LinearMap::identity(loopCount + 1);

  OpBuilder builder(op);
  Type scalar = op.getBody().getArgument(0).getType();
  NestOp first = partial.create(builder, op.getLoc(), tensorOf(loops, scalar));
  first.getTerm().takeBody(op.getTerm());
  buildIdentity(first.getBody(), op.getLoc(), scalar);
  first.setCombiner(op.getCombiner());
  first.setIsUnsigned(op.getIsUnsigned());
  first.setOrderAttr(op.getOrderAttr());
  first.setPerLane(op.getPerLane());

  LinearMap read = LinearMap::identity(loopCount + 1);
  std::rotate(read.axes.begin() + position, read.axes.end() - 1,
              read.axes.end());
  join.over = {count};
  join.terms = {{first.getResult(), read}};
  join.storeIn(op);
  buildIdentity(op.getTerm(), op.getLoc(), scalar);
  op.setOrderAttr(joinOrder);
  op.setPerLane(false);
  return first;
}

OrderAttr chainsOf(NestOp op, int64_t length) {
  MLIRContext *context = op.getContext();
  return OrderAttr::get(context, DenseI64ArrayAttr::get(context, {length}),
                        op.getOrderAttr().getFanIn(), /*lanes=*/1);
}

/// Returns the nest that now has the terms.
NestOp splitLanes(NestOp op) {
  int64_t lanes = op.getOrderAttr().getLanes();
  if (lanes == 1)
    return op;
  // A lane without terms holds the identity, which changes nothing.
  int64_t used = std::min(lanes, op.getOver().back().highest());
  NestOp first = splitOff(op, op.getLoops().size(), used, chainsOf(op, lanes));
  first.setPerLane(true);
  return first;
}

/// Whether `op` is a row times a large matrix that is neither packed ahead nor
/// transposed. Parts of the sum then read it in the order of its memory.
bool streamsMatrixRows(NestOp op) {
  Nest nest = Nest::of(op);
  return op.isContraction() && nest.over.size() == 1 && !op.getPerLane() &&
         llvm::any_of(nest.terms, [&](const Access &term) {
           return !term.source.getDefiningOp<ConstantOp>() &&
                  tensorBytes(term.source.getType()).lowest() >=
                      kMinStreamedBytes &&
                  elementCount(term.source) == product(nest.loopsAndOver()) &&
                  term.map.axes.back().steps.back() == 0;
         });
}

/// The least that makes splitting a sum pay.
struct Worthwhile {
  int64_t blocks, termsOfPart;
};

std::optional<Worthwhile> whenToSplit(NestOp op) {
  if (streamsMatrixRows(op))
    return {{4, 1 << 15}};
  if (product(op.getLoops()).typical() >= kEnoughResults)
    return std::nullopt;
  return {{64, 1 << 15}};
}

/// A run of fan_in^n boxes is a whole subtree, and the levels above it are a
/// sum whose chains are fan_in long.
void splitParts(NestOp op) {
  std::optional<Worthwhile> least = whenToSplit(op);
  if (!least)
    return;
  OrderAttr order = op.getOrderAttr();
  Shape over = op.getOver();
  over.back() = ceilDiv(over.back(), order.getLanes());
  Extent boxes = 1, results = product(op.getLoops());
  for (auto [extent, size] :
       llvm::zip_equal(over, order.getBlock().asArrayRef()))
    boxes *= ceilDiv(extent, size);

  // If the results never fill a machine, the parts are for the longest sum.
  auto expected = [&](Extent extent) {
    return std::clamp<int64_t>(results.highest() < kEnoughResults
                                   ? extent.highest()
                                   : extent.typical(),
                               1, kMaxElements);
  };
  int64_t blocks = expected(boxes);
  int64_t blockTerms = expected(results) * (expected(product(over)) / blocks);
  int64_t partBlocks = 1;
  while (partBlocks < blocks && (partBlocks * blockTerms < least->termsOfPart ||
                                 ceilDiv(blocks, partBlocks) > kMaxParts))
    partBlocks *= std::min(order.getFanIn(), blocks);
  if (partBlocks >= blocks || blocks < least->blocks)
    return;
  splitOff(op, 0, max(ceilDiv(boxes, partBlocks), 1),
           chainsOf(op, order.getFanIn()))
      .setPartBlocks(partBlocks);
}

struct SplitSums : dlc::impl::SplitSumsBase<SplitSums> {
  void runOnOperation() override {
    for (NestOp op : nestsOf(getOperation()))
      if (op.isReduction() && !op.getPerLane() && !op.getPartBlocks())
        splitParts(splitLanes(op));
  }
};

} // namespace
