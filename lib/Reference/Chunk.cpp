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
  SmallVector<int64_t> point = start;
  for (int i = 1; i < count; ++i)
    stepped[i] = stepPoint(point, extents);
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
  values[0] = value;
  for (int i = 1; i < count; ++i)
    values[i] = value += jumps[stepped[i]];
}

void reference::forEachChunk(ArrayRef<int64_t> loops,
                             function_ref<void(const Chunk &)> visit) {
  int64_t points = ShapedType::getNumElements(loops);
  auto visitChunk = [&](size_t index) {
    int64_t first = static_cast<int64_t>(index) * kChunkSize;
    auto size = static_cast<int>(std::min<int64_t>(kChunkSize, points - first));
    withDefaultFloatMode([&] { visit(Chunk(loops, first, size)); });
  };
  size_t chunks = llvm::divideCeil(points, kChunkSize);
  // Shape arithmetic is not worth waking a thread for.
  if (chunks == 1)
    visitChunk(0);
  else
    llvm::parallelFor(0, chunks, visitChunk);
}

Access::Access(const Chunk &chunk, const LinearMap &map,
               ArrayRef<int64_t> shape, ArrayRef<int64_t> inner)
    : count(chunk.size()),
      position(map.flatten(rowMajorStrides(Shape(shape)))) {
  chunk.evaluate(position, offsets);
  Shape nest(chunk.loops());
  llvm::append_range(nest, inner);
  for (auto [index, size] : llvm::zip_equal(map.axes, shape)) {
    if (index.staysBelow(size, nest))
      continue;
    borders.push_back({index, size});
    chunk.evaluate(index, borders.back().positions);
  }
  findInside();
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
