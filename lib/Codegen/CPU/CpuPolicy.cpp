#include "CPU/Caches.h"
#include "CPU/Generators.h"
#include "Common/Layout.h"
#include "Common/Operands.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// A copy that turns fewer elements saves less than its launch takes.
constexpr int64_t kManyElements = 1 << 16;

constexpr int64_t kMinStreamedBytes = int64_t{1} << 22, kMinStreamedBoxes = 4;

/// Whether `op` is a row times a large matrix that is neither packed ahead nor
/// transposed. Parts of the sum then read it in the order of its memory.
bool streamsMatrixRows(NestOp op) {
  Nest nest = Nest::of(op);
  return op.isContraction() && nest.over.size() == 1 && !op.getPerLane() &&
         llvm::any_of(nest.terms, [&](const Access &term) {
           return !term.source.getDefiningOp<ConstantOp>() &&
                  tensorBytes(term.source.getType()).lowest() >=
                      kMinStreamedBytes &&
                  elementCount(term.source) == product(nest.loopsAndOver()) &&
                  term.map.axes.back().steps.back() == 0;
         });
}

class CpuPolicy : public Policy {
public:
  explicit CpuPolicy(const Target &target) : target(target) {}

  void stage(RoutineOp op) const override {
    if (op.getKind() == Routine::Sort)
      addScratch(op, sortScratchBytes(op));
    else if (op.getKind() == Routine::Suppress)
      addScratch(op, suppressScratchBytes(op));
  }

  int64_t boxesOfPart(NestOp op, const Boxes &boxes) const override {
    if (!streamsMatrixRows(op))
      return boxes.ofPartIfFewResults();
    return boxes.expected < kMinStreamedBoxes
               ? 0
               : boxes.ofPart(Boxes::kMostParts, Boxes::kLeastTermsOfPart);
  }

  int64_t largeBytes() const override { return kLargeBytes; }

  int64_t lanes(NestOp op) const override {
    return VectorLanes(target, op).least;
  }

  /// A map transposes whole blocks, where an epilogue takes single lanes. That
  /// matters if the vectors run across both the result and what the epilogue
  /// reads, as when the gradient of a filter updates its velocity.
  bool detachesEpilogue(NestOp op) const override {
    Nest nest = Nest::of(op);
    auto isStrided = [&](const Access &access) {
      return !access.isTable && !access.isPosition() &&
             elementCount(access.source) == product(nest.loops) &&
             strideAlong(access, vectorLoopOf(op)).typical() > 1;
    };
    return op.isContraction() && nest.tile.empty() && !op.getPerLane() &&
           !op.getPartBlocks() &&
           product(nest.loops).lowest() >= kManyElements &&
           isStrided({op.getResult(), nest.writes}) &&
           llvm::any_of(nest.inputs, isStrided);
  }

  /// Lane by lane, the phases of a ConvTranspose with 64 channels took 6.5 ms
  /// to interleave on Zen 5, twice as long as one took to compute.
  bool storesAside(NestOp op) const override {
    Nest nest = Nest::of(op);
    size_t loop = vectorLoopOf(op);
    Access store{op.getResult(), nest.writes};
    return !nest.tile.empty() && axisWalkedBy(nest.writes, loop) &&
           elementCount(store.source).typical() >= kManyElements &&
           bytesAlong(store, loop) > kBufferAlignment;
  }

  int64_t panelWidth(NestOp op, int64_t columns) const override {
    VectorLanes lanes(target, op);
    if (target.scalable)
      return lanes.most;
    int64_t vectors = ceilDiv(columns, lanes.least);
    // One tile a vector wider beats a whole tile and a sliver.
    if (vectors > target.tileVectors + 1)
      vectors = target.tileVectors;
    return vectors * lanes.least;
  }

  bool readsInPlace(NestOp op, const Nest &nest,
                    const Access &term) const override {
    Shape extents = nest.loopsAndOver();
    Extent columns = extents[vectorLoopOf(op)];
    return !target.scalable && !term.source.getDefiningOp<ConstantOp>() &&
           columns == target.tileVectors * lanes(op) &&
           strideAlong(term, vectorLoopOf(op)) == 1 &&
           strideAlong(term, extents.size() - 1) == columns &&
           term.map.staysInside(shapeOf(term.source), extents);
  }

  /// Each step of the sum would broadcast from a new line, as in the gradient
  /// of a weight. With its copy, such a product was up to 2.3 times as fast on
  /// Ice Lake.
  bool reorders(NestOp op, const Nest &nest,
                const Access &term) const override {
    constexpr int64_t kFarBytes = 256, kMinColumns = 128;
    return broadcastsFromAfar(op, nest, term, kFarBytes) &&
           nest.loops[vectorLoopOf(op)].typical() >= kMinColumns;
  }

  /// An image as a caller gives it has each channel in another page. On Zen 5,
  /// a convolution of 128 such channels ran at 90 GFLOP/s, and of their copy at
  /// 200.
  std::optional<size_t> turns(NestOp op, const Nest &nest,
                              const Access &term) const override {
    constexpr int64_t kFarBytes = 1024;
    size_t loop = vectorLoopOf(op);
    if (nest.over.size() < 2 || term.panel != 0 || term.group != 1 ||
        term.source.getDefiningOp<ConstantOp>())
      return std::nullopt;
    if (broadcastsFromAfar(op, nest, term, kFarBytes))
      return axisWalkedBy(term.map, term.map.loopCount - 1);
    // Vectors along a line would need a mask for each tap.
    std::optional<size_t> line = axisWalkedBy(term.map, loop);
    return line && !term.map.axes[*line].staysBelow(shapeOf(term.source)[*line],
                                                    nest.loopsAndOver())
               ? line
               : std::nullopt;
  }

private:
  static size_t vectorLoopOf(NestOp op) {
    return op.getVectorLoopAttr().getInt();
  }

  static int64_t bytesAlong(const Access &access, size_t loop) {
    return std::abs((strideAlong(access, loop) *
                     elementBytes(shapedType(access.source).getElementType()))
                        .typical());
  }

  static bool broadcastsFromAfar(NestOp op, const Nest &nest,
                                 const Access &term, int64_t bytes) {
    constexpr int64_t kMinSteps = 16;
    return term.panel == 0 && term.group == 1 &&
           !term.dependsOn(vectorLoopOf(op)) && !op.getPartBlocks() &&
           !term.source.getDefiningOp<ConstantOp>() &&
           bytesAlong(term, term.map.loopCount - 1) >= bytes &&
           term.map.axes[layoutOf(term.source).back()].steps.back() == 0 &&
           nest.over.back().typical() >= kMinSteps;
  }

  Target target;
};

} // namespace

std::unique_ptr<Policy> Policy::ofCpu(const Target &target) {
  return std::make_unique<CpuPolicy>(target);
}
