// Each `dlc.dequantize` sinks toward the next `dlc.quantize`, so that the ops
// between them work on integers.
#include "Conversions.h"
#include "FoldConstants.h"
#include "QuantizedProducts.h"

#include "dlc/Dialect/Program.h"
#include "dlc/Transforms/Evaluate.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace dlc {
#define GEN_PASS_DEF_FUSEQUANTIZEDPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

static bool isOrdinary(Tensor scale) {
  return isOrdinaryScale(knownUniform(scale).value_or(0));
}

/// `op` again, on levels in the place of its first operand.
static Tensor repeatOn(Tensor levels, Operation *op) {
  Operation *moved = levels.builder().clone(*op);
  moved->setOperand(0, levels);
  moved->getResult(0).setType(
      withElement(op->getResult(0).getType(), levels.element()));
  return levels.builder().tensor(moved->getResult(0));
}

/// A parameter of `from` as one of its reshaping `to`, or null.
static Tensor reshapeParameter(Tensor parameter, Extents from, Extents to) {
  if (parameter.rank() == 0)
    return parameter;
  for (auto [axis, extent] : llvm::enumerate(parameter.shape()))
    for (int64_t other : axesBetween(0, std::ssize(to)))
      if (extent == parameter.size() && extent == to[other] &&
          product(from.take_front(axis)) == product(to.take_front(other)))
        return parameter.along(other, std::ssize(to));
  return {};
}

///   before:  %y = dlc.transpose (dlc.dequantize %q, %scale, %zero)
///   after:   %y = dlc.dequantize (dlc.transpose %q), %scale, %zero
static Tensor moveLevels(TensorBuilder &builder, Operation *op) {
  auto x = Quantized::behind(builder.tensor(op->getOperand(0)));
  if (!x)
    return {};
  if (auto pool = dyn_cast<MaxPoolOp>(op)) {
    // A window of padding alone is below every level.
    auto meetsInput = [](const WindowAxis &axis) {
      return axis.dilation == 1 &&
             max(axis.padBefore, axis.padAfter).highest() < axis.size;
    };
    if (!isOrdinary(x->scale) || isStorageOnly(x->values.element()) ||
        !llvm::all_of(pool.getWindow(), meetsInput))
      return {};
  }
  for (Tensor *parameter : {&x->scale, &x->zero}) {
    if (isa<ReshapeOp>(op))
      *parameter = reshapeParameter(*parameter, x->values.shape(),
                                    shapeOf(op->getResult(0)));
    else if (auto transpose = dyn_cast<TransposeOp>(op);
             transpose && parameter->rank() > 0)
      *parameter = parameter->transpose(transpose.getPermutation());
    else if (parameter->rank() > 0)
      return {};
    if (!*parameter)
      return {};
  }
  x->values = repeatOn(x->values, op);
  return x->dequantized();
}

/// Only the rows that are picked from a table are decoded.
static Tensor gatherLevels(TensorBuilder &builder, GatherOp gather) {
  auto table = Quantized::behind(builder.tensor(gather.getInput()));
  if (!table)
    return {};
  Tensor indices = builder.tensor(gather.getIndices());
  int64_t axis = gather.getAxisAttr().getInt();
  Extent rows = table->values.dim(axis);
  for (Tensor *part : {&table->values, &table->scale, &table->zero})
    if (part->rank() > 0 && part->dim(axis) == rows)
      *part = part->takeAlong(axis, indices);
  return where((indices >= 0) & (indices < rows), table->dequantized(), 0);
}

/// Signed activations become unsigned ones, which products take as they are.
static Tensor readUnsigned(TensorBuilder &builder, DequantizeOp op) {
  auto flip = op.getInput().getDefiningOp<BitcastOp>();
  if (!flip || !flip.getType().getElementType().isSignlessInteger(8))
    return {};
  Levels bytes =
      asBytes({builder.tensor(op.getInput()), builder.tensor(op.getZero())},
              /*isSigned=*/false);
  return dequantize(bytes.values, builder.tensor(op.getScale()), bytes.zero);
}

/// `quantize`, on the levels behind `x` where that is possible.
static Tensor requantize(Tensor x, Tensor scale, Tensor zero) {
  TensorBuilder &builder = x.builder();
  Operation *source = Value(x).getDefiningOp();
  bool isPerTensor = scale.rank() == 0 && zero.rank() == 0;
  if (auto joint = dyn_cast_if_present<ConcatOp>(source); joint && isPerTensor)
    return concat(llvm::map_to_vector(joint.getInputs(),
                                      [&](Value part) {
                                        return requantize(builder.tensor(part),
                                                          scale, zero);
                                      }),
                  joint.getAxisAttr().getInt());

  // Quantizing keeps the order, so a clamp of numbers can follow it.
  std::function<bool(Value)> clampsSums = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (isa_and_present<DequantizeOp>(op))
      return tensorType(op->getOperand(0)).getElementType().isInteger(32);
    return (isa_and_present<ReluOp>(op) ||
            (isa_and_present<MaxOp, MinOp>(op) &&
             op->getOperand(0).getType() == value.getType() &&
             !std::isnan(knownUniform(builder.tensor(op->getOperand(1)))
                             .value_or(NAN)))) &&
           clampsSums(op->getOperand(0));
  };
  if (isa_and_present<ReluOp, MaxOp, MinOp>(source) && isPerTensor &&
      !isStorageOnly(zero.element()) && isOrdinary(scale) && clampsSums(x)) {
    Tensor levels =
        requantize(builder.tensor(source->getOperand(0)), scale, zero);
    Tensor bound =
        isa<ReluOp>(source)
            ? zero
            : quantize(builder.tensor(source->getOperand(1)), scale, zero);
    return isa<MinOp>(source) ? min(levels, bound) : max(levels, bound);
  }

  std::optional<Quantized> from = Quantized::behind(x);
  if (from && from->values.element().isInteger(32))
    return quantize(dequantize(from->values, from->scale / scale, from->zero),
                    scale.scalar(1), zero);
  auto isSame = [](Tensor a, Tensor b) {
    return knownUniform(a) && knownUniform(a) == knownUniform(b);
  };
  if (from && isPerTensor && from->values.element() == zero.element() &&
      isOrdinary(scale) && isSame(from->scale, scale) &&
      isSame(from->zero, zero))
    return from->values;
  return quantize(x, scale, zero);
}

static Tensor writeUnsigned(TensorBuilder &builder, QuantizeOp op) {
  if (constantSlice(op))
    return {};
  auto parameter = [&](Value value) {
    Tensor given = builder.tensor(value);
    return precomputed(
        given.size() == 1 && given.rank() <= tensorType(op.getInput()).getRank()
            ? given.reshape({})
            : given);
  };
  Tensor x = builder.tensor(op.getInput()), scale = parameter(op.getScale()),
         zero = parameter(op.getZero());
  if (!zero.element().isSignlessInteger(8))
    return requantize(x, scale, zero);
  zero = asBytes({zero, zero}, /*isSigned=*/false).zero;
  return asBytes({requantize(x, scale, zero), zero}, /*isSigned=*/true).values;
}

namespace {
struct FuseQuantized : dlc::impl::FuseQuantizedPassBase<FuseQuantized> {
  void runOnOperation() override {
    QuantizedProducts products;
    bool hasChanged = false;
    for (Block *block : tensorBlocks(getOperation()))
      for (Operation &op : *block) {
        TensorBuilder builder(op.getLoc(), &op);
        Tensor replacement =
            llvm::TypeSwitch<Operation *, Tensor>(&op)
                .Case<ConvOp, GemmOp, AddOp>([&](auto typed) {
                  return products.rewrite(builder, typed);
                })
                .Case<ReshapeOp, TransposeOp, SliceOp, MaxPoolOp>(
                    [&](Operation *move) { return moveLevels(builder, move); })
                .Case([&](GatherOp gather) {
                  return gatherLevels(builder, gather);
                })
                .Case([&](DequantizeOp typed) {
                  return readUnsigned(builder, typed);
                })
                .Case([&](QuantizeOp typed) {
                  return writeUnsigned(builder, typed);
                })
                .Default(Tensor());
        if (replacement)
          op.getResult(0).replaceAllUsesWith(replacement);
        hasChanged |= bool(replacement);
      }
    if (hasChanged)
      eraseUnusedOps(getOperation().front());
  }
};
} // namespace
