#include "Chunk.h"

#include "dlc/Support/FloatMode.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Parallel.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace dlc;
using namespace dlc::reference;

SmallVector<int64_t> reference::pointAt(int64_t position,
                                        ArrayRef<int64_t> extents) {
  SmallVector<int64_t> point(extents.size());
  for (size_t loop = extents.size(); loop-- > 0; position /= extents[loop])
    point[loop] = position % extents[loop];
  return point;
}

int reference::stepPoint(MutableArrayRef<int64_t> point,
                         ArrayRef<int64_t> extents) {
  int loop = static_cast<int>(point.size()) - 1;
  for (; loop >= 0 && ++point[loop] == extents[loop]; --loop)
    point[loop] = 0;
  return loop;
}

Chunk::Chunk(ArrayRef<int64_t> loops, int64_t first, int size)
    : extents(loops), start(pointAt(first, loops)), count(size) {
  along = static_cast<int>(loops.size()) - 1;
  while (along >= 0 && loops[along] == 1)
    --along;
  if (along < 0) {
    rowStorage[rowCount++] = {0, count, -1};
    return;
  }
  SmallVector<int64_t> point = start;
  for (int done = 0; done < count;) {
    int end = done + static_cast<int>(std::min<int64_t>(
                         count - done, loops[along] - point[along]));
    point[along] += end - done - 1;
    rowStorage[rowCount++] = {done, end, stepPoint(point, extents)};
    done = end;
  }
}

void Chunk::evaluate(const LinearIndex &index, Column<int64_t> &values) const {
  SmallVector<int64_t, 8> jumps(extents.size());
  int64_t value = index.offset.fixed(), rewind = 0;
  for (size_t loop = extents.size(); loop-- > 0;) {
    int64_t step = index.steps[loop].fixed();
    value += step * start[loop];
    jumps[loop] = step - rewind;
    rewind += step * (extents[loop] - 1);
  }
  int64_t step = stepInRow(index);
  for (Row row : rows()) {
    for (int i = row.first; i < row.end; ++i, value += step)
      values[i] = value;
    if (row.stepped >= 0)
      value += jumps[row.stepped] - step;
  }
}

void reference::forEachChunk(ArrayRef<int64_t> loops,
                             function_ref<void(const Chunk &)> visit) {
  int64_t points = ShapedType::getNumElements(loops);
  // Setting the floating-point mode costs as much as a chunk of a simple map.
  constexpr int64_t kMostChunks = 64, kLeastTasks = 256;
  int64_t span =
      kChunkSize *
      std::clamp<int64_t>(points / kChunkSize / kLeastTasks, 1, kMostChunks);
  auto runTask = [&](size_t task) {
    int64_t first = static_cast<int64_t>(task) * span,
            end = std::min(first + span, points);
    withDefaultFloatMode([&] {
      for (; first < end; first += kChunkSize)
        visit(Chunk(
            loops, first,
            static_cast<int>(std::min<int64_t>(kChunkSize, end - first))));
    });
  };
  size_t tasks = llvm::divideCeil(points, span);
  // Shape arithmetic is not worth waking a thread for.
  if (tasks == 1)
    runTask(0);
  else
    llvm::parallelFor(0, tasks, runTask);
}

Addressing::Addressing(ArrayRef<int64_t> loops, const LinearMap &map,
                       ArrayRef<int64_t> shape, ArrayRef<int64_t> inner)
    : position(map.flatten(rowMajorStrides(Shape(shape)))) {
  Shape nest(loops);
  llvm::append_range(nest, inner);
  for (auto [index, size] : llvm::zip_equal(map.axes, shape))
    if (!index.staysBelow(size, nest))
      borders.emplace_back(index, size);
}

Access::Access(const Chunk &chunk, const Addressing &addressing)
    : count(chunk.size()), position(addressing.position) {
  chunk.evaluate(position, offsets);
  for (const auto &[index, size] : addressing.borders) {
    borders.push_back({index, size});
    chunk.evaluate(index, borders.back().positions);
  }
  constexpr int kLeastRow = 8;
  if (!borders.empty())
    findInside();
  else if (chunk.stepInRow(position) == 1 &&
           std::ssize(chunk.rows()) * kLeastRow <= count)
    denseRows = chunk.rows();
}

static int64_t innerPart(const LinearIndex &index, ArrayRef<int64_t> point) {
  return std::inner_product(point.begin(), point.end(),
                            index.steps.end() - point.size(), Extent())
      .fixed();
}

void Access::moveTo(ArrayRef<int64_t> innerPoint) {
  shift = innerPart(position, innerPoint);
  bool moved = false;
  for (Border &border : borders) {
    int64_t now = innerPart(border.index, innerPoint);
    moved |= std::exchange(border.shift, now) != now;
  }
  if (moved)
    findInside();
}

void Access::findInside() {
  std::fill_n(inside.begin(), count, true);
  for (const Border &border : borders)
    for (int i = 0; i < count; ++i) {
      int64_t index = border.positions[i] + border.shift;
      inside[i] &= index >= 0 && index < border.size;
    }
  allInside = !llvm::is_contained(ArrayRef(inside.data(), count), false);
}

// The baseline of x86 has no fma instruction, and libm's call is slow.
#ifdef __x86_64__
#define DLC_WITH_HARDWARE_FMA __attribute__((target_clones("fma", "default")))
#else
#define DLC_WITH_HARDWARE_FMA
#endif

DLC_WITH_HARDWARE_FMA void
reference::multiplyAdd(const float *a, const float *b, float *sums, int count) {
  for (int i = 0; i < count; ++i)
    sums[i] = std::fma(a[i], b[i], sums[i]);
}

DLC_WITH_HARDWARE_FMA void reference::multiplyAdd(const double *a,
                                                  const double *b, double *sums,
                                                  int count) {
  for (int i = 0; i < count; ++i)
    sums[i] = std::fma(a[i], b[i], sums[i]);
}
