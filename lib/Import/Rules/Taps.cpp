#include "Taps.h"

namespace dlc::importer {

/// `count` positions from `first` on, counted from the one at or below each
/// coordinate.
static Tensor neighbours(Tensor coordinate, int64_t first, int64_t count) {
  Graph &graph = graphOf(coordinate);
  return floor(coordinate).to(graph.getI64Type()) +
         (graph.iota(count, coordinate.rank()) + Extent(first));
}

Taps linearTaps(Tensor coordinate) {
  Tensor fraction = (coordinate - floor(coordinate)).unsqueeze(0);
  return {neighbours(coordinate, 0, 2), concat({1 - fraction, fraction}, 0)};
}

Taps cubicTaps(Tensor coordinate) {
  constexpr double kA = -0.75;
  auto near = [](Tensor d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
  auto far = [](Tensor d) {
    return ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA;
  };
  Tensor t = (coordinate - floor(coordinate)).unsqueeze(0);
  return {neighbours(coordinate, -1, 4),
          concat({far(t + 1), near(t), near(1 - t), far(2 - t)}, 0)};
}

Taps crossed(llvm::ArrayRef<Taps> axes, Extents extents) {
  int64_t count = std::ssize(axes);
  Tensor position, inside, weight;
  for (int64_t axis = 0; axis < count; ++axis) {
    auto spread = [&](Tensor x) {
      Shape taps(count, 1);
      taps[axis] = x.dim(0);
      return x.regroup(0, 1, taps);
    };
    Tensor own = spread(axes[axis].position);
    Tensor fits = (own >= 0) & (own < extents[axis]);
    position = position ? position * extents[axis] + own : own;
    inside = inside ? inside & fits : fits;
    if (Tensor factor = axes[axis].weight)
      weight = weight ? weight * spread(factor) : spread(factor);
  }
  position = where(inside, position, -1);
  auto merged = [&](Tensor x) {
    return x.broadcast(position.shape())
        .regroup(0, count, {product(position.shape().take_front(count))});
  };
  return {merged(position), weight ? merged(weight) : weight};
}

Pixels::Pixels(Tensor image) {
  IntList order = axesBetween(0, image.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  rows = image.transpose(order).regroup(1, image.rank() - 2,
                                        {product(image.shape().drop_front(2))});
}

Tensor Pixels::joinTaps(const Taps &taps, Join join) const {
  Tensor positions = taps.position.flatten(2).unsqueeze(3);
  Tensor weights = taps.weight ? taps.weight.flatten(2).unsqueeze(3) : Tensor();
  Tensor joined;
  for (int64_t tap = 0; tap < positions.dim(0).fixed(); ++tap) {
    Tensor value = rows.takeAlong(1, positions.at(0, tap));
    Tensor weight = weights ? weights.at(0, tap) : value.scalar(1.0);
    if (joined)
      joined = join(value, weight, joined);
    else
      joined = weights ? value * weight : value;
  }
  return joined.regroup(1, 1, taps.position.shape().drop_front(2));
}

Tensor Pixels::sum(const Taps &taps) const {
  return joinTaps(taps, [](Tensor value, Tensor weight, Tensor earlier) {
    return fma(value, weight, earlier);
  });
}

Tensor Pixels::largest(const Taps &taps) const {
  return joinTaps(taps, [](Tensor value, Tensor weight, Tensor earlier) {
    return max(earlier, value * weight);
  });
}

Tensor channelsFirst(Tensor x) {
  IntList order = axesBetween(0, x.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return x.transpose(order);
}

} // namespace dlc::importer
