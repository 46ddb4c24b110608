// Bytes of a panel that hold only 2, 4, 5 or 6 bits are joined along the sum:
//   before:  over [64]  term(x[k], w[k]) yields x, w
//   after:   over [32]  term(x[2 * k], x[2 * k + 1], w[k])
//                       yields x0, w & 15, x1, w >> 4
#include "Common/Copies.h"
#include "Common/Factors.h"
#include "Common/Inlining.h"
#include "Common/Tables.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Constants.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

namespace dlc {
#define GEN_PASS_DEF_PACKBITS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// How the numbers of `count` neighbouring steps lie in `rows` bytes. Those of
/// 5 or 6 bits keep their low 4 in pairs, and the rest in the last byte.
struct Fields {
  int bits;
  bool areSigned;

  int lowBits() const { return std::min(bits, 4); }
  int highBits() const { return bits - lowBits(); }
  int count() const { return 8 / (highBits() != 0 ? highBits() : bits); }
  int rows() const { return count() * bits / 8; }
  int lowRow(int field) const { return field * lowBits() / 8; }
  int lowShift(int field) const { return field * lowBits() % 8; }
};

int maskOf(int bits) { return (1 << bits) - 1; }

std::optional<Fields> fieldsFor(NestOp op, ConstantOp panel) {
  auto [lowest, highest] = byteRange(panel, /*areUnsigned=*/false);
  Extent steps = op.getOver().back();
  int64_t block = op.getOrderAttr().getBlock().asArrayRef().back();
  for (Fields fields : {Fields{2, lowest < 0}, Fields{4, lowest < 0},
                        Fields{5, false}, Fields{6, false}}) {
    int least = fields.areSigned ? -(1 << (fields.bits - 1)) : 0;
    if (lowest >= least && highest <= least + maskOf(fields.bits) &&
        surely::multipleOf(steps, fields.count()) &&
        (block % fields.count() == 0 || surely::atLeast(block, steps)))
      return fields;
  }
  return std::nullopt;
}

/// Adds `bits` bits of each of `from`, from bit `first` on, to `to` at `shift`.
void deposit(ArrayRef<char> from, int first, int bits, int shift,
             char *__restrict to) {
  for (char byte : from) {
    *to = char(*to | (byte >> first & maskOf(bits)) << shift);
    ++to;
  }
}

/// The innermost loop of the sum is the axis before the last.
ElementsAttr joinRows(ConstantOp panel, Fields fields) {
  Shape shape = shapeOf(panel);
  size_t rowBytes =
      shape.back().fixed() * elementBytes(panel.getType().getElementType());
  shape.end()[-2] = floorDiv(shape.end()[-2], fields.count()) * fields.rows();
  SmallVector<char> storage;
  ArrayRef<char> from = constantBytes(panel.getValue(), storage);
  return makeConstant(
      withShape(panel.getType(), shape), [&](MutableArrayRef<char> bytes) {
        llvm::fill(bytes, 0);
        for (char *to = bytes.data(); !from.empty();
             to += fields.rows() * rowBytes)
          for (int field : llvm::seq(fields.count())) {
            ArrayRef<char> row = from.take_front(rowBytes);
            from = from.drop_front(rowBytes);
            deposit(row, 0, fields.lowBits(), fields.lowShift(field),
                    to + fields.lowRow(field) * rowBytes);
            if (int bits = fields.highBits())
              deposit(row, fields.lowBits(), bits, field * bits,
                      to + (fields.rows() - 1) * rowBytes);
          }
      });
}

/// Field number `field` of each byte of a word, from the word's `rows`.
Value extract(ImplicitLocOpBuilder &builder, ValueRange rows, Fields fields,
              int field) {
  auto number = [&](Type type, int64_t value) -> Value {
    if (auto vector = dyn_cast<VectorType>(type))
      return arith::ConstantOp::create(
          builder, DenseElementsAttr::get(vector, int8_t(value)));
    return arith::ConstantIntOp::create(builder, type, value);
  };
  Value low = rows[fields.lowRow(field)];
  Type type = low.getType();
  auto move = [&](Value word, int bits, int from, int to) -> Value {
    if (from < to)
      word = arith::ShLIOp::create(builder, word, number(type, to - from));
    else
      word = arith::ShRUIOp::create(builder, word, number(type, from - to));
    APInt masks = APInt::getSplat(type.getIntOrFloatBitWidth(),
                                  APInt(8, maskOf(bits) << to));
    return arith::AndIOp::create(builder, word,
                                 number(type, masks.getSExtValue()));
  };
  if (!fields.areSigned) {
    Value value = move(low, fields.lowBits(), fields.lowShift(field), 0);
    if (int bits = fields.highBits())
      value = arith::OrIOp::create(
          builder, value,
          move(rows.back(), bits, field * bits, fields.lowBits()));
    return value;
  }
  auto signExtend = [&](Value bytes) -> Value {
    Value top = arith::ShLIOp::create(
        builder, bytes, number(bytes.getType(), 8 - (field + 1) * fields.bits));
    return arith::ShRSIOp::create(builder, top,
                                  number(bytes.getType(), 8 - fields.bits));
  };
  return type.isInteger(8) ? signExtend(low)
                           : onBytes(builder, low, signExtend);
}

Value findInRows(LookUp &lookUp, Fields fields) {
  ImplicitLocOpBuilder &builder = lookUp.builder;
  Value &step = lookUp.indices.end()[-2];
  Value wanted = lookUp.remainder(step, fields.count());
  Value first =
      arith::MulIOp::create(builder, lookUp.quotient(step, fields.count()),
                            lookUp.number(fields.rows()));
  SmallVector<Value> rows;
  for (int row : llvm::seq(fields.rows())) {
    step = arith::AddIOp::create(builder, first, lookUp.number(row));
    rows.push_back(lookUp.read(lookUp.indices));
  }
  Value found = extract(builder, rows, fields, 0);
  for (int field : llvm::seq(1, fields.count())) {
    Value isWanted = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                                           wanted, lookUp.number(field));
    found = arith::SelectOp::create(
        builder, isWanted, extract(builder, rows, fields, field), found);
  }
  return found;
}

void packBits(NestOp op, unsigned packed, Fields fields) {
  Nest nest = Nest::of(op);
  Block &term = op.getTerm().front();
  Operation *products = productsOf(op);
  TermSlice slice(products->getOperands());
  ImplicitLocOpBuilder inside(op.getLoc(), products);
  OpBuilder builder(op);
  auto panel = nest.terms[packed].source.getDefiningOp<ConstantOp>();
  Value joined = derivedConstant(builder, panel, joinRows(panel, fields));
  SmallVector<Value> rows, factors;
  for (int row : llvm::seq(fields.rows())) {
    Access access = nest.terms[packed];
    access.source = joined;
    access.map.axes.end()[-2].steps.back() = fields.rows();
    access.map.axes.end()[-2].offset = row;
    nest.terms.push_back(access);
    rows.push_back(
        term.addArgument(term.getArgument(packed).getType(), op.getLoc()));
  }
  for (int field : llvm::seq(fields.count())) {
    IRMapping copies;
    for (unsigned number : slice.terms) {
      BlockArgument argument = term.getArgument(number);
      if (number == packed) {
        copies.map(argument, extract(inside, rows, fields, field));
        continue;
      }
      Access access = nest.terms[number];
      for (LinearIndex &index : access.map.axes) {
        index.offset += field * index.steps.back();
        index.steps.back() *= fields.count();
      }
      nest.terms.push_back(access);
      copies.map(argument, term.addArgument(argument.getType(), op.getLoc()));
    }
    for (Operation *decoding : slice.ops)
      inside.clone(*decoding, copies);
    for (Value factor : products->getOperands())
      factors.push_back(copies.lookup(factor));
  }
  products->setOperands(factors);
  for (Operation *decoding : llvm::reverse(slice.ops))
    if (decoding->use_empty())
      decoding->erase();

  nest.over.back() = floorDiv(nest.over.back(), fields.count());
  OrderAttr order = op.getOrderAttr();
  Numbers block(order.getBlock().asArrayRef());
  block.back() = ceilDiv(block.back(), fields.count());
  op.setOrderAttr(OrderAttr::get(op.getContext(),
                                 builder.getDenseI64ArrayAttr(block),
                                 order.getFanIn(), order.getLanes()));
  storePruned(nest, op);
  retire(panel, joined,
         [&](LookUp &lookUp) { return findInRows(lookUp, fields); });
}

void packBits(NestOp op) {
  Nest nest = Nest::of(op);
  for (unsigned number : TermSlice(productsOf(op)->getOperands()).terms) {
    const Access &term = nest.terms[number];
    auto panel = term.source.getDefiningOp<ConstantOp>();
    if (!panel || term.panel == 0 || !term.dependsOn(term.map.loopCount - 1) ||
        !(op.getDot() || elementBytes(panel.getType().getElementType()) == 1) ||
        panel.getType().getElementType().isInteger(1))
      continue;
    if (std::optional<Fields> fields = fieldsFor(op, panel))
      return packBits(op, number, *fields);
  }
}

struct PackBits : dlc::impl::PackBitsBase<PackBits> {
  void runOnOperation() override {
    for (NestOp op : nestsOf(getOperation()))
      if (op.isContraction())
        packBits(op);
  }
};

} // namespace
