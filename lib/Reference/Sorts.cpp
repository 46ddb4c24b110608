// The ops in which an element of the result depends on its whole row.
#include "Arithmetic.h"
#include "Ops.h"

#include "dlc/Support/FloatMode.h"

#include <numeric>

using namespace mlir;
using namespace dlc;
using namespace dlc::reference;

/// Calls `visit` with the bytes of `tensor` as its elements.
template <typename Visit>
static void withElements(Value tensor, const char *bytes, Visit visit) {
  withNumberType(tensorType(tensor).getElementType(), [&]<typename T>(T) {
    withDefaultFloatMode([&] { visit(reinterpret_cast<const T *>(bytes)); });
  });
}

template <typename T> static bool ranksBelow(T a, T b) {
  if constexpr (std::is_floating_point_v<T>)
    if (std::isnan(b))
      return !std::isnan(a);
  return a < b;
}

template <typename T>
static void argsort(ArgsortOp op, const T *keys, int64_t *result) {
  int64_t length = op.getKeys().getType().getShape().back();
  int64_t count = op.getType().getShape().back();
  bool isDescending = op.getDescending();
  auto precedes = [&](int64_t a, int64_t b) {
    if (ranksBelow(keys[a], keys[b]))
      return !isDescending;
    return ranksBelow(keys[b], keys[a]) ? isDescending : a < b;
  };
  std::vector<int64_t> order(length);
  for (int64_t row = op.getType().getNumElements() / count; row > 0; --row) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + count, precedes);
    result = std::copy_n(order.begin(), count, result);
    keys += length;
  }
}

void reference::run(ArgsortOp op, Operands operands, char *result) {
  withElements(op.getKeys(), operands[0], [&](const auto *keys) {
    argsort(op, keys, reinterpret_cast<int64_t *>(result));
  });
}

/// One column, whose elements lie `stride` apart.
template <typename T>
static void prefix(Combiner combiner, bool isReversed, int64_t length,
                   int64_t stride, const T *input, T *result) {
  using Chain = std::optional<T>;
  auto join = [&](Chain a, Chain b) -> Chain {
    return a && b ? combine(combiner, *a, *b) : a ? a : b;
  };
  // Those of the groups around the element, from the narrowest on.
  SmallVector<Chain> chains(1);
  for (int64_t span = 1; span < length; span *= PrefixOp::kGroup)
    chains.emplace_back();
  for (int64_t step = 0; step < length; ++step) {
    int64_t index = isReversed ? length - 1 - step : step;
    chains[0] = join(chains[0], input[index * stride]);
    result[index * stride] =
        std::accumulate(chains.rbegin(), chains.rend(), Chain(), join)
            .value_or(T{});
    int64_t border = isReversed ? index : index + 1;
    for (size_t level = 1; border != 0 && border % PrefixOp::kGroup == 0;
         border /= PrefixOp::kGroup, ++level)
      chains[level] = join(chains[level], std::exchange(chains[level - 1], {}));
  }
}

void reference::run(PrefixOp op, Operands operands, char *result) {
  ArrayRef<int64_t> shape = op.getType().getShape().drop_front(op.getAxis());
  int64_t width = ShapedType::getNumElements(shape.drop_front());
  withElements(op.getInput(), operands[0], [&]<typename T>(const T *input) {
    for (int64_t start = 0; start < op.getType().getNumElements();
         start += shape[0] * width)
      for (int64_t column = start; column < start + width; ++column)
        prefix(op.getCombiner(), op.getReverse(), shape[0], width,
               input + column, reinterpret_cast<T *>(result) + column);
  });
}

template <typename T> static bool overlap(const T *a, const T *b, T threshold) {
  auto side = [&](int axis) {
    return minimum(a[axis + 2], b[axis + 2]) - maximum(a[axis], b[axis]);
  };
  auto area = [](const T *box) {
    return (box[2] - box[0]) * (box[3] - box[1]);
  };
  T common = side(0) * side(1);
  return side(0) > 0 && side(1) > 0 &&
         common / ((area(a) + area(b)) - common) > threshold;
}

template <typename T>
static void suppress(SuppressOp op, const T *boxes, const int64_t *candidates,
                     T threshold, int64_t *result) {
  int64_t boxCount = op.getBoxes().getType().getDimSize(1);
  ArrayRef<int64_t> shape = op.getCandidates().getType().getShape();
  int64_t most = op.getType().getDimSize(2);
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const T *own = boxes + row / shape[1] * boxCount * 4;
    std::vector<int64_t> kept;
    for (int64_t box : ArrayRef(candidates + row * shape[2], shape[2]))
      if (box >= 0 && box < boxCount && std::ssize(kept) < most &&
          llvm::none_of(
              kept,
              [&](int64_t other) {
                return overlap(own + 4 * box, own + 4 * other, threshold);
              }))
        kept.push_back(box);
    kept.resize(most, -1);
    result = llvm::copy(kept, result);
  }
}

void reference::run(SuppressOp op, Operands operands, char *result) {
  withElements(op.getBoxes(), operands[0], [&]<typename T>(const T *boxes) {
    if constexpr (std::is_floating_point_v<T>)
      suppress(op, boxes, reinterpret_cast<const int64_t *>(operands[1]),
               *reinterpret_cast<const T *>(operands[2]),
               reinterpret_cast<int64_t *>(result));
  });
}
