#include "CPU/Bands.h"

#include "Common/Layout.h"
#include "Common/Regions.h"
#include "dlc/Dialect/Program.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Keeps the search linear in the length of the graph.
constexpr int kMaxSpan = 64;
/// The cases of a switch must give the same rows, and a Winograd tile has up to
/// four.
constexpr int64_t kRowsOfCases = 4;

namespace {

/// Step `i` of a loop touches the positions from `stride * i + lowest` to
/// `stride * i + highest` of one axis.
struct Window {
  size_t axis;
  int64_t stride, lowest, highest;

  static std::optional<Window> of(const LinearMap &map, size_t loop,
                                  Extents extents) {
    auto moves = [&](const LinearIndex &index) {
      return index.steps[loop] != 0;
    };
    if (llvm::count_if(map.axes, moves) != 1)
      return std::nullopt;
    const auto *found = llvm::find_if(map.axes, moves);
    LinearIndex rest = *found;
    Shape window{std::exchange(rest.steps[loop], 0)};
    window.append({rest.lowest(extents), rest.highest(extents)});
    if (!areFixed(window) || window[0].fixed() < 1)
      return std::nullopt;
    return Window{size_t(found - map.axes.begin()), window[0].fixed(),
                  window[1].fixed(), window[2].fixed()};
  }

  bool isOneRow() const { return stride == 1 && lowest == 0 && highest == 0; }
  Reach over(Reach steps) const {
    return {stride * steps.scale, stride * steps.begin + lowest,
            stride * (steps.end - 1) + highest + 1};
  }
};

/// Calls `visit` with each access of `nest`, and the loops that its map takes.
template <typename Visit> void forEachRead(Nest &nest, Visit visit) {
  for (Access &term : nest.terms)
    visit(term, nest.loopsAndOver());
  for (Access &input : nest.inputs)
    visit(input, nest.loops);
}

class BandFinder {
public:
  explicit BandFinder(const DenseSet<Operation *> &reserved)
      : reserved(reserved) {}

  Band find(Operation *last, size_t axis, int64_t scale) && {
    if (!take(last, {axis, {scale}}))
      return band;
    Operation *op = last;
    for (int span = 0; span < kMaxSpan && (op = op->getPrevNode()); ++span) {
      std::optional<Need> need = needOf(op);
      if ((need && !take(op, *need)) || (isProgramOp(op) && !isa<SwitchOp>(op)))
        break;
    }
    return band;
  }

private:
  struct Need {
    size_t axis;
    Reach rows;
  };

  /// Nothing unless the layers alone read its result, and only in bands.
  std::optional<Need> needOf(Operation *op) const {
    if (!isa<NestOp, SwitchOp>(op) || op->getNumResults() != 1 ||
        !llvm::all_of(op->getUsers(),
                      [&](Operation *user) { return readers.contains(user); }))
      return std::nullopt;
    return needs.lookup(op->getResult(0));
  }

  void addNeed(Value tensor, std::optional<Need> need) {
    auto [place, isNew] = needs.try_emplace(tensor, need);
    std::optional<Need> &known = place->second;
    if (!known || !need || known->axis != need->axis ||
        known->rows.scale != need->rows.scale)
      return known.reset();
    known->rows.begin = std::min(known->rows.begin, need->rows.begin);
    known->rows.end = std::max(known->rows.end, need->rows.end);
  }

  /// Widens `rows` to whole groups.
  bool align(Reach &rows, int64_t group) {
    rows.begin = llvm::divideFloorSigned(rows.begin, group) * group;
    rows.end = llvm::divideCeilSigned(rows.end, group) * group;
    band.needsLargerScale |= rows.scale % group != 0;
    return rows.scale % group == 0;
  }

  bool take(Operation *op, Need need) {
    size_t before = band.layers.size();
    auto nest = dyn_cast<NestOp>(op);
    if (!reserved.contains(op) &&
        (nest ? takeNest(nest, need) : takeSwitch(cast<SwitchOp>(op), need)))
      return true;
    band.layers.resize(before);
    return false;
  }

  bool takeSwitch(SwitchOp branch, Need need) {
    if (!align(need.rows, kRowsOfCases))
      return false;
    band.layers.push_back({branch, need.axis, need.rows});
    for (Region &region : branch.getCases()) {
      Operation *yield = &region.front().back();
      Operation *last = yield->getOperand(0).getDefiningOp();
      if (!isa_and_present<NestOp>(last) ||
          last->getParentRegion() != &region || !last->hasOneUse())
        return false;
      readers.insert(yield);
      addNeed(last->getResult(0), need);
      for (Operation &op : llvm::reverse(region.front().without_terminator()))
        if (std::optional<Need> inner = needOf(&op);
            inner ? !take(&op, *inner) : !isa<ConstantOp, IotaOp>(op))
          return false;
    }
    return llvm::all_of(band.layers, [&](const BandLayer &layer) {
      return !isa<YieldOp>(*layer.op->user_begin()) ||
             layer.op->getParentOp() != branch || layer.rows == need.rows;
    });
  }

  bool takeNest(NestOp op, Need need) {
    Nest nest = Nest::of(op);
    Extents steps = nest.writes.axes[need.axis].steps;
    steps = steps.take_front(nest.loops.size());
    if (llvm::count(steps, 0) + 1 != std::ssize(steps) || op.getTermsInside() ||
        op.getPartBlocks())
      return false;
    size_t loop = llvm::find_if(steps, [](Extent step) { return step != 0; }) -
                  steps.begin();
    std::optional<Window> tile =
        Window::of(nest.writes, loop, nest.loopsAndTile());
    if (!tile || tile->lowest != 0 || tile->highest + 1 != tile->stride ||
        op.getVectorLoop() == loop ||
        (op.getPerLane() && loop + 1 == nest.loops.size()) ||
        !align(need.rows, tile->stride))
      return false;

    BandLayer layer{op,   need.axis,    need.rows,
                    loop, tile->stride, !tile->isOneRow()};
    bool fits = true;
    forEachRead(nest, [&](const Access &read, Extents extents) {
      if (!read.dependsOn(loop))
        return addNeed(read.source, std::nullopt);
      std::optional<Window> window = Window::of(read.map, loop, extents);
      fits &= window && read.panel == 0;
      if (!window)
        return;
      layer.hasWindow |= !window->isOneRow();
      addNeed(read.source, Need{window->axis, window->over(layer.steps())});
    });
    readers.insert(op);
    band.layers.push_back(layer);
    return fits;
  }

  const DenseSet<Operation *> &reserved;
  Band band;
  DenseSet<Operation *> readers;
  /// Nothing for a tensor that is needed whole.
  DenseMap<Value, std::optional<Need>> needs;
};

/// Each layer computes just the rows that exist of its reach. So a read outside
/// of a part is one outside of the whole tensor, and gets the same padding.
class BandSlicer {
public:
  BandSlicer(ArrayRef<BandLayer> layers, SliceSize slices)
      : layers(layers), last(layers.front().op),
        loop(createSliceLoop(last, positionsOf(layers), slices,
                             last->getResultTypes(),
                             int64_t(layers.front().axis))) {}

  void run() {
    Value result = last->getResult(0);
    result.replaceAllUsesWith(loop.getResult(0));
    Block *body = loop.getBody();
    for (const BandLayer &layer : llvm::reverse(layers))
      if (layer.op->getBlock() == loop->getBlock())
        layer.op->moveBefore(body, body->end());
    for (const BandLayer &layer : llvm::reverse(layers))
      shrink(layer);
    auto builder = OpBuilder::atBlockEnd(body);
    YieldOp::create(builder, loop.getLoc(), result);
    loop.setFirsts(Shape{parts.at(result).first});
    loop.setCuts(cuts);
    loop.setCutValues(cutValues);
    loop.setCutLimits(cutLimits);
  }

private:
  struct Interval {
    Extent first, count, total;
  };

  Interval intervalOf(Reach reach, Extent total) {
    Extent first = reach.scale * Extent(loop.getStart()) + reach.begin;
    Extent count =
        reach.scale * loop.getSliceExtent() + reach.end - reach.begin;
    if (reach.begin >= 0 && count.lowest() >= 0 &&
        surely::atMost(reach.scale * loop.getTotal() + reach.end, total))
      return {first, count, total};
    Extent limit = max(min(atFullSlice(count, loop), total), 0);
    Extent value = max(min(first + count, total) - max(first, 0), 0);
    size_t number = llvm::find(cutValues, value) - cutValues.begin();
    if (number == cuts.size()) {
      cuts.push_back(
          newDim(loop->getParentOfType<func::FuncOp>(),
                 loop.getStart().getName().getValue() + "_rows" + Twine(number),
                 0, limit.highest()));
      cutValues.push_back(value);
      cutLimits.push_back(limit);
    }
    return {max(first, 0), cuts[number], total};
  }

  void shrink(const BandLayer &layer) {
    Value result = layer.op->getResult(0);
    Shape shape = shapeOf(result);
    Interval rows = parts[result] = intervalOf(layer.rows, shape[layer.axis]);
    shape[layer.axis] = rows.count;
    result.setType(withShape(result.getType(), shape));
    auto op = dyn_cast<NestOp>(layer.op);
    if (!op)
      return;
    Nest nest = Nest::of(op);
    Interval steps = intervalOf(layer.steps(), nest.loops[layer.loop]);
    forEachRead(nest, [&](Access &read, Extents extents) {
      if (auto window = Window::of(read.map, layer.loop, extents))
        shift(op, read, *window, steps);
    });
    nest.loops[layer.loop] = steps.count;
    nest.storeIn(op);

    int64_t scale = layer.rows.scale;
    if (layer.rows == Reach{scale} &&
        ceilDiv(rows.total, scale) == loop.getTotal())
      noteSlicing(op, loop, layer.axis, scale, rows.total);
    else
      op->removeAttr(kPinnedOpAttr);
  }

  /// A read of the same rows takes a slice, which needs no test of its bounds.
  void shift(NestOp reader, Access &read, Window window, Interval steps) {
    Shape shape = shapeOf(read.source);
    Interval held = parts.lookup_or(
        read.source, Interval{0, shape[window.axis], shape[window.axis]});
    Extent distance = window.stride * steps.first - held.first;
    if (!window.isOneRow() || held.total != steps.total || read.isPosition() ||
        !read.source.getParentRegion()->isAncestor(&loop.getRegion())) {
      read.map.axes[window.axis].offset += distance;
    } else if (distance != 0 || held.count != steps.count) {
      OpBuilder builder(loop.getBody()->findAncestorOpInBlock(*reader));
      shape[window.axis] = steps.count;
      read.source = SliceOp::create(
          builder, reader.getLoc(), withShape(read.source.getType(), shape),
          read.source, window.axis,
          ExtentAttr::get(loop.getContext(), distance));
    }
  }

  ArrayRef<BandLayer> layers;
  Operation *last;
  ForSlicesOp loop;
  DenseMap<Value, Interval> parts;
  Shape cuts, cutValues, cutLimits;
};

} // namespace

Band Band::endingIn(Operation *last, size_t axis, int64_t scale,
                    const DenseSet<Operation *> &reserved) {
  return BandFinder(reserved).find(last, axis, scale);
}

Extent kernel::positionsOf(ArrayRef<BandLayer> layers) {
  const BandLayer &last = layers.front();
  return ceilDiv(shapeOf(last.op->getResult(0))[last.axis], last.rows.scale);
}

void kernel::sliceBand(ArrayRef<BandLayer> layers, SliceSize slices) {
  BandSlicer(layers, slices).run();
}
