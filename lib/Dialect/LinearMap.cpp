#include "dlc/Dialect/LinearMap.h"

#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;
using namespace dlc;

LinearIndex LinearIndex::constant(size_t loopCount, int64_t value) {
  return {SmallVector<int64_t, 8>(loopCount, 0), value};
}

LinearIndex LinearIndex::loop(size_t loopCount, size_t loop) {
  LinearIndex index = constant(loopCount, 0);
  index.steps[loop] = 1;
  return index;
}

LinearIndex &LinearIndex::add(const LinearIndex &other, int64_t factor) {
  for (auto [step, more] : llvm::zip_equal(steps, other.steps))
    step += factor * more;
  offset += factor * other.offset;
  return *this;
}

int64_t LinearIndex::at(ArrayRef<int64_t> point) const {
  int64_t index = offset;
  for (auto [step, position] : llvm::zip_equal(steps, point))
    index += step * position;
  return index;
}

int64_t LinearIndex::lowest(ArrayRef<int64_t> extents) const {
  int64_t index = offset;
  for (auto [step, extent] : llvm::zip_equal(steps, extents))
    index += std::min<int64_t>(step, 0) * (extent - 1);
  return index;
}

int64_t LinearIndex::highest(ArrayRef<int64_t> extents) const {
  int64_t index = offset;
  for (auto [step, extent] : llvm::zip_equal(steps, extents))
    index += std::max<int64_t>(step, 0) * (extent - 1);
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
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return !llvm::AddOverflow(sum.steps[dim.getPosition()], factor,
                              sum.steps[dim.getPosition()]);
  int64_t product = 0;
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return !llvm::MulOverflow(factor, constant.getValue(), product) &&
           !llvm::AddOverflow(sum.offset, product, sum.offset);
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

std::optional<LinearMap> LinearMap::tryFrom(AffineMap map) {
  LinearMap linear{map.getNumDims(), {}};
  for (AffineExpr expr : map.getResults()) {
    linear.axes.push_back(LinearIndex::constant(linear.loopCount, 0));
    if (!addTerms(expr, 1, linear.axes.back()))
      return std::nullopt;
  }
  return linear;
}

LinearMap LinearMap::from(AffineMap map) {
  if (std::optional<LinearMap> linear = tryFrom(map))
    return *linear;
  llvm::reportFatalInternalError("an unverified index map is not linear");
}

LinearMap LinearMap::from(Attribute map) {
  return from(cast<AffineMapAttr>(map).getValue());
}

AffineMap LinearMap::toAffine(MLIRContext *context) const {
  SmallVector<AffineExpr> results;
  for (const LinearIndex &axis : axes) {
    AffineExpr sum = getAffineConstantExpr(0, context);
    for (auto [loop, step] : llvm::enumerate(axis.steps))
      if (step != 0)
        sum = sum + getAffineDimExpr(loop, context) * step;
    results.push_back(sum + axis.offset);
  }
  return AffineMap::get(loopCount, /*symbolCount=*/0, results, context);
}

LinearMap LinearMap::after(const LinearMap &inner) const {
  LinearMap composed{inner.loopCount, {}};
  for (const LinearIndex &axis : axes) {
    composed.axes.push_back(inner.flatten(axis.steps));
    composed.axes.back().offset += axis.offset;
  }
  return composed;
}

LinearIndex LinearMap::flatten(ArrayRef<int64_t> strides) const {
  LinearIndex position = LinearIndex::constant(loopCount, 0);
  for (auto [axis, stride] : llvm::zip_equal(axes, strides))
    position.add(axis, stride);
  return position;
}

bool LinearMap::staysInside(ArrayRef<int64_t> shape,
                            ArrayRef<int64_t> extents) const {
  return llvm::all_of(llvm::zip_equal(axes, shape), [&](auto pair) {
    return std::get<0>(pair).staysBelow(std::get<1>(pair), extents);
  });
}

bool LinearMap::covers(ArrayRef<int64_t> shape,
                       ArrayRef<int64_t> extents) const {
  if (llvm::is_contained(shape, 0))
    return true;
  SmallVector<bool> used(loopCount, false);
  for (auto [axis, size] : llvm::zip_equal(axes, shape)) {
    SmallVector<std::pair<int64_t, size_t>> digits;
    for (auto [loop, step] : llvm::enumerate(axis.steps))
      if (step != 0 && extents[loop] != 1)
        digits.emplace_back(step, loop);
    llvm::sort(digits);
    int64_t reach = 1;
    for (auto [step, loop] : digits) {
      if (step != reach || std::exchange(used[loop], true))
        return false;
      reach *= extents[loop];
    }
    if (axis.offset != 0 || reach < size)
      return false;
  }
  return llvm::all_of(llvm::seq(loopCount), [&](size_t loop) {
    return used[loop] || extents[loop] == 1;
  });
}

SmallVector<int64_t> dlc::rowMajorStrides(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}
