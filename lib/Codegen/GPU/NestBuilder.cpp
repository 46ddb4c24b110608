#include "GPU/NestBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// A GPU's registers have 32 bits, so wider indices take twice the registers
/// and instructions. The margin is for tiles that pass the end of a loop.
static unsigned indexBitsFor(const LoopModel &model) {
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
  return fits ? 32 : 64;
}

NestBuilder::NestBuilder(NestOp op, const LoopModel &model)
    : ThreadBuilder(op, indexBitsFor(model)), op(op), model(model) {}

void NestBuilder::place(Point &point, ArrayRef<size_t> loops,
                        const Index &index) {
  auto extents = llvm::map_to_vector(
      loops, [&](size_t loop) { return model.extents[loop]; });
  for (auto [loop, digit] : llvm::zip_equal(loops, delinearize(index, extents)))
    point[loop] = digit;
}

Value NestBuilder::addressAt(const Stream &stream, Point point) {
  Index panels;
  if (stream.panel != 0) {
    Index &column = point[model.vectorLoop];
    panels = quotient(column, stream.panel) * stream.panelStride;
    column = remainder(column, stream.panel);
  }
  return advance(addressOf(stream.source), stream.element,
                 at(stream.offset, point) + panels);
}

Value NestBuilder::narrow(Value mask, const Stream &stream,
                          const Point &point) {
  for (const Bound &bound : stream.bounds)
    mask = both(mask, isBelow(at(bound.index, point), bound.size));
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

Values NestBuilder::termValues(ValueRange wanted, const Point &point,
                               Value mask, Value innerSum) {
  TermSlice slice(wanted);
  IRMapping values;
  if (innerSum)
    values.map(innerSumOf(op).getResult(), innerSum);
  for (unsigned number : slice.terms) {
    const Stream &term = model.terms[number];
    values.map(
        op.getTerm().getArgument(number),
        load(term, point, mask,
             term.element == identity().getType() ? identity() : TypedAttr()));
  }
  return evaluate(slice, wanted, values);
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
