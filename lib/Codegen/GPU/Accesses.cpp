// A static count of a kernel's accesses of global memory, for reports.
#include "GPU/Generators.h"
#include "GPU/Passes.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

struct Accesses {
  double all = 0, coalesced = 0;

  /// Threads run along one of `loops`. A table's indices could be any.
  void add(const Stream &stream, double count, ArrayRef<size_t> loops) {
    if (stream.isPosition)
      return;
    all += count;
    if (!stream.isTable && llvm::any_of(loops, [&](size_t loop) {
          return !stream.isStridedAlong(loop);
        }))
      coalesced += count;
  }

  void add(NestOp op) {
    LoopModel model(op);
    auto points =
        double(product(Extents(model.extents).take_front(model.parallelCount))
                   .typical());
    double terms =
        points *
        double(std::min(
            product(model.over()).typical(),
            (model.blocksPerResult() * product(model.block)).typical()));
    // A warp goes along its row, or has one point of it.
    size_t along = model.vectorLoop >= model.keptLoops
                       ? model.vectorLoop
                       : model.parallelCount - 1;
    for (const Stream &stream :
         llvm::concat<const Stream>(model.inputs, model.stores))
      add(stream, points, along);
    auto tile = op->getAttrOfType<DenseI64ArrayAttr>(kGpuTileAttr);
    if (!tile) {
      for (const Stream &term : model.terms)
        add(term, terms, along);
      return;
    }
    MatrixProduct matrices = *MatrixProduct::of(op, model);
    size_t lastTerm = model.extents.size() - 1;
    for (const Stream *term : matrices.left.streams)
      add(*term, terms / double(tile[1]), {matrices.rowLoops.back(), lastTerm});
    for (const Stream *term : matrices.right.streams)
      add(*term, terms / double(tile[0]), {model.vectorLoop, lastTerm});
  }
};

} // namespace

double kernel::coalescedShare(ArrayRef<NestOp> nests) {
  Accesses accesses;
  for (NestOp op : nests)
    accesses.add(op);
  return accesses.all == 0 ? 1 : accesses.coalesced / accesses.all;
}
