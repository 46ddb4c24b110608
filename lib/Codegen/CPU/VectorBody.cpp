#include "CPU/VectorBody.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

static Values lookUp(const IRMapping &vectors, ValueRange scalars) {
  return llvm::map_to_vector<6>(
      scalars, [&](Value scalar) { return vectors.lookup(scalar); });
}

/// x86 has no instruction for a maximum that keeps NaN and orders the zeros,
/// but against a constant, as in relu and clip, one comparison does both.
static Value clampOnX86(KernelBuilder &b, Operation &op,
                        const IRMapping &vectors) {
  bool isMaximum = isa<arith::MaximumFOp>(op);
  if (b.target.arch != Target::Arch::X86 ||
      !(isMaximum || isa<arith::MinimumFOp>(op)))
    return {};
  Value x = op.getOperand(0), bound = op.getOperand(1);
  if (matchPattern(x, m_Constant()))
    std::swap(x, bound);
  APFloat limit(0.0);
  if (!matchPattern(bound, m_ConstantFloat(&limit)) || limit.isNaN())
    return {};
  // The two zeros compare equal, so there the bound must win just if it is the
  // one that the op prefers.
  bool winsTie = limit.isZero() && limit.isNegative() != isMaximum;
  using enum arith::CmpFPredicate;
  auto predicate = isMaximum ? (winsTie ? OLE : OLT) : (winsTie ? OGE : OGT);
  x = vectors.lookup(x);
  bound = vectors.lookup(bound);
  return arith::SelectOp::create(
      b, arith::CmpFOp::create(b, predicate, x, bound), bound, x);
}

/// MLIR's own lowering of this op fails for scalable vectors.
static void multiplyWide(KernelBuilder &b, arith::MulUIExtendedOp op,
                         IRMapping &vectors) {
  unsigned bits = op.getLow().getType().getIntOrFloatBitWidth();
  Type wide = b.getIntegerType(2 * bits);
  Values factors = lookUp(vectors, op.getOperands());
  Type narrow = factors.front().getType();
  for (Value &factor : factors)
    factor = arith::ExtUIOp::create(b, b.vectorOf(wide), factor);
  Value product = arith::MulIOp::create(b, factors[0], factors[1]);
  Value high =
      arith::ShRUIOp::create(b, product, b.splat(b.getIntegerAttr(wide, bits)));
  vectors.map(op.getLow(), arith::TruncIOp::create(b, narrow, product));
  vectors.map(op.getHigh(), arith::TruncIOp::create(b, narrow, high));
}

static void widen(KernelBuilder &b, VectorMemory &memory, Operation &op,
                  const Columns &columns, IRMapping &vectors) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return vectors.map(constant.getResult(), b.splat(constant.getValue()));
  if (auto read = dyn_cast<ReadOp>(op))
    return vectors.map(read.getResult(),
                       memory.lookUp(vectors.lookup(read->getOperand(0)),
                                     lookUp(vectors, read.getIndices()),
                                     columns));
  if (auto product = dyn_cast<arith::MulUIExtendedOp>(op))
    return multiplyWide(b, product, vectors);
  if (Value clamped = clampOnX86(b, op, vectors))
    return vectors.map(op.getResult(0), clamped);
  for (Value result : b.clone(op, vectors)->getResults())
    result.setType(b.vectorOf(result.getType()));
}

void kernel::vectorize(KernelBuilder &builder, VectorMemory &memory,
                       Region &region, MutableArrayRef<VectorCall> calls) {
  std::vector<IRMapping> mappings(calls.size());
  for (auto [call, vectors] : llvm::zip_equal(calls, mappings))
    vectors.map(region.getArguments(), call.values);
  for (Operation &op : region.front().without_terminator())
    for (auto [call, vectors] : llvm::zip_equal(calls, mappings))
      widen(builder, memory, op, call.columns, vectors);
  for (auto [call, vectors] : llvm::zip_equal(calls, mappings))
    call.values =
        lookUp(vectors, region.front().getTerminator()->getOperands());
}

Values kernel::vectorize(KernelBuilder &builder, VectorMemory &memory,
                         const TermSlice &slice, ValueRange wanted,
                         const Columns &columns, IRMapping &vectors) {
  for (Operation *op : slice.ops)
    widen(builder, memory, *op, columns, vectors);
  return lookUp(vectors, wanted);
}
