#include "dlc/Dialect/LinearMap.h"

#include "dlc/Dialect/Dialect.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir;
using namespace dlc;

LinearIndex LinearIndex::constant(size_t loopCount, Extent value) {
  return {Shape(loopCount), value};
}

LinearIndex LinearIndex::loop(size_t loopCount, size_t loop) {
  LinearIndex index = constant(loopCount, 0);
  index.steps[loop] = 1;
  return index;
}

LinearIndex &LinearIndex::add(const LinearIndex &other, Extent factor) {
  for (auto [step, more] : llvm::zip_equal(steps, other.steps))
    if (more != 0)
      step += factor * more;
  offset += factor * other.offset;
  return *this;
}

Extent LinearIndex::lowest(Extents extents) const {
  Extent index = offset;
  for (auto [step, extent] : llvm::zip_equal(steps, extents))
    if (step.lowest() < 0)
      index += min(step, 0) * (extent - 1);
  return index;
}

Extent LinearIndex::highest(Extents extents) const {
  Extent index = offset;
  for (auto [step, extent] : llvm::zip_equal(steps, extents))
    if (step.highest() > 0)
      index += max(step, 0) * (extent - 1);
  return index;
}

LinearMap LinearMap::identity(size_t loopCount) {
  LinearMap map{loopCount, {}};
  for (size_t loop = 0; loop < loopCount; ++loop)
    map.axes.push_back(LinearIndex::loop(loopCount, loop));
  return map;
}

/// Adds `factor` times `expr` to `sum`; false if `expr` is not linear.
static bool addTerms(AffineExpr expr, int64_t factor, LinearIndex &sum) {
  auto addTo = [](Extent &total, int64_t more) {
    bool overflows = llvm::AddOverflow(total.fixed(), more, more);
    total = more;
    return !overflows;
  };
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return addTo(sum.steps[dim.getPosition()], factor);
  int64_t product = 0;
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return !llvm::MulOverflow(factor, constant.getValue(), product) &&
           addTo(sum.offset, product);
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (expr.getKind() == AffineExprKind::Add)
    return addTerms(binary.getLHS(), factor, sum) &&
           addTerms(binary.getRHS(), factor, sum);
  if (expr.getKind() != AffineExprKind::Mul)
    return false;
  auto scale = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return scale && !llvm::MulOverflow(factor, scale.getValue(), product) &&
         addTerms(binary.getLHS(), product, sum);
}

std::optional<LinearMap> LinearMap::tryFrom(Attribute map) {
  LinearMap linear;
  if (auto varying = dyn_cast<IndexMapAttr>(map)) {
    for (ExtentsAttr axis : varying.getAxes())
      linear.axes.push_back(
          {axis.getValues().drop_back(), axis.getValues().back()});
    linear.loopCount = linear.axes.front().steps.size();
    return linear;
  }
  AffineMap affine = cast<AffineMapAttr>(map).getValue();
  linear.loopCount = affine.getNumDims();
  for (AffineExpr expr : affine.getResults()) {
    linear.axes.push_back(LinearIndex::constant(linear.loopCount, 0));
    if (!addTerms(expr, 1, linear.axes.back()))
      return std::nullopt;
  }
  return linear;
}

LinearMap LinearMap::from(Attribute map) {
  if (std::optional<LinearMap> linear = tryFrom(map))
    return *linear;
  llvm::reportFatalInternalError("an unverified index map is not linear");
}

Attribute LinearMap::toAttr(MLIRContext *context) const {
  auto varies = [](const LinearIndex &axis) {
    return !areFixed(axis.steps) || !axis.offset.isFixed();
  };
  if (llvm::any_of(axes, varies))
    return IndexMapAttr::get(
        context, llvm::map_to_vector(axes, [&](const LinearIndex &axis) {
          return ExtentsAttr::get(context, joined(axis.steps, axis.offset));
        }));

  SmallVector<AffineExpr> results;
  for (const LinearIndex &axis : axes) {
    AffineExpr sum = getAffineConstantExpr(0, context);
    for (auto [loop, step] : llvm::enumerate(axis.steps))
      if (step != 0)
        sum = sum + getAffineDimExpr(loop, context) * step.fixed();
    results.push_back(sum + axis.offset.fixed());
  }
  return AffineMapAttr::get(
      AffineMap::get(loopCount, /*symbolCount=*/0, results, context));
}

LinearMap LinearMap::after(const LinearMap &inner) const {
  LinearMap composed{inner.loopCount, {}};
  for (const LinearIndex &axis : axes) {
    composed.axes.push_back(inner.flatten(axis.steps));
    composed.axes.back().offset += axis.offset;
  }
  return composed;
}

LinearIndex LinearMap::flatten(Extents strides) const {
  LinearIndex position = LinearIndex::constant(loopCount, 0);
  for (auto [axis, stride] : llvm::zip_equal(axes, strides))
    if (stride != 0)
      position.add(axis, stride);
  return position;
}

bool LinearMap::staysInside(Extents shape, Extents extents) const {
  return llvm::all_of(llvm::zip_equal(axes, shape), [&](auto pair) {
    return std::get<0>(pair).staysBelow(std::get<1>(pair), extents);
  });
}

bool LinearMap::covers(Extents shape, Extents extents) const {
  if (llvm::is_contained(shape, 0))
    return true;
  SmallVector<bool> used(loopCount, false);
  for (auto [axis, size] : llvm::zip_equal(axes, shape)) {
    auto digits =
        llvm::filter_to_vector(llvm::seq(loopCount), [&](size_t loop) {
          return axis.steps[loop] != 0 && extents[loop] != 1;
        });
    Extent reach = 1;
    bool isReached = false;
    while (!digits.empty()) {
      auto *next = llvm::find_if(
          digits, [&](size_t loop) { return axis.steps[loop] == reach; });
      if (next == digits.end() || std::exchange(used[*next], true))
        return false;
      // Bounds alone cannot show this where `size` is a quotient itself.
      isReached = reach.lowest() > 0 && extents[*next] == ceilDiv(size, reach);
      reach *= extents[*next];
      digits.erase(next);
    }
    if (axis.offset != 0 || !(isReached || surely::atLeast(reach, size)))
      return false;
  }
  return llvm::all_of(llvm::seq(loopCount), [&](size_t loop) {
    return used[loop] || extents[loop] == 1;
  });
}

Shape dlc::rowMajorStrides(Extents shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}
