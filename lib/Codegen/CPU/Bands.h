// Layers that an image passes through a band of rows at a time.
#ifndef DLC_CODEGEN_CPU_BANDS_H
#define DLC_CODEGEN_CPU_BANDS_H

#include "Common/Slices.h"

namespace dlc::kernel {

/// The positions from `scale * from + begin` up to `scale * to + end`, for the
/// slice from `from` up to `to`, as far as they exist. A 3x3 window turns
/// {1, 0, 0} into {1, -1, 1}, and with a stride of 2 into {2, -1, 0}.
struct Reach {
  int64_t scale = 1, begin = 0, end = 0;

  Reach times(int64_t factor) const {
    return {scale * factor, begin * factor, end * factor};
  }
  bool operator==(const Reach &) const = default;
};

/// An op that computes a band of its result: a nest, or a switch whose nests
/// are layers too.
struct BandLayer {
  mlir::Operation *op = nullptr;
  size_t axis = 0;
  Reach rows;
  /// Of a nest: its loop along the axis, and the rows that one step writes.
  size_t loop = 0;
  int64_t rowsOfStep = 1;
  /// Whether a row needs others than its own.
  bool hasWindow = false;

  Reach steps() const {
    return {rows.scale / rowsOfStep, rows.begin / rowsOfStep,
            rows.end / rowsOfStep};
  }
};

struct Band {
  /// From the last op back. Only the first has readers that are no layers, and
  /// any front part that splits no switch is a band too.
  std::vector<BandLayer> layers;
  /// Whether one more op could have joined if a slice had more rows.
  bool needsLargerScale = false;

  /// One position of the loop is `scale` rows along `axis` of the result.
  static Band endingIn(mlir::Operation *last, size_t axis, int64_t scale,
                       const llvm::DenseSet<mlir::Operation *> &reserved);
};

/// The positions of the loop over `layers`.
Extent positionsOf(llvm::ArrayRef<BandLayer> layers);
void sliceBand(llvm::ArrayRef<BandLayer> layers, SliceSize slices);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_BANDS_H
