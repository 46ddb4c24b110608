// Ops that rearrange elements in a way that their extents alone decide.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static Tensor importIdentity(Node &node) { return node.setItems(node.item(0)); }

/// Where data decides an extent of a Reshape, the run also settles a 0 or a -1.
static Shape askedShape(Node &node, Tensor x) {
  Graph &graph = node.graph();
  SmallVector<Tensor> asked = graph.elementsOf(node.stored(1));
  Shape shape;
  SmallVector<size_t> unknown;
  for (auto [axis, extent] : llvm::enumerate(asked)) {
    std::optional<Extent> formula = graph.formulaOf(extent);
    shape.push_back(formula.value_or(1));
    if (!formula)
      unknown.push_back(axis);
  }
  if (unknown.empty())
    return shape;
  Tensor others = graph.integer(1);
  for (auto [axis, extent] : llvm::enumerate(asked)) {
    if (!node.flag("allowzero") && int64_t(axis) < x.rank())
      extent = where(equal(extent, 0), x.dim(int64_t(axis)), extent);
    others = others * abs(extent);
  }
  // The last follows from the others, so that the product is proven.
  bool isLastImplied = !llvm::is_contained(shape, -1) &&
                       !llvm::is_contained(shape, 0) && x.size().lowest() > 0;
  for (size_t axis : unknown) {
    bool isImplied = isLastImplied && axis == unknown.back();
    std::optional<Extent> most;
    // Several bounds as large as the tensor would multiply.
    if (isImplied || unknown.size() <= 1U + isLastImplied)
      most = max(x.size(), 1);
    Extent rest = product(shape);
    shape[axis] = graph.measure(
        where(equal(asked[axis], -1), x.size() / others, asked[axis]), most);
    if (Extent left = floorDiv(x.size(), max(rest, 0));
        isImplied && graph.equate(shape[axis], left))
      shape[axis] = left;
  }
  return shape;
}

static Tensor importReshape(Node &node) {
  Graph &graph = node.graph();
  Tensor x = graph.simplified(node.stored(0));
  const Shape asked = graph.isKnown(node.stored(1)) ? node.knownExtents(1)
                                                    : askedShape(node, x);
  std::string complaint =
      "cannot reshape " + listText(x.shape()) + " to " + listText(asked);
  Shape shape = asked;
  bool copiesZeros = !node.flag("allowzero");
  for (int64_t axis : axesBetween(0, std::ssize(shape))) {
    Extent &extent = shape[axis];
    if (extent.isFixed()) {
      extent = copiesZeros && extent == 0 ? x.dim(axis) : extent;
      continue;
    }
    // An extent that varies stands for itself, also where it is 0 or -1.
    graph.require(extent, 0, complaint);
    if (!copiesZeros || graph.sizes().atLeast(extent, 1))
      continue;
    if (axis >= x.rank())
      graph.require(extent, 1, complaint);
    else if (extent != x.dim(axis))
      graph.require(max(extent - 1, -x.dim(axis)), 0,
                    complaint + ", since a 0 copies an extent");
  }
  if (auto *open = llvm::find(shape, -1); open != shape.end()) {
    *open = 1;
    Extent others = checkedProduct(shape);
    // As in ONNX Runtime, no rows at all still have the length of a row.
    std::optional<Extent> exact = graph.isMeasured(others)
                                      ? exactQuotient(x.size(), others)
                                      : std::nullopt;
    if (!exact)
      graph.require(others, 1, complaint);
    *open = exact ? *exact : graph.sizes().quotient(x.size(), others);
    if (surely::unequal(*open * others, x.size()))
      refuse("{0}", complaint);
  }
  return x.reshape(shape);
}

static Tensor importFlatten(Node &node) {
  Tensor x = node.stored(0);
  int64_t axis = node.integer("axis", 1);
  axis = axis == x.rank() ? axis : x.axis(axis);
  return x.reshape({product(x.shape().take_front(axis)),
                    product(x.shape().drop_front(axis))});
}

static Tensor importSqueeze(Node &node) {
  Tensor x = node.stored(0);
  IntList axes = distinctAxes(node, node.integersOrInput("axes", 1), x.rank());
  bool dropsAllOnes = axes.empty() && !node.hasInput(1);
  Shape shape;
  for (int64_t axis : axesBetween(0, x.rank())) {
    DimAttr dim = x.dim(axis).asDim();
    bool isBatch = dim && dim.getName() == node.graph().bindings.batch;
    if (dropsAllOnes && !isBatch &&
        !node.graph().sizes().unequal(x.dim(axis), 1))
      fixedSize(x.dim(axis), "a Squeeze that names no axes");
    bool dropped =
        dropsAllOnes ? x.dim(axis) == 1 : llvm::is_contained(axes, axis);
    if (dropped)
      x = node.graph().fit(x, axis, 1);
    if (!dropped)
      shape.push_back(x.dim(axis));
    else if (x.dim(axis) != 1)
      refuse("cannot squeeze axis {0} of shape {1}", axis, listText(x.shape()));
  }
  return x.reshape(shape);
}

static Tensor importUnsqueeze(Node &node) {
  Tensor x = node.stored(0);
  IntList axes = node.integersOrInput("axes", 1);
  axes = distinctAxes(node, axes, x.rank() + std::ssize(axes));
  llvm::sort(axes);
  Shape shape(x.shape());
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  return x.reshape(shape);
}

static Tensor importTranspose(Node &node) {
  Tensor x = node.stored(0);
  if (node.has("perm"))
    return x.transpose(node.integers("perm"));
  return x.transpose(llvm::to_vector(llvm::reverse(axesBetween(0, x.rank()))));
}

static Tensor importExpand(Node &node) {
  Tensor x = node.stored(0);
  Graph &graph = node.graph();
  SmallVector<Tensor> asked = graph.elementsOf(node.stored(1));
  Shape shape;
  for (int64_t axis = -std::ssize(asked); axis < 0; ++axis) {
    Tensor extent = asked.end()[axis];
    Extent own = axis < -x.rank() ? 1 : x.dim(axis);
    shape.push_back(
        own == 1 || graph.formulaOf(extent)
            ? graph.measure(extent)
            : graph.measure(where(equal(extent, 1), own, extent), own));
    if (graph.isMeasured(shape.back()) && own != 1 &&
        graph.equate(shape.back(), own))
      shape.back() = own;
  }
  if (std::ssize(shape) < x.rank())
    shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (int64_t axis = -x.rank(); axis < 0; ++axis)
    if (shape.end()[axis] == 1)
      shape.end()[axis] = x.dim(axis);
  return x.broadcast(shape);
}

static Tensor importTile(Node &node) {
  Tensor x = node.stored(0);
  Shape repeats = node.knownExtents(1);
  checkCount("repeats", repeats.size(), x.rank());
  for (int64_t axis : axesBetween(0, x.rank())) {
    if (repeats[axis] == 1)
      continue;
    Shape shape(x.shape());
    shape.insert(shape.begin() + axis, repeats[axis]);
    x = x.unsqueeze(axis).broadcast(shape).regroup(
        axis, 2, {checkedProduct({repeats[axis], x.dim(axis)})});
  }
  return x;
}

static Tensor importConcat(Node &node) {
  SmallVector<Tensor> parts{node.stored(0)};
  for (int index = 1; index < node.inputCount(); ++index)
    parts.push_back(node.stored(index));
  int64_t axis = node.integer("axis");
  Tensor y = concat(parts, axis);
  // A roll joins two slices, whose clamped lengths add up to that of the axis.
  if (auto slice = Value(parts[0]).getDefiningOp<SliceOp>()) {
    Extent whole = node.graph().tensor(slice.getInput()).dim(axis);
    const Conditions &sizes = node.graph().sizes();
    if (sizes.atLeast(whole, y.dim(axis)) && sizes.atLeast(y.dim(axis), whole))
      return y.slice(axis, 0, whole);
  }
  return node.graph().withShortExtents(y);
}

static Tensor importDepthToSpace(Node &node) {
  Tensor x = node.stored(0).withRank(4);
  int64_t block = node.count("blocksize");
  Extent depth = floorDiv(x.dim(1), checkedProduct({block, block}));
  Tensor blocks =
      node.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? x.regroup(1, 1, {block, block, depth}).transpose({0, 3, 4, 1, 5, 2})
          : x.regroup(1, 1, {depth, block, block})
                .transpose({0, 1, 4, 2, 5, 3});
  return blocks.regroup(2, 4, {x.dim(2) * block, x.dim(3) * block});
}

static Tensor importSpaceToDepth(Node &node) {
  Tensor x = node.stored(0).withRank(4);
  int64_t block = node.count("blocksize");
  Tensor blocks = x.regroup(
      2, 2,
      {floorDiv(x.dim(2), block), block, floorDiv(x.dim(3), block), block});
  bool depthLast =
      node.opset() < 28 || node.choice("mode", {"DCR", "CRD"}) == "DCR";
  return (depthLast ? blocks.transpose({0, 3, 5, 1, 2, 4})
                    : blocks.transpose({0, 1, 3, 5, 2, 4}))
      .regroup(1, 3, {block * block * x.dim(1)});
}

Rules movementRules() {
  return {
      {"Concat", importConcat},
      {"DepthToSpace", importDepthToSpace},
      {"Expand", importExpand, {1}},
      {"Flatten", importFlatten},
      {"Identity", importIdentity},
      {"Reshape", importReshape, {1}},
      {"SpaceToDepth", importSpaceToDepth},
      {"Squeeze", importSqueeze, {1}},
      {"Tile", importTile, {1}},
      {"Transpose", importTranspose},
      {"Unsqueeze", importUnsqueeze, {1}},
  };
}

} // namespace dlc::importer
