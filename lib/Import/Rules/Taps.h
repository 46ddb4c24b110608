// Reading an image between its pixels, at points that only a run knows.
#ifndef DLC_LIB_IMPORT_RULES_TAPS_H
#define DLC_LIB_IMPORT_RULES_TAPS_H

#include "Graph.h"

namespace dlc::importer {

/// For each point, the positions that it reads and their weights. The first
/// axis counts the taps, and the others are those of the points. A position
/// out of bounds reads zero.
struct Taps {
  Tensor position;
  /// Null if all are 1.
  Tensor weight;
};

/// The two neighbours of each coordinate.
Taps linearTaps(Tensor coordinate);
/// The four of Keys' cubic convolution, with a = -0.75.
Taps cubicTaps(Tensor coordinate);

/// All pairs of the taps along `axes`, with row-major positions in `extents`.
/// Their points have one rank, and broadcast.
Taps crossed(llvm::ArrayRef<Taps> axes, Extents extents);

/// An image with the channels of each pixel side by side. Position and weight
/// are then found once for a tap, which reads whole vectors.
class Pixels {
public:
  /// `image` is `[N, C, X...]`. Positions count in `X...`, and the points'
  /// first axis is `N`.
  explicit Pixels(Tensor image);

  /// The weighted sum of the taps, as `[points..., C]`.
  Tensor sum(const Taps &taps) const;
  /// The largest of the weighted taps.
  Tensor largest(const Taps &taps) const;

private:
  using Join =
      llvm::function_ref<Tensor(Tensor value, Tensor weight, Tensor earlier)>;
  Tensor joinTaps(const Taps &taps, Join join) const;

  Tensor rows;
};

/// `[N, X..., C]` as `[N, C, X...]`.
Tensor channelsFirst(Tensor x);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_RULES_TAPS_H
