// The ops that join terms in a fixed order.
#include "Arithmetic.h"
#include "Chunk.h"
#include "Ops.h"

#include "dlc/Support/FloatMode.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::reference;

namespace {

/// Follows the four steps of `#dlc.order` for each point of a chunk.
template <typename T> class OrderedSum {
public:
  /// Extends each point's chain by the term with the given `over` indices.
  using Extend = function_ref<void(ArrayRef<int64_t>, Column<T> &)>;

  OrderedSum(OrderAttr order, ArrayRef<int64_t> over, Combiner combiner,
             int count, Extend extend)
      : order(order), block(order.getBlock()), over(over), laneExtents(over),
        combiner(combiner), count(count), extend(extend) {
    // Every lane is cut as the longest is; a box without terms is the identity.
    laneExtents.back() = llvm::divideCeilSigned(over.back(), order.getLanes());
    for (auto [extent, size] : llvm::zip_equal(laneExtents, block))
      grid.push_back(llvm::divideCeilSigned(extent, size));
    boxCount = ShapedType::getNumElements(grid);
  }

  Column<T> total() const {
    if (boxCount == 0)
      return identity();
    int64_t span = 1;
    while (span <= (boxCount - 1) / order.getFanIn())
      span *= order.getFanIn();
    Column<T> sums = group(0, 0, span);
    for (int64_t lane = 1; lane < order.getLanes(); ++lane)
      join(sums, group(lane, 0, span));
    if (combiner == Combiner::Add)
      join(sums, identity());
    return sums;
  }

private:
  Column<T> identity() const {
    Column<T> values;
    values.fill(identityOf<T>(combiner));
    return values;
  }

  void join(Column<T> &sums, const Column<T> &more) const {
    for (int i = 0; i < count; ++i)
      sums[i] = combine(combiner, sums[i], more[i]);
  }

  /// Joins up to `fan_in` subtrees of `span` boxes each, from box `first` on.
  Column<T> group(int64_t lane, int64_t first, int64_t span) const {
    auto subtree = [&](int64_t box) {
      return span == 1 ? chain(lane, box)
                       : group(lane, box, span / order.getFanIn());
    };
    Column<T> sums = subtree(first);
    for (int64_t n = 1; n < order.getFanIn() && first + n * span < boxCount;
         ++n)
      join(sums, subtree(first + n * span));
    return sums;
  }

  Column<T> chain(int64_t lane, int64_t box) const {
    SmallVector<int64_t> corner = pointAt(box, grid), shape;
    for (size_t loop = 0; loop < over.size(); ++loop) {
      corner[loop] *= block[loop];
      shape.push_back(std::min(block[loop], laneExtents[loop] - corner[loop]));
    }
    Column<T> sums = identity();
    SmallVector<int64_t> inBox(over.size(), 0), term(over.size());
    do {
      for (size_t loop = 0; loop < over.size(); ++loop)
        term[loop] = corner[loop] + inBox[loop];
      term.back() = term.back() * order.getLanes() + lane;
      if (term.back() < over.back())
        extend(term, sums);
    } while (stepPoint(inBox, shape) >= 0);
    return sums;
  }

  OrderAttr order;
  ArrayRef<int64_t> block, over;
  SmallVector<int64_t> laneExtents, grid;
  int64_t boxCount;
  Combiner combiner;
  int count;
  Extend extend;
};

} // namespace

static void multiplyAdd(const uint32_t *a, const uint32_t *b, uint32_t *sums,
                        int count) {
  for (int i = 0; i < count; ++i)
    sums[i] += a[i] * b[i];
}

template <typename Lhs, typename Rhs, typename T>
static void contract(ContractOp op, const Lhs *lhs, const Rhs *rhs, T *result) {
  LinearMap lhsMap = LinearMap::from(op.getReads()[0]);
  LinearMap rhsMap = LinearMap::from(op.getReads()[1]);
  LinearMap writes = LinearMap::from(op.getWrites());
  SmallVector<int64_t> over = fixedValues(op.getOver());
  forEachChunk(fixedValues(op.getLoops()), [&](const Chunk &chunk) {
    Access left(chunk, lhsMap, op.getLhs().getType().getShape(), over);
    Access right(chunk, rhsMap, op.getRhs().getType().getShape(), over);
    Column<T> a, b;
    auto extend = [&](ArrayRef<int64_t> term, Column<T> &sums) {
      left.moveTo(term);
      right.moveTo(term);
      left.load(lhs, T{0}, a);
      right.load(rhs, T{0}, b);
      multiplyAdd(a.data(), b.data(), sums.data(), chunk.size());
    };
    OrderedSum<T> sum(op.getOrder(), over, Combiner::Add, chunk.size(), extend);
    Access(chunk, writes, op.getType().getShape()).store(sum.total(), result);
  });
}

void reference::run(ContractOp op, Operands operands, char *result) {
  auto runAs = [&]<typename Lhs, typename Rhs, typename T>(Lhs, Rhs, T) {
    contract(op, reinterpret_cast<const Lhs *>(operands[0]),
             reinterpret_cast<const Rhs *>(operands[1]),
             reinterpret_cast<T *>(result));
  };
  auto withByte = [](Value factor, auto visit) {
    if (tensorType(factor).getElementType().isUnsignedInteger())
      visit(uint8_t{});
    else
      visit(int8_t{});
  };
  Type element = op.getType().getElementType();
  if (element.isF32())
    runAs(float{}, float{}, float{});
  else if (element.isF64())
    runAs(double{}, double{}, double{});
  else
    withByte(op.getLhs(), [&](auto lhs) {
      withByte(op.getRhs(), [&](auto rhs) { runAs(lhs, rhs, uint32_t{}); });
    });
}

template <typename T>
static void accumulate(AccumulateOp op, const T *input, T *result) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  LinearMap read = LinearMap::from(op.getRead());
  Combiner combiner = op.getCombiner();
  SmallVector<int64_t> over = fixedValues(op.getOver());
  forEachChunk(shape, [&](const Chunk &chunk) {
    Access source(chunk, read, op.getInput().getType().getShape(), over);
    Column<T> terms;
    auto extend = [&](ArrayRef<int64_t> term, Column<T> &sums) {
      source.moveTo(term);
      source.load(input, identityOf<T>(combiner), terms);
      for (int i = 0; i < chunk.size(); ++i)
        sums[i] = combine(combiner, sums[i], terms[i]);
    };
    OrderedSum<T> sum(op.getOrder(), over, combiner, chunk.size(), extend);
    Access(chunk, LinearMap::identity(shape.size()), shape)
        .store(sum.total(), result);
  });
}

void reference::run(AccumulateOp op, Operands operands, char *result) {
  withNumberType(op.getType().getElementType(), [&]<typename T>(T) {
    accumulate(op, reinterpret_cast<const T *>(operands[0]),
               reinterpret_cast<T *>(result));
  });
}

template <typename T>
static void scatterRows(ScatterRowsOp op, const int64_t *rows,
                        const char *updates, T *result) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  int64_t rowCount = shape[1], width = shape[2];
  int64_t updateCount = op.getRows().getType().getDimSize(1);
  std::optional<Combiner> combiner = op.getCombiner();
  for (int64_t update = 0; update < shape[0] * updateCount; ++update) {
    auto rowAt = [&](int64_t number) {
      return number < 0 || number >= rowCount
                 ? nullptr
                 : result + (update / updateCount * rowCount + number) * width;
    };
    T *row = rowAt(rows[update]);
    const T *values =
        op.readsOwnRows()
            ? rowAt(reinterpret_cast<const int64_t *>(updates)[update])
            : reinterpret_cast<const T *>(updates) + update * width;
    if (!row || !values)
      continue;
    for (int64_t i = 0; i < width; ++i)
      row[i] = combiner ? combine(*combiner, row[i], values[i]) : values[i];
  }
}

void reference::run(ScatterRowsOp op, Operands operands, char *result) {
  std::copy_n(operands[0], tensorBytes(op.getType()).fixed(), result);
  withNumberType(op.getType().getElementType(), [&]<typename T>(T) {
    withDefaultFloatMode([&] {
      scatterRows(op, reinterpret_cast<const int64_t *>(operands[1]),
                  operands[2], reinterpret_cast<T *>(result));
    });
  });
}
