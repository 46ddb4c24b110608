#include "Conditions.h"

#include "Refusal.h"

using namespace mlir;

namespace dlc::importer {

llvm::SetVector<DimAttr> dimsIn(Extents extents) {
  llvm::SetVector<DimAttr> dims;
  for (Extent extent : extents)
    extent.collectDims(dims);
  return dims;
}

static std::vector<std::string> namesOf(const llvm::SetVector<DimAttr> &dims) {
  std::vector<std::string> names;
  for (DimAttr dim : dims)
    names.push_back(dim.getName().str());
  llvm::sort(names);
  return names;
}

void refuseSizes(const llvm::SetVector<DimAttr> &dims, const Twine &message) {
  throw Refusal{message.str(), namesOf(dims)};
}

void mayLiftAtFixedSizes(Refusal &refusal, Extent cause) {
  if (!refusal.needsBound)
    llvm::append_range(refusal.dims, namesOf(dimsIn(cause)));
}

void needFixedSizes(const llvm::SetVector<DimAttr> &dims, const Twine &what) {
  refuseSizes(dims, what + " must be known at compile time, so '" +
                        llvm::join(namesOf(dims), "' and '") +
                        (dims.size() == 1 ? "' needs a fixed size"
                                          : "' need fixed sizes"));
}

SmallVector<int64_t> fixedSizes(Extents extents, const Twine &what) {
  if (!areFixed(extents))
    needFixedSizes(dimsIn(extents), what);
  return fixedValues(extents);
}

int64_t fixedSize(Extent extent, const Twine &what) {
  return fixedSizes(extent, what).front();
}

void Conditions::requireAtLeast(Extent value, Extent least, Location source,
                                const Twine &reason) {
  if (atLeast(value, least))
    return;
  requirements.atLeast(value, least, source, reason);
  learnNewRequirements();
}

void Conditions::requireEqual(Extent a, Extent b, Location source,
                              const Twine &reason) {
  requireAtLeast(a, b, source, reason);
  requireAtLeast(b, a, source, reason);
  a = simplest(a);
  b = simplest(b);
  Extent kept = simpler(a, b);
  DimAttr dropped = (kept == a ? b : a).asDim();
  if (!dropped || dimsIn(kept).contains(dropped))
    return;
  aliases[dropped] = kept;
  for (auto &[dim, alias] : aliases)
    alias = simplest(alias);
}

void Conditions::requireThoseOf(Operation *op) {
  requirements.addThoseOf(op);
  learnNewRequirements();
}

static int64_t constantTerm(Extent extent) {
  Extent::Node node = extent.node();
  return node.kind == Extent::Node::Add && node.rhs.isFixed() ? node.rhs.fixed()
                                                              : 0;
}

void Conditions::assumeAtLeast(Extent value, Extent least) {
  Extent margin = value - least;
  int64_t lowest = -constantTerm(margin);
  int64_t &floor = floors.try_emplace(margin + lowest, lowest).first->second;
  floor = std::max(floor, lowest);
}

void Conditions::learnNewRequirements() {
  for (; learned < requirements.list().size(); ++learned) {
    RequirementAttr requirement = requirements.list()[learned];
    Extent margin = requirement.getValue();
    llvm::SetVector<DimAttr> dims = dimsIn(margin);
    if (narrowed(margin).highest() < 0)
      refuseSizes(dims, "no size in the ranges will do, since " +
                            requirement.getMessage().getValue());
    assumeAtLeast(margin, 0);
    if (dims.size() == 1)
      narrow(dims.front(), margin);
  }
}

/// Cuts off each end of the range as far as `margin` is negative throughout.
void Conditions::narrow(DimAttr dim, Extent margin) {
  auto between = [&](int64_t lowest, int64_t highest) {
    return DimAttr::get(dim.getContext(), dim.getName(), lowest, highest);
  };
  auto fails = [&](int64_t lowest, int64_t highest) {
    Extent sizes = between(lowest, highest);
    return margin.substitute([&](DimAttr) { return sizes; }).highest() < 0;
  };
  DimAttr &range = ranges.try_emplace(dim, dim).first->second;
  int64_t lowest = range.getLowest(), highest = range.getHighest();
  for (int64_t cut = kMaxElements; cut > 0; cut /= 2) {
    if (cut <= highest - lowest && fails(lowest, lowest + cut - 1))
      lowest += cut;
    if (cut <= highest - lowest && fails(highest - cut + 1, highest))
      highest -= cut;
  }
  range = between(lowest, highest);
}

Extent Conditions::narrowed(Extent extent) const {
  return extent.substitute([&](DimAttr dim) -> Extent {
    DimAttr range = ranges.lookup(dim);
    return range ? range : dim;
  });
}

bool Conditions::atLeast(Extent a, Extent b) const {
  if (a.isFixed() && b.isFixed())
    return a.fixed() >= b.fixed();
  // A number such as INT64_MAX leaves no room to subtract.
  if (a.lowest() >= kUnbounded || b.highest() <= -kUnbounded)
    return true;
  if (a.highest() <= -kUnbounded || b.lowest() >= kUnbounded)
    return false;
  Extent margin = a - b;
  if (margin.lowest() >= 0)
    return true;
  int64_t least = -constantTerm(margin);
  auto floor = floors.find(margin + least);
  return (floor != floors.end() && floor->second >= least) ||
         narrowed(margin).lowest() >= 0 ||
         narrowed(simplest(margin)).lowest() >= 0;
}

Extent Conditions::min(Extent a, Extent b) const {
  return atLeast(b, a) ? a : atLeast(a, b) ? b : dlc::min(a, b);
}

Extent Conditions::max(Extent a, Extent b) const {
  return atLeast(a, b) ? a : atLeast(b, a) ? b : dlc::max(a, b);
}

Extent Conditions::oneIfAtLeast(Extent a, Extent b) const {
  return atLeast(a, b) ? 1 : below(a, b) ? 0 : dlc::oneIfAtLeast(a, b);
}

Extent Conditions::quotient(Extent dividend, Extent divisor) const {
  if (atLeast(divisor, 1))
    if (std::optional<Extent> exact = exactQuotient(dividend, divisor))
      return *exact;
  divisor = dlc::max(divisor, 0);
  // Of a falling size, the normal form is `floordiv(3 * n, 4) - n`. Its equal
  // `-floordiv(n + 3, 4)` keeps products short, and their signs plain.
  auto shorter = [&](Extent size) {
    Extent plain = floorDiv(size, divisor);
    if (!divisor.isFixed() || size.isFixed())
      return plain;
    Extent mirrored = -ceilDiv(-size, divisor);
    return costOf(mirrored) < costOf(plain) ? mirrored : plain;
  };
  return shorter(max(dividend, 0)) - shorter(max(-dividend, 0));
}

Conditions::Cost Conditions::costOf(Extent extent) const {
  if (extent.isFixed() || extent.asDim())
    return {measured.contains(extent.asDim())};
  if (auto known = costs.find(extent); known != costs.end())
    return known->second;
  Extent::Node node = extent.node();
  Cost lhs = costOf(node.lhs), rhs = costOf(node.rhs);
  return costs[extent] = {lhs.isMeasured || rhs.isMeasured,
                          lhs.functions + rhs.functions +
                              (node.kind >= Extent::Node::FloorDiv),
                          lhs.nodes + rhs.nodes + 1};
}

bool Conditions::isTooLarge(Extent extent) const {
  return costOf(extent).nodes > kMaxExtentNodes;
}

Extent Conditions::simpler(Extent a, Extent b) const {
  if (a.isFixed() || b.isFixed())
    return a.isFixed() ? a : b;
  if (costOf(a).isMeasured != costOf(b).isMeasured)
    return costOf(a).isMeasured ? b : a;
  if (a.asDim() && b.asDim())
    return a.asDim().getName().compare(b.asDim().getName()) < 0 ? a : b;
  // A polynomial in other dimensions, such as `past + length` for `total`,
  // leaves one dimension fewer.
  for (auto [lone, other] : {std::pair(a, b), std::pair(b, a)})
    if (lone.asDim() && costOf(other).functions == 0 &&
        !dimsIn(other).contains(lone.asDim()))
      return other;
  return costOf(b) < costOf(a) ? b : a;
}

Extent Conditions::simplest(Extent extent) const {
  if (aliases.empty())
    return extent;
  return extent.substitute(
      [&](DimAttr dim) { return aliases.lookup_or(dim, Extent(dim)); });
}

Shape Conditions::simplest(Extents extents) const {
  return llvm::map_to_vector(extents,
                             [&](Extent extent) { return simplest(extent); });
}

} // namespace dlc::importer
