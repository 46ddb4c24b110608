#include "GPU/NestBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// A GPU's registers have 32 bits, so wider indices take twice the registers
/// and instructions. The margin is for tiles that pass the end of a loop.
static bool hasSmallIndices(NestOp op) {
  LoopModel model(op);
  constexpr int64_t kLimit = int64_t{1} << 29;
  auto isSmall = [&](const LinearIndex &index) {
    return index.lowest(model.extents).lowest() > -kLimit &&
           index.highest(model.extents).highest() < kLimit;
  };
  bool fits = product(model.extents.take_front(model.parallelCount)).highest() <
                  kLimit &&
              product(model.over()).highest() < kLimit;
  for (const Stream &stream :
       llvm::concat<const Stream>(model.terms, model.inputs, model.stores))
    fits &= isSmall(stream.offset) &&
            elementCount(stream.source).highest() < kLimit &&
            llvm::all_of(
                stream.bounds,
                [&](const Bound &bound) { return isSmall(bound.index); });
  return fits;
}

NestBuilder::NestBuilder(ArrayRef<NestOp> nests)
    : ThreadBuilder(nests.front(),
                    llvm::all_of(nests, hasSmallIndices) ? 32 : 64),
      op(nests.front()), model(op) {}

void NestBuilder::place(Point &point, ArrayRef<size_t> loops,
                        const Index &index) {
  auto extents = llvm::map_to_vector(
      loops, [&](size_t loop) { return model.extents[loop]; });
  for (auto [loop, digit] : llvm::zip_equal(loops, delinearize(index, extents)))
    point[loop] = digit;
}

Point NestBuilder::stepped(Point point, int64_t steps) const {
  point[model.vectorLoop] += steps;
  return point;
}

Value NestBuilder::narrow(Value mask, const Stream &stream,
                          const Point &point) {
  for (const Bound &bound : stream.bounds)
    mask = both(mask, holdsAt(*this, bound, point));
  return mask;
}

Value NestBuilder::load(const Stream &stream, const Point &point, Value mask,
                        TypedAttr fill) {
  if (stream.isTable)
    return stream.source;
  if (stream.isPosition) {
    Value position = value(at(stream.offset, point));
    return indexType == stream.element
               ? position
               : pure<arith::ExtSIOp>(stream.element, position);
  }
  Value address = addressAt(stream, point);
  return loadAt(address, fill ? fill : getZeroAttr(stream.element),
                narrow(mask, stream, point));
}

void NestBuilder::store(const Stream &stream, const Point &point, Value value,
                        Value mask) {
  Value address = addressAt(stream, point);
  storeAt(address, value, narrow(mask, stream, point));
}

Values NestBuilder::loadWide(const Stream &stream, const Point &point,
                             Value mask) {
  Value address = addressAt(stream, point);
  return loadWideAt(address, narrow(mask, stream, point));
}

void NestBuilder::storeWide(const Stream &stream, const Point &point,
                            ValueRange values, Value mask) {
  Value address = addressAt(stream, point);
  storeWideAt(address, values, narrow(mask, stream, point));
}

Values NestBuilder::loadRun(const Stream &stream, const Point &point,
                            int64_t width, TypedAttr fill) {
  if (stream.isTable || !stream.dependsOn(model.vectorLoop))
    return Values(width, load(stream, point, {}, fill));
  if (width == kWide && isWideAlong(stream, model, model.vectorLoop) &&
      (stream.bounds.empty() || !fill || fill == getZeroAttr(stream.element)))
    return loadWide(stream, point, {});
  return llvm::map_to_vector<6>(llvm::seq(width), [&](int64_t lane) {
    return load(stream, stepped(point, lane), {}, fill);
  });
}

void NestBuilder::storeRun(const Stream &stream, const Point &point,
                           ValueRange values) {
  if (values.size() == kWide && isWideAlong(stream, model, model.vectorLoop))
    return storeWide(stream, point, values, {});
  for (auto [lane, value] : llvm::enumerate(values))
    store(stream, stepped(point, int64_t(lane)), value);
}

void NestBuilder::copyToShared(Value to, const Stream &stream,
                               const Point &point, int64_t count, Value mask) {
  copyAsync(to, addressAt(stream, point), count * elementBytes(stream.element),
            narrow(mask, stream, point));
}

TypedAttr NestBuilder::fillOf(const Stream &term) {
  return term.element == identity().getType() ? identity() : TypedAttr();
}

Values NestBuilder::termValues(ValueRange wanted, const Point &point,
                               Value mask) {
  TermSlice slice(wanted);
  IRMapping values;
  for (unsigned number : slice.terms) {
    const Stream &term = model.terms[number];
    values.map(op.getTerm().getArgument(number),
               load(term, point, mask, fillOf(term)));
  }
  return evaluate(slice, wanted, values);
}

SmallVector<Values> NestBuilder::termRuns(ValueRange wanted, const Point &point,
                                          int64_t width, ValueRange innerSums) {
  TermSlice slice(wanted);
  SmallVector<IRMapping, 0> lanes(width);
  for (auto [values, sum] : llvm::zip(lanes, innerSums))
    values.map(innerSumOf(op).getResult(), sum);
  for (unsigned number : slice.terms) {
    const Stream &term = model.terms[number];
    for (auto [values, value] :
         llvm::zip_equal(lanes, loadRun(term, point, width, fillOf(term))))
      values.map(op.getTerm().getArgument(number), value);
  }
  SmallVector<Values> runs;
  for (IRMapping &values : lanes)
    runs.push_back(evaluate(slice, wanted, values));
  return runs;
}

Value NestBuilder::multiplyAdd(Value lhs, Value rhs, Value sum) {
  if (sum.getType().isFloat())
    return math::FmaOp::create(*this, lhs, rhs, sum);
  std::optional<Dot> dot = op.getDot();
  if (!dot)
    return arith::AddIOp::create(*this, sum,
                                 arith::MulIOp::create(*this, lhs, rhs));
  StringRef signs = dot == Dot::Signed     ? "s.s"
                    : dot == Dot::Unsigned ? "u.u"
                                           : "u.s";
  return LLVM::CallIntrinsicOp::create(
             *this, sum.getType(), getStringAttr("llvm.nvvm.idp4a." + signs),
             ValueRange{lhs, rhs, sum})
      .getResult(0);
}

TypedAttr NestBuilder::identity() {
  return identityOf(op.getCombiner(), op.getBody().getArgument(0).getType(),
                    op.getIsUnsigned());
}

Value NestBuilder::join(Value earlier, Value later) {
  return combine(*this, getLoc(), op.getCombiner(), op.getIsUnsigned(), earlier,
                 later);
}

/// Each level of the tree is a loop that starts from the identity. That can
/// only turn a -0 into +0, as the end of a contraction does anyway.
Values NestBuilder::joinBoxes(const Index &first, const Index &end,
                              size_t width,
                              function_ref<Values(const Index &)> sumBox) {
  Values identities(width, constant(identity()));
  Extent most = model.blocksPerResult();
  auto subtree = [&](auto &self, const Index &from, int64_t level) -> Values {
    if (level == 0)
      return sumBox(from);
    int64_t step = 1;
    for (int64_t below = 1; below < level; ++below)
      step *= model.fanIn;
    Extent span =
        level == model.treeLevels() ? most : Extent(step * model.fanIn);
    return loop(minimum(span, end - from), step, identities,
                [&](const Index &done, Values sums) {
                  Values parts = self(self, from + done, level - 1);
                  for (auto [sum, part] : llvm::zip_equal(sums, parts))
                    sum = join(sum, part);
                  return sums;
                });
  };
  Values sums = subtree(subtree, first, model.treeLevels());
  if (op.isContraction())
    for (Value &sum : sums)
      sum = join(sum, identities.front());
  return sums;
}
