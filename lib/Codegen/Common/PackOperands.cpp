#include "Common/Layout.h"
#include "Common/Operands.h"
#include "Common/Vectors.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Sizes.h"
#include "llvm/ADT/SetOperations.h"

namespace dlc {
#define GEN_PASS_DEF_PACKOPERANDS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// With fewer terms than this per tap, testing each tap for padding costs more
/// than a padded copy of the input.
constexpr int64_t kMinTermsPerTap = 48;
/// For each sample.
constexpr int64_t kMaxPaddedBytes = int64_t{1} << 23;

/// Depends on nothing but the target and the columns, so that all the shapes
/// of a model share one copy of the weights.
int64_t panelWidth(const Target &target, VectorLanes lanes, int64_t columns) {
  if (target.scalable)
    return lanes.most;
  int64_t vectors = ceilDiv(columns, lanes.least);
  // One tile a vector wider beats a whole tile and a sliver.
  if (vectors > target.tileVectors + 1)
    vectors = target.tileVectors;
  return vectors * lanes.least;
}

/// The copies made so far, by block, source, index map and type.
using Copies = DenseMap<std::tuple<Block *, Value, Attribute, Type>, Value>;

/// Moves `copy` out of the loops that would only repeat it.
void hoist(NestOp copy) {
  Value source = copy.getInputs().front();
  llvm::SetVector<DimAttr> outer =
      inputDims(copy->getParentOfType<func::FuncOp>());
  for (Extent extent : shapeOf(source))
    extent.collectDims(outer);
  // An extent that may be negative needs the requirements of its block.
  if (!llvm::set_is_subset(dimsOf(copy), outer) ||
      llvm::any_of(copy.getLoops(), [](Extent n) { return n.lowest() < 0; }))
    return;
  while (isa<LoopOp>(copy->getParentOp()) &&
         source.getParentBlock() != copy->getBlock())
    copy->moveBefore(copy->getParentOp());
}

class Packer {
public:
  Packer(NestOp op, const Target &target, Copies &copies)
      : copies(copies), op(op), nest(Nest::of(op)), target(target), builder(op),
        vectorLoop(op.getVectorLoopAttr().getInt()) {}

  void run() {
    for (Access &term : nest.terms) {
      prepare(term, /*isTerm=*/true);
      if (op.isContraction() && !op.getPerLane() && !op.getTermsInside() &&
          term.panel == 0 && !term.dependsOn(vectorLoop) &&
          (nest.over.back().typical() < kMinTermsPerTap ||
           slidesInnermost(term)))
        pad(term);
      if (gainsByReordering(term))
        reorder(term);
    }
    for (Access &input : nest.inputs)
      prepare(input, /*isTerm=*/false);
    nest.storeIn(op);
  }

private:
  void prepare(Access &access, bool isTerm) {
    Preparation preparation =
        choosePreparation(op, nest, access, isTerm, vectorLoop);
    if (preparation == Preparation::Pack && !isOnePanel(access))
      pack(access);
    else if (preparation == Preparation::Transpose)
      transpose(access);
  }

  /// Whether the sum goes straight through `term`, as it would through its
  /// copy.
  bool isOnePanel(const Access &term) {
    Shape extents = nest.loopsAndOver();
    Extent columns = extents[vectorLoop];
    return !target.isGpu() && !target.scalable &&
           !term.source.getDefiningOp<ConstantOp>() &&
           columns == target.tileVectors * VectorLanes(target, op).least &&
           strideAlong(term, vectorLoop) == 1 &&
           strideAlong(term, extents.size() - 1) == columns &&
           term.map.staysInside(shapeOf(term.source), extents);
  }

  Value copy(Value source, const LinearMap &map, Extents shape) {
    Value &known = copies[{op->getBlock(), source, map.toAttr(op.getContext()),
                           withShape(source.getType(), shape)}];
    if (!known) {
      NestOp copy = createCopy(builder, op.getLoc(), source, map, shape);
      copy.setVectorLoop(shape.size() - 1);
      hoist(copy);
      known = copy.getResult();
    }
    return known;
  }

  /// The packed axes are the term's other loops, the panel, the loops of the
  /// sum, and the column within the panel.
  void pack(Access &term) {
    Shape extents = nest.loopsAndOver(), shape;
    size_t loopCount = extents.size();
    int64_t width = panelWidth(target, VectorLanes(target, op),
                               extents[vectorLoop].highest());
    Access packed{.map = {loopCount, {}}, .panel = width};
    auto addAxis = [&](Extent size, LinearIndex index) {
      shape.push_back(size);
      packed.map.axes.push_back(std::move(index));
    };
    for (size_t loop = 0; loop < loopCount; ++loop) {
      if (loop == nest.loops.size()) {
        packed.panelAxis = shape.size();
        addAxis(ceilDiv(extents[vectorLoop], width),
                LinearIndex::constant(loopCount, 0));
      }
      if (loop != vectorLoop && term.dependsOn(loop))
        addAxis(extents[loop], LinearIndex::loop(loopCount, loop));
    }
    addAxis(width, LinearIndex::loop(loopCount, vectorLoop));

    LinearMap loopsOfPacked{shape.size(), {}};
    loopsOfPacked.axes.assign(loopCount,
                              LinearIndex::constant(shape.size(), 0));
    for (auto [axis, index] : llvm::enumerate(packed.map.axes))
      for (auto [loop, step] : llvm::enumerate(index.steps))
        loopsOfPacked.axes[loop].steps[axis] = step;
    loopsOfPacked.axes[vectorLoop].steps[packed.panelAxis] = width;
    packed.source = copy(term.source, term.map.after(loopsOfPacked), shape);
    term = packed;
  }

  void transpose(Access &access) {
    Shape shape = shapeOf(access.source);
    LinearMap original = LinearMap::identity(shape.size());
    size_t axis = axisWalkedBy(access.map, vectorLoop).value_or(0);
    auto moveToBack = [&](auto &list) {
      std::rotate(list.begin() + axis, list.begin() + axis + 1, list.end());
    };
    moveToBack(shape);
    moveToBack(access.map.axes);
    for (LinearIndex &index : original.axes)
      moveToBack(index.steps);
    access.source = copy(access.source, original, shape);
  }

  /// Whether the innermost loop of the sum moves a window, as in the gradient
  /// of a filter. Then every term would need a test for padding.
  bool slidesInnermost(const Access &term) const {
    return llvm::any_of(term.map.axes, [&](const LinearIndex &axis) {
      return axis.steps.back() != 0 && axis.offset.lowest() < 0;
    });
  }

  /// The axes in the order of the last loop that each depends on.
  static Numbers layoutOfSum(const LinearMap &map) {
    auto lastLoop = [&](int64_t axis) {
      return llvm::find_if(llvm::reverse(map.axes[axis].steps),
                           [](Extent step) { return step != 0; })
                 .base() -
             map.axes[axis].steps.begin();
    };
    Numbers layout = llvm::to_vector_of<int64_t, 8>(llvm::seq(map.axes.size()));
    llvm::sort(layout, [&](int64_t a, int64_t b) {
      return std::pair(lastLoop(a), a) < std::pair(lastLoop(b), b);
    });
    return layout;
  }

  /// Whether each step of the sum broadcasts from a new line, as in the
  /// gradient of a weight. With its copy, such a product was up to 2.3 times as
  /// fast on Ice Lake.
  bool gainsByReordering(const Access &term) {
    constexpr int64_t kFarBytes = 256, kMinColumns = 128, kMinSteps = 16;
    if (!op.isContraction() || op.getPerLane() || target.isGpu() ||
        term.panel != 0 || term.group != 1 || term.dependsOn(vectorLoop) ||
        op.getPartBlocks() || term.source.getDefiningOp<ConstantOp>())
      return false;
    int64_t step = strideAlong(term, term.map.loopCount - 1).typical();
    return std::abs(step) >=
               kFarBytes /
                   elementBytes(shapedType(term.source).getElementType()) &&
           term.map.axes[layoutOf(term.source).back()].steps.back() == 0 &&
           nest.over.back().typical() >= kMinSteps &&
           nest.loops[vectorLoop].typical() >= kMinColumns;
  }

  /// The loops that `term` depends on, such that the rows of a chain lie
  /// together.
  SmallVector<size_t> loopsOfChains(const Access &term) const {
    auto loops = llvm::to_vector_of<size_t>(llvm::seq(term.map.loopCount));
    std::rotate(loops.begin(), loops.begin() + nest.loops.size(),
                loops.end() - 1);
    llvm::erase_if(loops, [&](size_t loop) { return !term.dependsOn(loop); });
    return loops;
  }

  void reorder(Access &term) {
    SmallVector<size_t> loops = loopsOfChains(term);
    Shape extents = nest.loopsAndOver(), shape;
    LinearMap read{extents.size(), {}}, loopsOfCopy{loops.size(), {}};
    loopsOfCopy.axes.assign(extents.size(),
                            LinearIndex::constant(loops.size(), 0));
    for (auto [axis, loop] : llvm::enumerate(loops)) {
      shape.push_back(extents[loop]);
      read.axes.push_back(LinearIndex::loop(extents.size(), loop));
      loopsOfCopy.axes[loop].steps[axis] = 1;
    }
    // Overlapping windows would be copied many times.
    if (isWithinLimits(shape) &&
        product(shape).typical() <= elementCount(term.source).typical())
      term = {copy(term.source, term.map.after(loopsOfCopy), shape), read};
  }

  void pad(Access &term) {
    Shape extents = nest.loopsAndOver(), shape;
    ShapedType type = shapedType(term.source);
    if (term.map.staysInside(shapeOf(type), extents))
      return;
    LinearMap original = LinearMap::identity(type.getRank());
    for (auto [index, source] : llvm::zip_equal(term.map.axes, original.axes)) {
      source.offset = index.lowest(extents);
      int64_t width = index.steps.back() == 0 ? 1 : term.group;
      shape.push_back(max(index.highest(extents) - source.offset + width, 0));
    }
    if (!isWithinLimits(shape) ||
        tensorBytes(withShape(type, shape.drop_front())).typical() >
            kMaxPaddedBytes)
      return;
    Numbers layout = layoutOf(term.source);
    int64_t contiguousAxis = layout.back();
    if (slidesInnermost(term) && term.group == 1)
      layout = layoutOfSum(term.map);
    for (auto [index, source] : llvm::zip_equal(term.map.axes, original.axes))
      index.offset -= source.offset;
    NestOp padded =
        createCopy(builder, op.getLoc(), term.source, original, shape);
    setLayout(padded, layout);
    padded.setVectorLoop(contiguousAxis);
    term.source = padded.getResult();
  }

  Copies &copies;
  NestOp op;
  Nest nest;
  const Target &target;
  OpBuilder builder;
  size_t vectorLoop;
};

struct PackOperands : dlc::impl::PackOperandsBase<PackOperands> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    Copies copies;
    for (NestOp op : nestsOf(getOperation()))
      if (op.getVectorLoop())
        Packer(op, *target, copies).run();
  }
};

} // namespace
