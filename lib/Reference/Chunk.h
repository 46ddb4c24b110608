// The interpreter takes the points of a loop nest a chunk at a time. That
// spreads the cost of interpreting, and no point sees another.
#ifndef DLC_LIB_REFERENCE_CHUNK_H
#define DLC_LIB_REFERENCE_CHUNK_H

#include "dlc/Dialect/LinearMap.h"

#include <array>

namespace dlc::reference {

constexpr int kChunkSize = 256;

/// A value for each point of a chunk.
template <typename T> using Column = std::array<T, kChunkSize>;

/// Consecutive points of a loop nest, in row-major order.
class Chunk {
public:
  Chunk(llvm::ArrayRef<int64_t> loops, int64_t first, int size);

  int size() const { return count; }
  llvm::ArrayRef<int64_t> loops() const { return extents; }
  /// `index` at each point, with any further loops that it takes at 0.
  void evaluate(const LinearIndex &index, Column<int64_t> &values) const;

  /// Points that differ only in the innermost loop of more than one step.
  struct Row {
    int first, end;
    /// The loop that steps on the way to the next row; those inside it restart.
    int stepped;
  };
  llvm::ArrayRef<Row> rows() const { return {rowStorage.data(), rowCount}; }
  int64_t stepInRow(const LinearIndex &index) const {
    return along < 0 ? 0 : index.steps[along].fixed();
  }

private:
  llvm::ArrayRef<int64_t> extents;
  llvm::SmallVector<int64_t> start;
  Column<Row> rowStorage;
  size_t rowCount = 0;
  int along, count;
};

/// Calls `visit` on each chunk of the nest, from any thread and in the default
/// floating-point mode.
void forEachChunk(llvm::ArrayRef<int64_t> loops,
                  llvm::function_ref<void(const Chunk &)> visit);

/// The point of a nest with the given row-major position.
llvm::SmallVector<int64_t> pointAt(int64_t position,
                                   llvm::ArrayRef<int64_t> extents);

/// Steps to the next point in row-major order and returns the loop that moved,
/// or -1 after the last point.
int stepPoint(llvm::MutableArrayRef<int64_t> point,
              llvm::ArrayRef<int64_t> extents);

/// What all chunks share of an index map, which takes their `loops` followed by
/// the `inner` ones.
struct Addressing {
  Addressing(llvm::ArrayRef<int64_t> loops, const LinearMap &map,
             llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> inner = {});

  LinearIndex position;
  /// The index and the size of each axis that may be out of bounds.
  std::vector<std::pair<LinearIndex, int64_t>> borders;
};

/// The element of a tensor that an index map gives each point of a chunk.
class Access {
public:
  Access(const Chunk &chunk, const Addressing &addressing);
  Access(const Chunk &chunk, const LinearMap &map,
         llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> inner = {})
      : Access(chunk, Addressing(chunk.loops(), map, shape, inner)) {}

  /// Sets the position of the inner loops, which starts at 0.
  void moveTo(llvm::ArrayRef<int64_t> innerPoint);

  template <typename T, typename V>
  void load(const T *tensor, V outside, Column<V> &values) const {
    int64_t first = shift;
    int size = count;
    if (!denseRows.empty())
      for (Chunk::Row row : denseRows)
        std::copy_n(tensor + first + offsets[row.first], row.end - row.first,
                    values.begin() + row.first);
    else if (allInside)
      for (int i = 0; i < size; ++i)
        values[i] = tensor[first + offsets[i]];
    else
      for (int i = 0; i < size; ++i)
        values[i] = inside[i] ? tensor[first + offsets[i]] : outside;
  }

  template <typename T, typename V>
  void store(const Column<V> &values, T *tensor) const {
    for (Chunk::Row row : denseRows)
      std::transform(values.begin() + row.first, values.begin() + row.end,
                     tensor + shift + offsets[row.first],
                     [](V value) { return static_cast<T>(value); });
    for (int i = 0, size = denseRows.empty() ? count : 0; i < size; ++i)
      if (allInside || inside[i])
        tensor[shift + offsets[i]] = static_cast<T>(values[i]);
  }

private:
  /// An axis whose index may be out of bounds.
  struct Border {
    LinearIndex index;
    int64_t size;
    Column<int64_t> positions;
    int64_t shift = 0;
  };

  void findInside();

  int count;
  LinearIndex position;
  Column<int64_t> offsets;
  /// What the inner loops add to every offset.
  int64_t shift = 0;
  /// The chunk's rows, if each lies in one piece and is worth a loop.
  llvm::ArrayRef<Chunk::Row> denseRows;
  std::vector<Border> borders;
  Column<bool> inside;
  bool allInside = true;
};

/// `sums[i] = fma(a[i], b[i], sums[i])` for `i` below `count`.
void multiplyAdd(const float *a, const float *b, float *sums, int count);
void multiplyAdd(const double *a, const double *b, double *sums, int count);

} // namespace dlc::reference

#endif // DLC_LIB_REFERENCE_CHUNK_H
