#include "Common/Layout.h"
#include "dlc/Codegen/Passes.h"

namespace dlc {
#define GEN_PASS_DEF_SKEWLAYOUTS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// Lines this far apart fall into a few sets of an L1 cache.
constexpr int64_t kConflictBytes = 512;
/// A set has about this many ways.
constexpr size_t kManyStreams = 8;
/// The rows of a register tile fill a set only if they all fall into it.
constexpr int64_t kOneSetBytes = 4096;

/// One step of `op` touches `streams` elements of `tensor`, all placed like
/// `map`. Skews the innermost axis along which they lie apart.
void skew(NestOp op, Value tensor, const LinearMap &map, size_t streams) {
  auto producer = dyn_cast_if_present<NestOp>(producerOf(tensor));
  if (!producer || needsRowMajor(producer.getResult()) ||
      producer->hasAttr(kSkewAttr))
    return;
  ShapedType type = shapedType(tensor);
  Numbers layout = layoutOf(tensor);
  Shape shape = shapeOf(tensor), strides = stridesOf(tensor);
  for (int64_t axis : llvm::reverse(layout)) {
    Extents steps = map.axes[axis].steps;
    bool holdsLanes = steps[op.getVectorLoopAttr().getInt()] != 0;
    bool holdsStreams =
        streams >= kManyStreams && llvm::count(steps, 0) == std::ssize(steps);
    bool holdsRows = op.isContraction() &&
                     axis == layout[std::max<size_t>(layout.size(), 2) - 2];
    Extent bytes = strides[axis] * elementBytes(type.getElementType());
    // Streams whose distance varies will collide at some sizes.
    bool collides = holdsLanes || holdsStreams
                        ? surely::multipleOf(bytes, kConflictBytes) ||
                              (holdsStreams && !bytes.isFixed())
                        : holdsRows && surely::multipleOf(bytes, kOneSetBytes);
    if (shape[axis].highest() > 1 && collides)
      return producer->setAttr(kSkewAttr, Builder(op).getI64IntegerAttr(axis));
  }
}

struct SkewLayouts : dlc::impl::SkewLayoutsBase<SkewLayouts> {
  void runOnOperation() override {
    getOperation().walk([&](NestOp op) {
      if (!op.getVectorLoop())
        return;
      Nest nest = Nest::of(op);
      skew(op, op.getResult(), nest.writesOf(0), nest.yields());
      for (const Access &term : nest.terms)
        if (op.isContraction() &&
            !term.dependsOn(op.getVectorLoopAttr().getInt()))
          skew(op, term.source, term.map, 1);
      for (const Access &input : nest.inputs)
        if (!input.isTable)
          skew(op, input.source, input.map,
               llvm::count(op.getInputs(), input.source));
    });
  }
};

} // namespace
