// Ops that cut an axis or pad it.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

SmallVector<Tensor> split(Tensor x, int64_t axis, Extents sizes) {
  SmallVector<Tensor> parts;
  Extent start = 0;
  for (Extent size : sizes) {
    parts.push_back(x.slice(axis, start, size));
    start += size;
  }
  if (!graphOf(x).equate(start, x.dim(axis)))
    refuse("the parts {0} do not add up to {1}", listText(sizes), x.dim(axis));
  return parts;
}

SmallVector<Tensor> splitEvenly(Tensor x, int64_t axis, Extent each,
                                int64_t count) {
  checkComputedSize(count);
  const Conditions &sizes = graphOf(x).sizes();
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t part) {
    Extent left = sizes.max(x.dim(axis) - part * each, 0);
    return x.slice(axis, sizes.min(part * each, x.dim(axis)),
                   sizes.min(each, left));
  });
}

static Tensor importSplit(Node &node) {
  Tensor x = node.stored(0);
  int64_t axis = node.integer("axis", 0);
  int64_t count = node.outputCount();
  if (node.integer("num_outputs", count) != count)
    refuse("num_outputs is {0} but it lists {1} outputs",
           node.integer("num_outputs"), count);
  Shape sizes = node.hasInput(1)
                    ? node.graph().measureEach(node.stored(1), x.dim(axis))
                    : Shape(node.integers("split"));
  if (sizes.empty() && count > 0)
    return node.setOutputs(
        splitEvenly(x, axis, ceilDiv(x.dim(axis), count), count));
  return node.setOutputs(split(x, axis, sizes));
}

/// The axes that an op lists, or else the first `count`.
static IntList axesOrFirst(Node &node, Ints listed, int64_t count) {
  return distinctAxes(node,
                      listed.empty() ? axesBetween(0, count) : IntList(listed),
                      node.stored(0).rank());
}

static Tensor sliceClamped(Tensor x, int64_t axis, Extent start, Extent end,
                           int64_t step) {
  const Conditions &sizes = graphOf(x).sizes();
  Extent extent = x.dim(axis);
  if (step == 0)
    refuse("the step on axis {0} is zero", axis);
  if (extent == 0)
    return x;
  int64_t longest = std::min(extent.highest(), kMaxElements);
  step = std::clamp(step, -longest, longest);
  auto fromStart = [&](Extent index) {
    if (index.isFixed())
      index = std::clamp(index.fixed(), -longest - 1, longest);
    return index + extent * sizes.oneIfAtLeast(-1, index);
  };
  start = fromStart(start);
  // The end that is meant to lie past any size must do so provably.
  end = end.lowest() >= longest ? extent : sizes.min(fromStart(end), extent);
  if (step < 0) {
    start = sizes.min(sizes.max(start, 0), extent - 1);
    Extent covered = sizes.min(start - end, start + 1);
    return x.slice(axis, start, sizes.max(ceilDiv(covered, -step), 0), step);
  }
  // Each extent occurs once, so that slices of slices have short formulas.
  Extent covered = sizes.min(end - start, end);
  return x.slice(axis, sizes.min(sizes.max(start, 0), extent),
                 sizes.max(ceilDiv(covered, step), 0), step);
}

/// The same where data decides an end. The axis bounds what is measured.
static Tensor sliceMeasured(Tensor x, int64_t axis, Tensor start, Tensor end,
                            int64_t step) {
  Graph &graph = graphOf(x);
  std::optional<Extent> first = graph.formulaOf(start),
                        last = graph.formulaOf(end);
  Extent extent = x.dim(axis);
  if ((first && last) || step == 0 || extent == 0)
    return sliceClamped(x, axis, first.value_or(0), last.value_or(0), step);
  step = std::clamp(step, -kMaxElements, kMaxElements);
  Extent highest = step < 0 ? extent - 1 : extent, stride = std::abs(step);
  start = min(max(fromEnd(start, extent), 0), highest);
  end = min(max(fromEnd(end, extent), step < 0 ? -1 : 0), highest);
  Tensor covered = max(step < 0 ? start - end : end - start, 0);
  Extent count =
      graph.measure((covered + (stride - 1)) / stride, ceilDiv(extent, stride));
  return x.slice(axis, graph.measure(max(start, 0), extent), count, step);
}

static Tensor importSlice(Node &node) {
  Graph &graph = node.graph();
  Tensor x = node.stored(0);
  auto read = [&](StringRef name, int index) {
    return graph.elementsOf(node.hasInput(index)
                                ? node.stored(index)
                                : graph.integers(Shape(node.integers(name))));
  };
  SmallVector<Tensor> starts = read("starts", 1), ends = read("ends", 2);
  int64_t count = std::ssize(starts);
  IntList axes = axesOrFirst(node, node.integersOrInput("axes", 3), count);
  IntList steps = node.hasInput(4) ? node.knownIntegers(4) : IntList(count, 1);
  checkCount("ends", ends.size(), count);
  checkCount("axes", axes.size(), count);
  checkCount("steps", steps.size(), count);
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps))
    x = sliceMeasured(x, axis, start, end, step);
  return x;
}

/// Pads one axis with copies of its own elements.
static Tensor padFromInside(Tensor x, int64_t axis, Extent before, Extent after,
                            StringRef mode) {
  Graph &graph = graphOf(x);
  const Conditions &sizes = graph.sizes();
  Extent length = x.pad(axis, before, after, 0).dim(axis);
  x = x.pad(axis, sizes.min(before, 0), sizes.min(after, 0), 0);
  before = sizes.max(before, 0);
  after = sizes.max(after, 0);
  if (before == 0 && after == 0)
    return x;
  Extent extent = x.dim(axis);
  graph.require(
      max(extent - 1, -before - after), 0,
      llvm::formatv("cannot pad the empty axis {0} in mode {1}", axis, mode));
  Tensor source = graph.iota(length) - before;
  Tensor last = graph.integer(extent - 1);
  if (mode == "edge")
    return x.take(axis, min(max(source, 0), last));
  if (mode == "wrap")
    return x.take(axis, fromEnd(source % (last + 1), extent));
  return x.take(axis, last - abs(abs(source) % (last * 2) - last));
}

static Tensor importPad(Node &node) {
  Tensor x = node.stored(0);
  Shape pads = node.extentsOrInput("pads", 1);
  IntList axes = axesOrFirst(node, node.integersOrInput("axes", 3), x.rank());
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
  return node.graph().infer<PadOp>(x, fill, before, after);
}

static Tensor importCenterCropPad(Node &node) {
  Tensor x = node.stored(0);
  Shape sizes = node.knownExtents(1);
  IntList axes = axesOrFirst(node, node.integers("axes"), x.rank());
  checkCount("shape", sizes.size(), std::ssize(axes));
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    Extent growth = checkedProduct(size) - x.dim(axis);
    Extent half = node.graph().sizes().quotient(growth, 2);
    x = x.pad(axis, half, growth - half, 0);
  }
  return x;
}

Rules slicingRules() {
  return {
      {"CenterCropPad", importCenterCropPad, {1}},
      {"Pad", importPad, {1, 3}},
      {"Slice", importSlice, {1, 2, 3, 4}},
      {"Split", importSplit, {1}},
  };
}

} // namespace dlc::importer
