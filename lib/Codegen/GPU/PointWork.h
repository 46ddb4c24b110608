// What a thread does for a point of a nest, or for a few neighbours.
#ifndef DLC_CODEGEN_GPU_POINTWORK_H
#define DLC_CODEGEN_GPU_POINTWORK_H

#include "GPU/NestBuilder.h"

namespace dlc::kernel {

class PointWork {
public:
  /// A thread takes `kWide` neighbours if their accesses can be wide, and the
  /// points within a row are at least `fewestForWide`.
  PointWork(NestBuilder &b, int64_t fewestForWide);

  /// The threads that the points within a row make. Without rows, all points.
  Extent count() const { return product(counts); }
  void placeRow(const Index &row);
  void placeWithinRow(const Index &number);

  /// One for each neighbour, or none for a map.
  Values sums();
  /// Runs the body, and stores its values.
  void finish(const Values &sums);

private:
  Values chain(const Point &box, size_t loop, const Values &sums);
  Values step(Values sums);

  NestBuilder &b;
  const LoopModel &model;
  /// Neighbouring threads take neighbouring steps of the last.
  llvm::SmallVector<size_t> loops;
  Shape counts;
  int64_t width = 1;
  Point point;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_GPU_POINTWORK_H
