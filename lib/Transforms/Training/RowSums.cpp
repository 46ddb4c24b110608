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

/// `[count]` numbers, where `values` go to `places` and the rest is -1.
static Tensor placed(Tensor values, Tensor places, Extent count) {
  return values.builder()
      .infer<ScatterRowsOp>(
          values.scalar(-1).broadcast({1, count, 1}), places.unsqueeze(0),
          values.reshape({1, values.size(), 1}), CombinerAttr())
      .reshape(count);
}

/// Adds each subtree's sum to that of its left sibling, from the leaves up.
/// `order` lists the `terms` by their `keys`, which are sorted.
static Tensor joinSubtrees(Tensor terms, Tensor order, Tensor keys,
                           int64_t levels) {
  TensorBuilder &builder = terms.builder();
  Shape spans;
  for (int64_t level = 0; level <= levels; ++level)
    spans.push_back(int64_t{1} << level);
  Tensor starts =
      (keys ^ keys.pad(0, 1, -1, 0)).unsqueeze(1) >= builder.integers(spans);
  Tensor places = where(starts, starts.positions(0), 0);
  Tensor firsts =
      builder.make<PrefixOp>(places.type(), Combiner::Max, places, 0, false);
  // A term that starts a subtree on so many levels joins on the next.
  Tensor level = starts.to(keys.element()).sum(1);
  Tensor targets = order.takeAlong(0, firsts.takeAlong(1, level).squeeze(1));
  level = level.squeeze(1);
  targets = where((level > levels) | equal(keys.positions(0), 0), -1, targets);
  Tensor turns = builder.make<ArgsortOp>(level.type(), level, false);
  // A sum starts from +0.
  return builder
      .infer<ScatterRowsOp>(
          (terms + 0).unsqueeze(0), targets.takeAlong(0, turns).unsqueeze(0),
          order.takeAlong(0, turns).unsqueeze(0),
          CombinerAttr::get(builder.getContext(), Combiner::Add))
      .squeeze(0);
}

Tensor dlc::sumIntoRows(Tensor terms, Tensor rows, Tensor samples, Extent count,
                        Extent sampleCount, Extent sampleGroup) {
  TensorBuilder &builder = terms.builder();
  rows = where(rows < 0, count, rows);
  Tensor keys = rows * Extent(int64_t{1} << kLeafBits) + samples / sampleGroup;
  Tensor order = builder.make<ArgsortOp>(keys.type(), keys, false);
  int64_t leaves =
      std::max<int64_t>(ceilDiv(sampleCount, sampleGroup).highest(), 1);
  Tensor sums = joinSubtrees(terms, order, keys.takeAlong(0, order),
                             llvm::Log2_64_Ceil(leaves));
  rows = rows.takeAlong(0, order);
  Tensor isFirst = unequal(rows, rows.pad(0, 1, -1, -1));
  Tensor table = sums.take(0, placed(order, where(isFirst, rows, -1), count));
  return builder.make<BatchTotalOp>(table.type(), table);
}
