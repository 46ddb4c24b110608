// A product of bytes becomes one of words:
//   before:  over [64]  reads x[m, k], w[k, n]
//   after:   over [16]  reads x[m, 4 * k] as an i32, words[n, k]  {dot = u8_s8}
#include "Common/Copies.h"
#include "Common/Factors.h"
#include "Common/Layout.h"
#include "Common/Policy.h"
#include "Common/Tables.h"
#include "dlc/Codegen/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/MapVector.h"

namespace dlc {
#define GEN_PASS_DEF_GROUPTERMS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// As long as a chain of floats, whose panels have as many bytes.
constexpr int64_t kChainWords = 256;
constexpr int64_t kWordBytes = 4;

/// A byte of a term, extended to 32 bits.
struct Factor {
  static std::optional<Factor> of(Value value) {
    Operation *extension = value.getDefiningOp();
    if (!isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(extension) ||
        !extension->hasOneUse())
      return std::nullopt;
    auto byte = dyn_cast<BlockArgument>(extension->getOperand(0));
    if (!byte || !byte.getType().isInteger(8) || !byte.hasOneUse())
      return std::nullopt;
    return Factor{extension, byte, isa<arith::ExtUIOp>(extension)};
  }

  Operation *extension;
  BlockArgument byte;
  bool isUnsigned;
};

/// Whether a concatenation could move `tensor` off the boundaries of words.
bool mayBeShifted(Value tensor, size_t axis) {
  return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
    if (auto concat = dyn_cast<ConcatOp>(user))
      return mayBeShifted(concat, axis) ||
             llvm::any_of(concat.getInputs(), [&](Value part) {
               return !surely::multipleOf(shapeOf(part)[axis], kWordBytes);
             });
    return isa<ChooseOp, YieldOp>(user);
  });
}

class Grouper {
public:
  Grouper(NestOp op, const Target &target, std::array<Factor, 2> factors)
      : op(op), nest(Nest::of(op)), target(target), builder(op),
        factors(factors), vectorLoop(op.getVectorLoopAttr().getInt()),
        last(nest.loopsAndOver().size() - 1) {}

  void run() {
    if (factors[1].isUnsigned && !factors[0].isUnsigned)
      std::swap(factors[0], factors[1]);
    Dot dot = chooseDot();
    group = dot == Dot::Pairs ? 2 : 4;
    if (!llvm::all_of(
            factors, [&](Factor factor) { return canGroup(termOf(factor)); }) ||
        !regroupOrder())
      return;
    productsOf(op)->setOperands({asWord(factors[0]), asWord(factors[1])});
    nest.over.back() = ceilDiv(nest.over.back(), group);
    nest.storeIn(op);
    op.setDot(dot);
    for (Factor factor : factors)
      factor.extension->erase();
    for (const auto &[constant, words] : grouped)
      retire(constant, words.constant, [&, axis = words.axis](LookUp &lookUp) {
        return findInWords(lookUp, axis);
      });
  }

private:
  Value findInWords(LookUp &lookUp, size_t axis) const {
    ImplicitLocOpBuilder &inside = lookUp.builder;
    Value index = lookUp.indices[axis];
    lookUp.indices.erase(lookUp.indices.begin() + axis);
    lookUp.indices.push_back(lookUp.quotient(index, group));
    Value word = lookUp.read(lookUp.indices);
    Value bits = arith::MulIOp::create(inside, lookUp.remainder(index, group),
                                       lookUp.number(CHAR_BIT));
    return arith::TruncIOp::create(
        inside, inside.getI8Type(),
        arith::ShRUIOp::create(
            inside, word,
            arith::TruncIOp::create(inside, word.getType(), bits)));
  }

  Access &termOf(Factor factor) {
    return nest.terms[factor.byte.getArgNumber()];
  }

  int largestMagnitude(Factor factor) {
    auto constant = termOf(factor).source.getDefiningOp<ConstantOp>();
    if (!constant)
      return factor.isUnsigned ? UINT8_MAX : -INT8_MIN;
    auto [lowest, highest] = byteRange(constant, factor.isUnsigned);
    return std::max(-lowest, highest);
  }

  Dot chooseDot() {
    if (factors[0].isUnsigned == factors[1].isUnsigned)
      return !(target.dots & Target::LikeBytes) ? Dot::Pairs
             : factors[0].isUnsigned            ? Dot::Unsigned
                                                : Dot::Signed;
    if (target.dots & Target::MixedBytes)
      return Dot::UnsignedBySigned;
    int unsignedMost = largestMagnitude(factors[0]);
    if (target.dots & Target::LikeBytes)
      return unsignedMost <= INT8_MAX ? Dot::Signed : Dot::UnsignedBySigned;
    // x86 adds two such products in 16 bits, and would saturate.
    int64_t fitting =
        INT16_MAX /
        std::max(2 * unsignedMost * largestMagnitude(factors[1]), 1);
    if (innerSumOf(op) && surely::atMost(nest.over.back(), 4 * fitting))
      return Dot::ShortSums;
    return fitting > 0 ? Dot::UnsignedBySigned : Dot::Pairs;
  }

  /// The terms of a word must be neighbours on one axis, and any that fill it
  /// up must be out of bounds.
  bool canGroup(const Access &term) const {
    std::optional<size_t> axis = axisWalkedBy(term.map, last);
    if (!axis)
      return false;
    LinearIndex index = term.map.axes[*axis];
    index.steps[last] = 0;
    if (index == LinearIndex::constant(last + 1, 0) &&
        shapeOf(term.source)[*axis] == nest.over.back())
      return true;
    return areWhole(index.steps) && areWhole({index.offset, nest.over.back()});
  }

  bool areWhole(Extents counts) const {
    return llvm::all_of(
        counts, [&](Extent count) { return surely::multipleOf(count, group); });
  }

  /// The sum is exact, so only its parts, if it has any, must stay as they are.
  bool regroupOrder() {
    OrderAttr order = op.getOrderAttr();
    Shape over = nest.over;
    over.back() = ceilDiv(over.back(), group);
    if (!op.getPartBlocks() && !innerSumOf(op)) {
      op.setOrderAttr(orderOfChains(op.getContext(), over, kChainWords,
                                    kMaxElements, /*lanes=*/1));
      return true;
    }
    Numbers block(order.getBlock().asArrayRef());
    if (block.back() % group != 0 &&
        !surely::atLeast(block.back(), nest.over.back()))
      return false;
    block.back() = ceilDiv(block.back(), group);
    op.setOrderAttr(OrderAttr::get(op.getContext(),
                                   builder.getDenseI64ArrayAttr(block),
                                   order.getFanIn(), /*lanes=*/1));
    return true;
  }

  /// Rewrites the factor's term, and returns its word.
  Value asWord(Factor factor) {
    Access &term = termOf(factor);
    auto constant = term.source.getDefiningOp<ConstantOp>();
    size_t axis = axisWalkedBy(term.map, last).value_or(0);
    // Weights stay bytes, and one extension serves all the rows of a tile.
    bool extendsLater = group == 2 && constant;
    Type word = builder.getIntegerType(extendsLater ? 16 : 32);
    if (constant) {
      groupConstant(term, axis, word);
    } else {
      if (group == 2)
        widen(term, factor.isUnsigned);
      groupTensor(term, axis);
    }
    factor.byte.setType(word);
    if (!extendsLater)
      return factor.byte;
    OpBuilder inside(factor.extension);
    return onBytes(inside, factor.byte, [&](Value bytes) {
      return extend(inside, bytes, VectorType::get(2, inside.getI16Type()),
                    factor.isUnsigned);
    });
  }

  void countWords(LinearIndex &index) const {
    for (Extent &step : MutableArrayRef<Extent>(index.steps).drop_back())
      step = floorDiv(step, group);
    index.offset = floorDiv(index.offset, group);
  }

  void groupConstant(Access &term, size_t axis, Type word) {
    auto constant = term.source.getDefiningOp<ConstantOp>();
    Shape shape = shapeOf(term.source);
    LinearMap original = LinearMap::identity(shape.size());
    auto moveToBack = [&](auto &list) {
      std::rotate(list.begin() + axis, list.begin() + axis + 1, list.end());
    };
    moveToBack(shape);
    moveToBack(term.map.axes);
    for (LinearIndex &index : original.axes)
      moveToBack(index.steps);
    Shape words = shape;
    words.back() = ceilDiv(shape.back(), group);
    shape.back() = words.back() * group;
    term.source = derivedConstant(builder, constant,
                                  copyOfConstant(constant.getValue(), original,
                                                 fixedValues(shape),
                                                 tensorOf(words, word)));
    grouped[constant] = {term.source, axis};
    countWords(term.map.axes.back());
  }

  /// Makes the source 16 bits wide, where it is computed if nothing else reads
  /// it.
  void widen(Access &term, bool isUnsigned) {
    auto producer = term.source.getDefiningOp<NestOp>();
    if (!producer || !term.source.hasOneUse())
      producer = createRelayout(builder, op.getLoc(), term.source,
                                layoutOf(term.source));
    Operation *yield = producer.getBody().front().getTerminator();
    OpBuilder inside(yield);
    for (OpOperand &value : yield->getOpOperands())
      value.set(extend(inside, value.get(), inside.getI16Type(), isUnsigned));
    term.source = producer.getResult();
    term.source.setType(
        withElement(term.source.getType(), inside.getI16Type()));
    // It no longer holds that op's value.
    producer->removeAttr(kPinnedOpAttr);
  }

  bool liesInWords(Value tensor, size_t axis) const {
    Shape strides = stridesOf(tensor);
    Value stored = beforeReshapes(tensor);
    bool isDense = std::exchange(strides[axis], 0) == 1;
    for (auto [stride, extent] : llvm::zip_equal(strides, shapeOf(tensor)))
      if (extent == 1)
        stride = 0;
    return isDense && areWhole(strides) && areWhole(shapeOf(tensor)[axis]) &&
           !mayBeShifted(tensor, axis) &&
           (stored == tensor ||
            llvm::none_of(stored.getUsers(),
                          llvm::IsaPred<ConcatOp, ChooseOp, YieldOp>));
  }

  void groupTensor(Access &term, size_t axis) {
    Shape shape = shapeOf(term.source);
    bool isInPlace = liesInWords(term.source, axis);
    if (isInPlace && !term.dependsOn(vectorLoop)) {
      term.map.axes[axis].steps[last] = group;
      return;
    }
    Extent count = isInPlace ? 1 : min(shape[axis], group);
    shape[axis] = ceilDiv(shape[axis], group);
    Nest words{.loops = shape, .writes = LinearMap::identity(shape.size())};
    for (int64_t part : llvm::seq(count.highest())) {
      LinearMap read = words.writes;
      read.axes[axis].steps[axis] = group;
      read.axes[axis].offset = part;
      words.inputs.push_back({term.source, read});
    }
    NestOp map = words.create(builder, op.getLoc(),
                              tensorOf(shape, builder.getI32Type()));
    joinParts(map, isInPlace
                       ? builder.getI32Type()
                       : scalarType(shapedType(term.source).getElementType()));
    setLayout(map, layoutOf(term.source));
    for (int64_t inner : layoutOf(term.source))
      if (shape[inner].highest() > 1)
        map.setVectorLoop(inner);
    term.source = map.getResult();
    countWords(term.map.axes[axis]);
  }

  static void joinParts(NestOp map, Type part) {
    ImplicitLocOpBuilder inside(map.getLoc(), map.getContext());
    Block *body = inside.createBlock(&map.getBody());
    Type word = inside.getI32Type();
    Value joined;
    for (int64_t number : llvm::seq(std::ssize(map.getInputs()))) {
      Value next = body->addArgument(part, map.getLoc());
      if (part != word)
        next = extend(inside, next, word, /*isUnsigned=*/true);
      if (number > 0)
        next = arith::OrIOp::create(
            inside, joined,
            arith::ShLIOp::create(
                inside, next,
                arith::ConstantIntOp::create(
                    inside, word, number * part.getIntOrFloatBitWidth())));
      joined = next;
    }
    YieldOp::create(inside, joined);
  }

  NestOp op;
  Nest nest;
  const Target &target;
  OpBuilder builder;
  std::array<Factor, 2> factors;
  size_t vectorLoop, last;
  /// The terms in a word.
  int64_t group = 0;
  /// What a constant became, and the axis whose bytes it joins.
  struct Words {
    Value constant;
    size_t axis;
  };
  llvm::MapVector<ConstantOp, Words> grouped;
};

void groupTerms(NestOp op, const Target &target) {
  Operation *products = productsOf(op);
  auto lhs = Factor::of(products->getOperand(0)),
       rhs = Factor::of(products->getOperand(1));
  if (lhs && rhs && target.dots != 0 && op.getVectorLoop() &&
      !op.getPerLane() && op.getOver().back().highest() > 1)
    Grouper(op, target, {*lhs, *rhs}).run();
  // With zeros in the upper half of one factor, a pair is a single product.
  if (!op.getDot() && (target.dots & Target::Pairs) &&
      products->getOperand(0).getType().isInteger(32) &&
      llvm::any_of(products->getOperands(), [](Value factor) {
        return factor.getDefiningOp<arith::ExtUIOp>();
      }))
    op.setDot(Dot::Pairs);
}

struct GroupTerms : dlc::impl::GroupTermsBase<GroupTerms> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();
    for (NestOp op : nestsOf(getOperation()))
      if (op.isContraction())
        groupTerms(op, *target);
  }
};

} // namespace
