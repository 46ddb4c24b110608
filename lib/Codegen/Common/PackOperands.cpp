#include "Common/Layout.h"
#include "Common/Operands.h"
#include "Common/Policy.h"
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
/// than a padded copy of the input. Sweep: within 1%.
constexpr int64_t kMinTermsPerTap = 48;
/// For each sample, unless the copy is needed anyway to turn it.
constexpr int64_t kMaxPaddedBytes = int64_t{1} << 23;

/// The copies made so far, by block, source, index map and type.
using Copies = DenseMap<std::tuple<Block *, Value, Attribute, Type>, Value>;

/// The box of a tensor's positions that a padded copy holds.
struct Padded {
  Shape first, shape;
  Value copy;
};
/// By block, source and layout.
using PaddedCopies = DenseMap<std::tuple<Block *, Value, Attribute>, Padded>;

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
  Packer(NestOp op, const Policy &policy, Copies &copies, PaddedCopies &padded)
      : copies(copies), paddedCopies(padded), op(op), nest(Nest::of(op)),
        policy(policy), builder(op),
        vectorLoop(op.getVectorLoopAttr().getInt()) {}

  void run() {
    for (Access &term : nest.terms) {
      if (!op.isContraction() || op.getPerLane())
        prepare(term, /*isTerm=*/true);
      else
        prepareFactor(term);
    }
    for (Access &input : nest.inputs)
      prepare(input, /*isTerm=*/false);
    nest.storeIn(op);
  }

private:
  void prepareFactor(Access &term) {
    bool mayPad = !op.getTermsInside();
    std::optional<size_t> innermost = policy.turns(op, nest, term);
    if (mayPad && innermost && !slidesInnermost(term) &&
        choosePreparation(op, nest, term, true, vectorLoop) !=
            Preparation::Pack) {
      // A copy turns whole blocks only if their rows need no test.
      if (!term.dependsOn(vectorLoop))
        transpose(term, *innermost);
      else if (pad(term, innermost))
        return;
    }
    prepare(term, /*isTerm=*/true);
    if (mayPad && term.panel == 0 && !term.dependsOn(vectorLoop) &&
        (nest.over.back().typical() < kMinTermsPerTap ||
         slidesInnermost(term)) &&
        !term.map.staysInside(shapeOf(term.source), nest.loopsAndOver()))
      pad(term);
    if (policy.reorders(op, nest, term))
      reorder(term);
  }

  void prepare(Access &access, bool isTerm) {
    Preparation preparation =
        choosePreparation(op, nest, access, isTerm, vectorLoop);
    if (preparation == Preparation::Pack &&
        !policy.readsInPlace(op, nest, access))
      pack(access);
    else if (preparation == Preparation::Transpose)
      transpose(access, axisWalkedBy(access.map, vectorLoop).value_or(0));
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
    int64_t width = policy.panelWidth(op, extents[vectorLoop].highest());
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

  void transpose(Access &access, size_t axis) {
    Shape shape = shapeOf(access.source);
    LinearMap original = LinearMap::identity(shape.size());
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

  static Padded boxOf(const Access &term, Extents extents) {
    Padded box;
    for (const LinearIndex &index : term.map.axes) {
      int64_t width = index.steps.back() == 0 ? 1 : term.group;
      box.first.push_back(index.lowest(extents));
      box.shape.push_back(
          max(index.highest(extents) - box.first.back() + width, 0));
    }
    return box;
  }

  /// The box of `term`, widened to those of the same size that other products
  /// read one position away, as the phases of a ConvTranspose do.
  Padded sharedBoxOf(const Access &term) const {
    Padded own = boxOf(term, nest.loopsAndOver()), all = own;
    for (Operation *user : term.source.getUsers()) {
      auto reader = dyn_cast<NestOp>(user);
      if (!reader || !reader.isContraction() ||
          user->getBlock() != op->getBlock())
        continue;
      Nest other = Nest::of(reader);
      for (const Access &read : other.terms) {
        Padded box = boxOf(read, other.loopsAndOver());
        if (read.source != term.source || box.shape != own.shape)
          continue;
        for (auto [first, size, from, count] :
             llvm::zip_equal(all.first, all.shape, box.first, box.shape)) {
          Extent distance = from - first;
          if (!distance.isFixed() || std::abs(distance.fixed()) > 1)
            continue;
          size = max(size, distance + count) - min(distance, 0);
          first += min(distance, 0);
        }
      }
    }
    return all;
  }

  static bool holds(const Padded &outer, const Padded &inner) {
    return llvm::all_of(llvm::seq(inner.first.size()), [&](size_t axis) {
      Extent distance = inner.first[axis] - outer.first[axis];
      return surely::atLeast(distance, 0) &&
             surely::atMost(distance + inner.shape[axis], outer.shape[axis]);
    });
  }

  /// False if the copy would be too large.
  bool pad(Access &term, std::optional<size_t> innermost = std::nullopt) {
    Numbers layout = layoutOf(term.source);
    int64_t contiguousAxis = innermost ? int64_t(*innermost) : layout.back();
    bool isTurned = contiguousAxis != layout.back();
    llvm::erase(layout, contiguousAxis);
    layout.push_back(contiguousAxis);
    if (slidesInnermost(term) && term.group == 1)
      layout = layoutOfSum(term.map);
    Padded &padded = paddedCopies[{op->getBlock(), term.source,
                                   builder.getDenseI64ArrayAttr(layout)}];
    if (!padded.copy || !holds(padded, boxOf(term, nest.loopsAndOver()))) {
      Padded box = sharedBoxOf(term);
      if (!isWithinLimits(box.shape) ||
          (!isTurned &&
           tensorBytes(withShape(term.source.getType(), box.shape.drop_front()))
                   .typical() > kMaxPaddedBytes))
        return false;
      LinearMap original = LinearMap::identity(layout.size());
      for (auto [index, first] : llvm::zip_equal(original.axes, box.first))
        index.offset = first;
      NestOp copy =
          createCopy(builder, op.getLoc(), term.source, original, box.shape);
      setLayout(copy, layout);
      copy.setVectorLoop(contiguousAxis);
      padded = {box.first, box.shape, copy.getResult()};
    }
    for (auto [index, first] : llvm::zip_equal(term.map.axes, padded.first))
      index.offset -= first;
    term.source = padded.copy;
    return true;
  }

  Copies &copies;
  PaddedCopies &paddedCopies;
  NestOp op;
  Nest nest;
  const Policy &policy;
  OpBuilder builder;
  size_t vectorLoop;
};

struct PackOperands : dlc::impl::PackOperandsBase<PackOperands> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    std::unique_ptr<Policy> policy = policyOf(*target);
    Copies copies;
    PaddedCopies padded;
    for (NestOp op : nestsOf(getOperation()))
      if (op.getVectorLoop())
        Packer(op, *policy, copies, padded).run();
  }
};

} // namespace
