// TopK, as a bitonic sorting network that drops what cannot win.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

namespace {

/// Keys and their original positions, along the last axis. An entry precedes
/// another if its key is larger or, for equal keys, its position smaller.
struct Entries {
  Tensor keys;
  Tensor positions;

  /// Orders each pair of entries whose places differ in the bits of `mask`.
  void exchange(int64_t mask) {
    Tensor place = keys.positions(-1);
    Tensor partner = place ^ graphOf(keys).integer(mask);
    Tensor otherKeys = keys.takeAlong(-1, partner);
    Tensor otherPositions = positions.takeAlong(-1, partner);
    Tensor precedes = (keys > otherKeys) |
                      (equal(keys, otherKeys) & (positions < otherPositions));
    Tensor swaps = precedes ^ (place < partner);
    keys = where(swaps, otherKeys, keys);
    positions = where(swaps, otherPositions, positions);
  }

  /// Sorts runs of this length that each rise and fall at most once.
  void sortBitonicRuns(int64_t run) {
    for (int64_t distance = run / 2; distance > 0; distance /= 2)
      exchange(distance);
  }

  void keepEveryOtherRun(int64_t run) {
    for (Tensor *part : {&keys, &positions}) {
      int64_t last = part->rank() - 1;
      *part =
          part->regroup(last, 1, {floorDiv(part->dim(last), 2 * run), 2, run})
              .at(last + 1, 0)
              .flatten(last);
    }
  }
};

} // namespace

/// Integers in the order of `x`, where NaN is above all and the zeros are
/// equal.
static Tensor sortKeys(Tensor x) {
  if (!x.isFloat())
    return x;
  Tensor bits = (x + 0).bitcast(
      graphOf(x).getIntegerType(x.element().getIntOrFloatBitWidth()));
  Tensor highest = bits.scalar(kInfinity);
  return where(unequal(x, x), highest, where(bits < 0, bits ^ highest, bits));
}

static Tensor importTopK(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = x.axis(node.integer("axis", -1));
  int64_t extent = fixedSize(x.dim(axis), "the length of a sorted axis");
  int64_t k = node.opset() < 10 ? node.integer("k") : node.knownInteger(1);
  if (k < 0 || k > extent)
    refuse("cannot take {0} of {1} elements", k, extent);

  // A sorted result suits either value.
  node.ignore("sorted");
  IntList swap = axesBetween(0, x.rank());
  std::swap(swap[axis], swap.back());
  Tensor keys = sortKeys(x.transpose(swap));
  if (!node.flag("largest", true))
    keys = ~keys;
  auto powerOfTwo = [](int64_t count) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(count));
  };
  keys = keys.pad(-1, 0, powerOfTwo(extent) - extent, -kInfinity);
  Entries entries{keys, keys.positions(-1).broadcast(keys.shape())};

  // Two sorted runs, one of them mirrored, exchange into two bitonic ones, of
  // which the first has all the winners.
  int64_t run = 1;
  while (surely::below(run, entries.keys.dim(-1))) {
    entries.exchange(2 * run - 1);
    if (run >= k)
      entries.keepEveryOtherRun(run);
    entries.sortBitonicRuns(run);
    if (run < k)
      run *= 2;
  }
  Tensor winners = entries.positions.slice(-1, 0, k).transpose(swap);
  node.setOutput(1, winners);
  return x.takeAlong(axis, winners);
}

Rules topKRules() { return {{"TopK", importTopK, {1}}}; }

} // namespace dlc::importer
