#include "dlc/Dialect/Capacities.h"
#include "dlc/Dialect/PinnedOps.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace dlc;

Capacities::Capacities(Block &block, DimAttr index, Extent total) {
  if (index)
    limits[index] = {total};
  block.walk([&](Operation *op) {
    if (auto measure = dyn_cast<MeasureOp>(op))
      limits[measure.getDim()].push_back(measure.getAtMost());
    auto loop = dyn_cast<LoopOp>(op);
    if (!loop)
      return;
    limits[loop.getIndex()] = {loop.getRoom().value_or(loop.getTotal())};
    for (auto [size, first, next] :
         llvm::zip_equal(loop.getSizes(), loop.getFirsts(), loop.getNexts()))
      limits[size.asDim()] = {first, next};
  });
}

bool Capacities::isKnownBeforeRun(Extent extent) const {
  if (limits.empty() || extent.isFixed())
    return true;
  llvm::SetVector<DimAttr> dims;
  extent.collectDims(dims);
  return llvm::none_of(dims, [&](DimAttr dim) { return limits.contains(dim); });
}

Extent Capacities::of(Extent extent) { return over(extent).high; }

Shape Capacities::of(Extents extents) {
  return llvm::map_to_vector(extents, [&](Extent each) { return of(each); });
}

Capacities::Interval Capacities::over(Extent extent) {
  if (isKnownBeforeRun(extent))
    return {extent, extent};
  if (auto found = known.find(extent); found != known.end())
    return found->second;
  // A carried size may be limited by itself, and then only its range is left.
  known[extent] = {extent.lowest(), extent.highest()};
  Interval interval = overNode(extent);
  if (interval.high.lowest() > extent.highest())
    interval.high = extent.highest();
  return known[extent] = interval;
}

Extent Capacities::highestOf(DimAttr dim) {
  Extent highest = dim.getLowest();
  for (Extent limit : limits.at(dim))
    highest = max(highest, of(limit));
  return highest;
}

/// `floordiv(n, a) * a * b` is at most `n * b`, as after a reshape to `[a,
/// -1]`.
static std::optional<Extent> withoutRounding(Extent term) {
  SmallVector<Extent::Node> open{term.node()};
  for (Extent::Node node; !open.empty();) {
    node = open.pop_back_val();
    if (node.kind == Extent::Node::Multiply)
      open.append({node.lhs.node(), node.rhs.node()});
    if (node.kind != Extent::Node::FloorDiv || node.rhs.isFixed() ||
        node.lhs.lowest() < 0)
      continue;
    if (auto rest =
            exactQuotient(term, floorDiv(node.lhs, node.rhs) * node.rhs);
        rest && rest->lowest() >= 0)
      return node.lhs * *rest;
  }
  return std::nullopt;
}

Capacities::Interval Capacities::overNode(Extent extent) {
  auto [kind, lhs, rhs] = extent.node();
  if (kind == Extent::Node::Dim)
    return {extent.lowest(), highestOf(extent.asDim())};
  if (kind == Extent::Node::Multiply)
    if (std::optional<Extent> larger = withoutRounding(extent))
      return {extent.lowest(), of(*larger)};
  Interval a = over(lhs), b = over(rhs);
  switch (kind) {
  case Extent::Node::Add:
    return {a.low + b.low, a.high + b.high};
  case Extent::Node::Min:
    return {min(a.low, b.low), min(a.high, b.high)};
  case Extent::Node::Max:
    return {max(a.low, b.low), max(a.high, b.high)};
  case Extent::Node::FloorDiv:
    if (rhs.isFixed())
      return {floorDiv(a.low, rhs), floorDiv(a.high, rhs)};
    return {extent.lowest(), floorDiv(max(a.high, 0), max(b.low, 1))};
  default:
    break;
  }
  for (auto [factor, other] : {std::pair(lhs, b), std::pair(rhs, a)})
    if (factor.isFixed())
      return factor.fixed() < 0
                 ? Interval{other.high * factor, other.low * factor}
                 : Interval{other.low * factor, other.high * factor};
  // A product is positive only if its factors have one sign.
  auto belowZero = [](Extent factor, Interval interval) {
    return factor.lowest() >= 0 ? 0 : max(-interval.low, 0);
  };
  return {extent.lowest(), max(a.high, 0) * max(b.high, 0) +
                               belowZero(lhs, a) * belowZero(rhs, b)};
}
