#include "CPU/Products.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

static Value call(KernelBuilder &b, const Twine &name, Type result,
                  ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr(name),
                                       arguments)
      .getResult(0);
}

/// A vector of words as one of their parts.
static VectorType partsOf(Type words, unsigned bits) {
  auto type = cast<VectorType>(words);
  return VectorType::get(type.getNumElements() * 32 / bits,
                         IntegerType::get(type.getContext(), bits),
                         type.getScalableDims());
}

static Value split(KernelBuilder &b, Value words, unsigned bits) {
  return LLVM::BitcastOp::create(b, partsOf(words.getType(), bits), words);
}

static Value dotOnX86(KernelBuilder &b, Dot dot, Value lhs, Value rhs,
                      Value sum) {
  auto type = cast<VectorType>(sum.getType());
  int64_t lanes = type.getNumElements();
  bool isWide = lanes == 16;
  if (isWide && b.target.x86Level < 4) {
    auto lanesOf = [&](Value x, Value y, int64_t first, int64_t count) {
      return vector::ShuffleOp::create(
          b, x, y, llvm::to_vector(llvm::seq(first, first + count)));
    };
    auto half = [&](int64_t first) {
      return dotOnX86(b, dot, lanesOf(lhs, lhs, first, 8),
                      lanesOf(rhs, rhs, first, 8), lanesOf(sum, sum, first, 8));
    };
    Value low = half(0);
    return lanesOf(low, half(8), 0, lanes);
  }
  unsigned bits = dot == Dot::Pairs ? 16 : 8;
  Values factors{split(b, lhs, bits), split(b, rhs, bits)};
  if (b.target.dots & Target::MixedBytes)
    return call(b,
                llvm::formatv("llvm.x86.avx512.{0}.{1}",
                              dot == Dot::Pairs ? "vpdpwssd" : "vpdpbusd",
                              32 * lanes),
                type, {sum, factors[0], factors[1]});
  if (dot != Dot::Pairs) {
    VectorType halves = partsOf(type, 16);
    factors = {call(b,
                    isWide ? "llvm.x86.avx512.pmaddubs.w.512"
                           : "llvm.x86.avx2.pmadd.ub.sw",
                    halves, factors),
               b.constant(DenseElementsAttr::get(halves, int16_t{1}))};
  }
  // LLVM would reassociate the additions, and run out of registers.
  return b.opaque(arith::AddIOp::create(
      b, sum,
      call(b,
           isWide ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd",
           type, factors)));
}

static Value dotOnArm(KernelBuilder &b, Dot dot, Value lhs, Value rhs,
                      Value sum) {
  if (needsCorrection(b.target, dot)) {
    lhs = arith::XOrIOp::create(
        b, lhs, b.splat(b.getI32IntegerAttr(int32_t(0x80808080))));
    dot = Dot::Signed;
  }
  StringRef name = dot == Dot::Signed     ? "sdot"
                   : dot == Dot::Unsigned ? "udot"
                                          : "usdot";
  Type type = sum.getType();
  if (!b.target.usesSve)
    return call(b, "llvm.aarch64.neon." + name, type,
                {sum, split(b, lhs, 8), split(b, rhs, 8)});
  // SVE's intrinsics take scalable vectors, also where the length is fixed.
  auto scalable = VectorType::get(4, b.getI32Type(), true);
  if (type != scalable)
    for (Value *operand : {&lhs, &rhs, &sum})
      *operand = LLVM::vector_insert::create(
          b, LLVM::PoisonOp::create(b, scalable), *operand, 0);
  sum = call(b, "llvm.aarch64.sve." + name, scalable,
             {sum, split(b, lhs, 8), split(b, rhs, 8)});
  return type == scalable ? sum : LLVM::vector_extract::create(b, type, sum, 0);
}

bool kernel::needsCorrection(const Target &target, std::optional<Dot> dot) {
  return dot == Dot::UnsignedBySigned && target.dots == Target::LikeBytes;
}

Value kernel::multiplyAdd(KernelBuilder &b, std::optional<Dot> dot, Value lhs,
                          Value rhs, Value sum) {
  if (isa<FloatType>(getElementTypeOrSelf(sum)))
    return math::FmaOp::create(b, lhs, rhs, sum);
  if (!dot)
    return arith::AddIOp::create(b, sum, arith::MulIOp::create(b, lhs, rhs));
  return b.target.arch == Target::Arch::X86 ? dotOnX86(b, *dot, lhs, rhs, sum)
                                            : dotOnArm(b, *dot, lhs, rhs, sum);
}
