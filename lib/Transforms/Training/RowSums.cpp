// The gradient of a table whose rows the samples pick, such as an embedding.
//
// A sum over the batch is a pairwise tree, and a sample that does not pick a
// row adds zero to it, which changes no bit. So only the terms that exist are
// summed. Sorted by row and sample, the terms of each subtree are neighbours,
// and its sum is kept in the place of the first. For one row's terms of the
// samples 0, 1, 1 and 6:
//
//   leaves    a    b+c  .  d
//   level 1   a+(b+c)   .  d       level 2 joins nothing
//   level 3   (a+(b+c))+d
#include "Autodiff.h"

#include "dlc/Dialect/SortOps.h"

using namespace mlir;
using namespace dlc;

/// A key is a row, and then this many bits for the leaf.
constexpr int64_t kLeafBits = 31;

/// Whether each of the sorted `keys` is the first of its value.
static Tensor startsOfRuns(Tensor keys) {
  return unequal(keys, keys.pad(0, 1, -1, -1));
}

static Tensor running(Combiner combiner, Tensor x, bool isReversed) {
  return x.builder().make<PrefixOp>(x.type(), combiner, x, 0, isReversed);
}

/// `[count]` numbers, where `values` go to `places` and the rest is -1.
static Tensor placed(Tensor values, Tensor places, Extent count) {
  return values.builder()
      .infer<ScatterRowsOp>(
          values.scalar(-1).broadcast({1, count, 1}), places.unsqueeze(0),
          values.reshape({1, values.size(), 1}), CombinerAttr())
      .reshape(count);
}

/// Joins each pair of subtrees whose keys differ only in their last bit.
static SmallVector<Value, 2> joinLevel(Tensor sums, Tensor keys) {
  Tensor parents = keys / 2, places = keys.positions(0);
  Extent end = keys.size();
  Tensor next =
      running(Combiner::Min, where(startsOfRuns(keys), places, end), true)
          .takeAlong(0, places + 1);
  Tensor hasSibling = startsOfRuns(parents) & (next > places) & (next < end) &
                      equal(parents.takeAlong(0, next), parents);
  return {sums + sums.take(0, where(hasSibling, next, -1)), parents};
}

static Tensor joinLevels(Tensor sums, Tensor keys, Extent leaves, Tape &tape) {
  if (leaves.highest() <= 1)
    return sums;
  TensorBuilder &builder = sums.builder();
  MLIRContext *context = builder.getContext();
  int64_t levels = llvm::Log2_64_Ceil(leaves.highest());
  Shape sizes, firsts, nexts;
  ExtentAttr condition;
  if (!leaves.isFixed()) {
    Extent nodes = tape.newDim(0, leaves.highest());
    sizes = {nodes}, firsts = {leaves}, nexts = {ceilDiv(nodes, 2)};
    condition = ExtentAttr::get(context, nodes - 1);
  }
  SmallVector<Value> initial{sums, keys};
  auto loop =
      LoopOp::create(builder, ValueRange(initial).getTypes(), initial,
                     tape.newDim(0, levels), ExtentAttr::get(context, levels),
                     condition, ExtentAttr(), extentsAttr(context, sizes),
                     extentsAttr(context, firsts), extentsAttr(context, nexts));
  {
    OpBuilder::InsertionGuard guard(builder);
    Block *body =
        builder.createBlock(&loop.getRegion(), {}, loop.getResultTypes(),
                            {builder.getLoc(), builder.getLoc()});
    YieldOp::create(builder, joinLevel(builder.tensor(body->getArgument(0)),
                                       builder.tensor(body->getArgument(1))));
  }
  return builder.tensor(loop.getResult(0));
}

Tensor dlc::sumIntoRows(Tensor terms, Tensor rows, Tensor samples, Extent count,
                        Extent sampleCount, Tape &tape) {
  TensorBuilder &builder = terms.builder();
  Extent group = tape.options.sampleGroup, picks = rows.size();
  rows = where(rows < 0, count, rows);
  Tensor keys = rows * Extent(int64_t{1} << kLeafBits) + samples / group;
  Tensor order = builder.make<ArgsortOp>(keys.type(), keys, false);
  keys = keys.takeAlong(0, order);
  rows = rows.takeAlong(0, order);
  Tensor places = keys.positions(0);

  Tensor leaders =
      running(Combiner::Max, where(startsOfRuns(keys), places, 0), false);
  Tensor leaves = builder.infer<ScatterRowsOp>(
      terms.scalar(0).broadcast({1, picks, terms.dim(1)}),
      placed(leaders, order, picks).unsqueeze(0), terms.unsqueeze(0),
      CombinerAttr::get(builder.getContext(), Combiner::Add));
  Tensor sums =
      joinLevels(leaves.squeeze(0), keys, ceilDiv(sampleCount, group), tape);
  Tensor table =
      sums.take(0, placed(places, where(startsOfRuns(rows), rows, -1), count));
  return builder.make<BatchTotalOp>(table.type(), table);
}
