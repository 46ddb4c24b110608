#include "Fourier.h"

using namespace mlir;

namespace dlc::importer {

/// A longer transform is factored.
constexpr int64_t kLongestMatrix = 64;
/// Bluestein's method costs as much as a matrix of about this length.
constexpr int64_t kLongestPrimeMatrix = 512;

/// The real and imaginary parts of `exp(direction * 2 pi i * turns / n)`, as
/// f64 on a new first axis. Whole quarter turns are taken off as integers, so 0
/// and 1 are exact, and the real bins of a real signal have no imaginary part.
static Tensor rootsOfUnity(Tensor turns, int64_t n, Direction direction) {
  Graph &graph = graphOf(turns);
  Tensor index = graph.iota(n);
  Tensor quarters = (index * 8 + Extent(n)) / Extent(2 * n);
  Tensor angle = (index * 4 - quarters * Extent(n)).to(graph.getF64Type()) /
                 Extent(n) * (llvm::numbers::pi / 2);
  Tensor sine = sin(angle), cosine = cos(angle);
  auto sineAfter = [&](Tensor count) {
    Tensor value = where(equal(count % 2, 0), sine, cosine);
    return where(count % 4 < 2, value, -value).unsqueeze(0);
  };
  Tensor imaginary = sineAfter(quarters);
  return concat({sineAfter(quarters + 1),
                 direction == Direction::Inverse ? imaginary : -imaginary},
                0)
      .take(1, turns % Extent(n));
}

/// A table, rounded once and stored.
static Tensor tableFor(Tensor x, Tensor exact) {
  Tensor table = exact.to(x.element());
  graphOf(x).precompute(table);
  return table;
}

/// `z` times i, where the parts lie along `axis`.
static Tensor turned(Tensor z, int64_t axis) {
  return concat({-z.slice(axis, 1, 1), z.slice(axis, 0, 1)}, axis);
}

/// `x[..., parts, j]` times the known `factors[..., 2, j]`.
static Tensor times(Tensor x, Tensor factors) {
  Tensor product = x.slice(-2, 0, 1) * tableFor(x, factors);
  return x.dim(-2) == 1 ? product
                        : fma(x.slice(-2, 1, 1),
                              tableFor(x, turned(factors, -2)), product);
}

static Tensor byMatrix(Tensor x, int64_t bins, Direction direction) {
  Graph &graph = graphOf(x);
  int64_t n = x.dim(2).fixed();
  Tensor rows = rootsOfUnity(graph.iota(n, 1) * graph.iota(bins), n, direction)
                    .transpose({1, 0, 2});
  if (x.dim(1) == 2)
    rows = concat({rows, turned(rows, 1)}, 0);
  return gemm(x.flatten(1), tableFor(x, rows.flatten(1)))
      .regroup(1, 1, {2, bins});
}

/// Cooley and Tukey: with the input's index `j * rest + r` and the output's
/// `k + radix * s`, a transform over j, a twiddle, and a transform over r.
static Tensor byFactors(Tensor x, int64_t radix, int64_t bins,
                        Direction direction) {
  Graph &graph = graphOf(x);
  Extent signals = x.dim(0);
  int64_t n = x.dim(2).fixed(), rest = n / radix;
  Tensor columns = x.regroup(2, 1, {radix, rest})
                       .transpose({0, 3, 1, 2})
                       .regroup(0, 2, {signals * rest});
  Tensor twiddles =
      rootsOfUnity(graph.iota(rest, 1) * graph.iota(radix), n, direction)
          .transpose({1, 0, 2});
  Tensor rows =
      times(fourier(columns, radix, direction).regroup(0, 1, {signals, rest}),
            twiddles)
          .transpose({0, 3, 2, 1})
          .regroup(0, 2, {signals * radix});
  return fourier(rows, llvm::divideCeilSigned(bins, radix), direction)
      .regroup(0, 1, {signals, radix})
      .transpose({0, 2, 3, 1})
      .flatten(2)
      .slice(2, 0, bins);
}

/// Bluestein: since 2 j k = j^2 + k^2 - (k - j)^2, the transform is a
/// convolution with a chirp, which may be padded to a length that factors.
static Tensor byChirp(Tensor x, int64_t bins, Direction direction) {
  Graph &graph = graphOf(x);
  int64_t n = x.dim(2).fixed();
  auto padded = static_cast<int64_t>(llvm::PowerOf2Ceil(n + bins - 1));
  auto chirp = [&](Tensor j) { return rootsOfUnity(j * j, 2 * n, direction); };
  Tensor index = graph.iota(padded);
  Tensor lag = where(index < Extent(bins), index, index - Extent(padded));
  Tensor conjugate =
      chirp(lag) * graph.floats({1, -1}, graph.getF64Type()).along(0, 2);
  Tensor filter = fourier(conjugate.unsqueeze(0), padded, Direction::Forward) /
                  Extent(padded);
  graph.precompute(filter);
  Tensor spectrum =
      fourier(times(x, chirp(graph.iota(n))).pad(2, 0, padded - n, 0), padded,
              Direction::Forward);
  return times(fourier(times(spectrum, filter), bins, Direction::Inverse),
               chirp(graph.iota(bins)));
}

/// The factor to take first, or 1 for a prime. As few stages as can be, all
/// about equally long, do the least work.
static int64_t radixOf(int64_t n) {
  int64_t stages = 1;
  for (int64_t reach = kLongestMatrix; reach < n; reach *= kLongestMatrix)
    ++stages;
  auto fitsEachStage = [&](int64_t factor) {
    int64_t left = n;
    for (int64_t stage = 0; stage < stages; ++stage)
      left /= factor;
    return left > 0;
  };
  int64_t radix = 1;
  for (int64_t factor = 2; factor * factor <= n; ++factor)
    if (n % factor == 0 && (radix == 1 || fitsEachStage(factor)))
      radix = factor;
  return radix;
}

Tensor fourier(Tensor x, int64_t bins, Direction direction) {
  int64_t n = x.dim(2).fixed();
  checkComputedSize(2 * n);
  if (n <= kLongestMatrix)
    return byMatrix(x, bins, direction);
  if (int64_t radix = radixOf(n); radix > 1)
    return byFactors(x, radix, bins, direction);
  return n <= kLongestPrimeMatrix ? byMatrix(x, bins, direction)
                                  : byChirp(x, bins, direction);
}

} // namespace dlc::importer
