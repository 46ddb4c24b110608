// Ops that rearrange elements in a way known at compile time.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

static Tensor importIdentity(Node &node) { return node.stored(0); }

static Tensor importReshape(Node &node) {
  Tensor x = node.stored(0);
  const Shape asked = node.knownIntegers(1);
  Shape shape = asked;
  if (!node.flag("allowzero"))
    for (auto [axis, extent] : llvm::enumerate(shape))
      if (extent == 0)
        extent = x.dim(static_cast<int64_t>(axis));
  if (auto *open = llvm::find(shape, -1); open != shape.end()) {
    *open = 1;
    int64_t others = product(shape);
    if (others == 0 || x.size() % others != 0)
      refuse("cannot reshape {0} to {1}", listText(x.shape()), listText(asked));
    *open = x.size() / others;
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
  Shape axes = distinctAxes(node.integersOrInput("axes", 1), x.rank());
  Shape shape;
  for (int64_t axis : axesBetween(0, x.rank())) {
    bool dropped = axes.empty() && !node.hasInput(1)
                       ? x.dim(axis) == 1
                       : llvm::is_contained(axes, axis);
    if (!dropped)
      shape.push_back(x.dim(axis));
    else if (x.dim(axis) != 1)
      refuse("cannot squeeze axis {0} of shape {1}", axis, listText(x.shape()));
  }
  return x.reshape(shape);
}

static Tensor importUnsqueeze(Node &node) {
  Tensor x = node.stored(0);
  Shape axes = node.integersOrInput("axes", 1);
  axes = distinctAxes(axes, x.rank() + std::ssize(axes));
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
  Shape asked = node.knownIntegers(1);
  return x.broadcast(broadcastShapes(x.shape(), asked).value_or(asked));
}

static Tensor importTile(Node &node) {
  Tensor x = node.stored(0);
  Shape repeats = node.knownIntegers(1);
  checkCount("repeats", repeats.size(), x.rank());
  for (int64_t axis : axesBetween(0, x.rank())) {
    if (repeats[axis] == 1)
      continue;
    Shape shape(x.shape());
    shape.insert(shape.begin() + axis, repeats[axis]);
    x = x.unsqueeze(axis).broadcast(shape).regroup(
        axis, 2, {product({repeats[axis], x.dim(axis)})});
  }
  return x;
}

static Tensor importConcat(Node &node) {
  SmallVector<Tensor> parts;
  for (int index = 0; index < node.inputCount(); ++index)
    parts.push_back(node.stored(index));
  return concat(parts, node.integer("axis"));
}

static SmallVector<Tensor> split(Tensor x, int64_t axis, Ints sizes) {
  SmallVector<Tensor> parts;
  int64_t start = 0;
  for (int64_t size : sizes) {
    parts.push_back(x.slice(axis, start, size));
    start += size;
  }
  if (start != x.dim(axis))
    refuse("the parts {0} do not add up to {1}", listText(sizes), x.dim(axis));
  return parts;
}

/// `count` parts of `each` elements, or fewer once `extent` is used up.
static Shape evenSizes(int64_t extent, int64_t each, int64_t count) {
  checkComputedSize(count);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t part) {
    return std::clamp<int64_t>(extent - (part * each), 0, each);
  });
}

static Tensor importSplit(Node &node) {
  Tensor x = node.stored(0);
  int64_t axis = node.integer("axis", 0);
  int64_t count = node.outputCount();
  if (node.integer("num_outputs", count) != count)
    refuse("num_outputs is {0} but it lists {1} outputs",
           node.integer("num_outputs"), count);
  Shape sizes = node.integersOrInput("split", 1);
  if (sizes.empty() && count > 0)
    sizes = evenSizes(x.dim(axis), llvm::divideCeilSigned(x.dim(axis), count),
                      count);
  return node.setOutputs(split(x, axis, sizes));
}

/// PyTorch writes `split` and `chunk` as this and `SequenceAt`.
static Tensor importSplitToSequence(Node &node) {
  Tensor x = node.stored(0);
  int64_t axis = node.integer("axis", 0);
  // Parts of a given size always keep the axis.
  bool keepsAxis = node.flag("keepdims", true) || node.hasInput(1);
  if (node.hasInput(1) && node.stored(1).rank() > 0)
    return node.setSequence(split(x, axis, node.knownIntegers(1)));
  int64_t each = node.hasInput(1) ? node.knownInteger(1) : 1;
  if (each < 1)
    refuse("a part cannot have {0} elements", each);
  SmallVector<Tensor> parts = split(
      x, axis,
      evenSizes(x.dim(axis), each, llvm::divideCeilSigned(x.dim(axis), each)));
  if (!keepsAxis)
    for (Tensor &part : parts)
      part = part.squeeze(axis);
  return node.setSequence(parts);
}

static Tensor importSequenceAt(Node &node) {
  ArrayRef<Tensor> parts = node.sequence(0);
  int64_t count = std::ssize(parts);
  int64_t position = node.knownInteger(1);
  if (position < -count || position >= count)
    refuse("there is no position {0} in a sequence of {1}", position, count);
  return parts[position < 0 ? position + count : position];
}

/// The axes that an op lists, or else the first `count`.
static Shape axesOrFirst(Ints listed, int64_t count, int64_t rank) {
  return distinctAxes(listed.empty() ? axesBetween(0, count) : Shape(listed),
                      rank);
}

static Tensor sliceClamped(Tensor x, int64_t axis, int64_t start, int64_t end,
                           int64_t step) {
  int64_t extent = x.dim(axis);
  if (step == 0)
    refuse("the step on axis {0} is zero", axis);
  if (extent == 0)
    return x;
  step = std::clamp(step, -extent, extent);
  int64_t highest = step > 0 ? extent : extent - 1;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, highest);
  end = std::clamp<int64_t>(end < 0 ? end + extent : end, step > 0 ? 0 : -1,
                            highest);
  return x.slice(
      axis, start,
      std::max<int64_t>(llvm::divideCeilSigned(end - start, step), 0), step);
}

static Tensor importSlice(Node &node) {
  Tensor x = node.stored(0);
  Shape starts = node.integersOrInput("starts", 1);
  Shape ends = node.integersOrInput("ends", 2);
  int64_t count = std::ssize(starts);
  Shape axes = axesOrFirst(node.integersOrInput("axes", 3), count, x.rank());
  Shape steps = node.hasInput(4) ? node.knownIntegers(4) : Shape(count, 1);
  checkCount("ends", ends.size(), count);
  checkCount("axes", axes.size(), count);
  checkCount("steps", steps.size(), count);
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps))
    x = sliceClamped(x, axis, start, end, step);
  return x;
}

/// Pads one axis with copies of its own elements.
static Tensor padFromInside(Tensor x, int64_t axis, int64_t before,
                            int64_t after, StringRef mode) {
  x = x.pad(axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), 0);
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (before == 0 && after == 0)
    return x;
  int64_t extent = x.dim(axis);
  if (extent == 0)
    refuse("cannot pad the empty axis {0} in mode {1}", axis, mode);
  Graph &graph = x.graph();
  Tensor source = graph.iota(x.pad(axis, before, after, 0).dim(axis)) -
                  graph.integer(before);
  Tensor last = graph.integer(extent - 1);
  if (mode == "edge" || extent == 1)
    return x.take(axis, min(max(source, 0), last));
  if (mode == "wrap")
    return x.take(axis, fromEnd(source % (last + 1), extent));
  return x.take(axis, last - abs(abs(source) % (last * 2) - last));
}

static Tensor importPad(Node &node) {
  Tensor x = node.stored(0);
  Shape pads = node.integersOrInput("pads", 1);
  Shape axes = axesOrFirst(node.integersOrInput("axes", 3), x.rank(), x.rank());
  checkCount("pads", pads.size(), 2 * std::ssize(axes));
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (auto [index, axis] : llvm::enumerate(axes)) {
    before[axis] = pads[index];
    after[axis] = pads[axes.size() + index];
  }
  StringRef mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode != "constant") {
    // No element takes the constant.
    node.ignore("value");
    node.ignoreInput(2);
    for (int64_t axis : axes)
      x = padFromInside(x, axis, before[axis], after[axis], mode);
    return x;
  }
  Tensor fill;
  if (node.hasInput(2))
    fill = node.stored(2).reshape({});
  else if (node.has("value"))
    fill = x.scalar(node.number("value", 0));
  return node.graph().infer<PadOp>(x, fill, Ints(before), Ints(after));
}

static Tensor importCenterCropPad(Node &node) {
  Tensor x = node.stored(0);
  Shape sizes = node.knownIntegers(1);
  Shape axes = axesOrFirst(node.integers("axes"), x.rank(), x.rank());
  checkCount("shape", sizes.size(), std::ssize(axes));
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    int64_t growth = product({size}) - x.dim(axis);
    x = x.pad(axis, growth / 2, growth - growth / 2, 0);
  }
  return x;
}

static Tensor importDepthToSpace(Node &node) {
  Tensor x = node.stored(0).withRank(4);
  int64_t block = node.count("blocksize");
  int64_t depth = x.dim(1) / product({block, block});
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
  Tensor blocks =
      x.regroup(2, 2, {x.dim(2) / block, block, x.dim(3) / block, block});
  bool depthLast =
      node.opset() < 28 || node.choice("mode", {"DCR", "CRD"}) == "DCR";
  return (depthLast ? blocks.transpose({0, 3, 5, 1, 2, 4})
                    : blocks.transpose({0, 1, 3, 5, 2, 4}))
      .regroup(1, 3, {block * block * x.dim(1)});
}

Rules movementRules() {
  return {
      {"CenterCropPad", importCenterCropPad, {1}},
      {"Concat", importConcat},
      {"DepthToSpace", importDepthToSpace},
      {"Expand", importExpand, {1}},
      {"Flatten", importFlatten},
      {"Identity", importIdentity},
      {"Pad", importPad, {1, 3}},
      {"Reshape", importReshape, {1}},
      {"SequenceAt", importSequenceAt, {1}},
      {"Slice", importSlice, {1, 2, 3, 4}},
      {"SpaceToDepth", importSpaceToDepth},
      {"Split", importSplit, {1}},
      {"SplitToSequence", importSplitToSequence, {1}},
      {"Squeeze", importSqueeze, {1}},
      {"Tile", importTile, {1}},
      {"Transpose", importTranspose},
      {"Unsqueeze", importUnsqueeze, {1}},
  };
}

} // namespace dlc::importer
