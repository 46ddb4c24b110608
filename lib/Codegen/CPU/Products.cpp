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

static bool takesTwoRegisters(KernelBuilder &b, VectorType words) {
  return words.getNumElements() == 16 && b.target.x86Level < 4;
}

/// Multiplies parts of `bits` bits, and adds neighbours into parts twice as
/// wide.
static Value multiplyPairs(KernelBuilder &b, Value lhs, Value rhs,
                           unsigned bits) {
  auto words = cast<VectorType>(lhs.getType());
  int64_t lanes = words.getNumElements();
  bool isWide = lanes == 16;
  if (takesTwoRegisters(b, words)) {
    auto lanesOf = [&](Value x, Value y, int64_t first, int64_t count) {
      return vector::ShuffleOp::create(
          b, x, y, llvm::to_vector(llvm::seq(first, first + count)));
    };
    auto half = [&](int64_t first) {
      return multiplyPairs(b, lanesOf(lhs, lhs, first, 8),
                           lanesOf(rhs, rhs, first, 8), bits);
    };
    Value low = half(0);
    return lanesOf(low, half(8), 0, lanes);
  }
  StringRef name = bits == 8
                       ? isWide ? "avx512.pmaddubs.w.512" : "avx2.pmadd.ub.sw"
                   : isWide ? "avx512.pmaddw.d.512"
                            : "avx2.pmadd.wd";
  return LLVM::BitcastOp::create(
      b, words,
      call(b, "llvm.x86." + name, partsOf(words, 2 * bits),
           {split(b, lhs, bits), split(b, rhs, bits)}));
}

static Value addHalves(KernelBuilder &b, Value words) {
  return multiplyPairs(b, words, b.splat(b.getI32IntegerAttr(0x10001)), 16);
}

static Value dotOnX86(KernelBuilder &b, Dot dot, Value lhs, Value rhs,
                      Value sum) {
  auto type = cast<VectorType>(sum.getType());
  unsigned bits = dot == Dot::Pairs ? 16 : 8;
  if (b.target.dots & Target::MixedBytes)
    return call(b,
                llvm::formatv("llvm.x86.avx512.{0}.{1}",
                              dot == Dot::Pairs ? "vpdpwssd" : "vpdpbusd",
                              32 * type.getNumElements()),
                type, {sum, split(b, lhs, bits), split(b, rhs, bits)});
  Value products = multiplyPairs(b, lhs, rhs, bits);
  if (dot == Dot::UnsignedBySigned)
    products = addHalves(b, products);
  unsigned sumBits = dot == Dot::ShortSums ? 16 : 32;
  Value parts = split(b, sum, sumBits);
  parts = arith::AddIOp::create(b, parts, split(b, products, sumBits));
  sum = LLVM::BitcastOp::create(b, type, parts);
  // LLVM would reassociate the additions, and run out of registers.
  return takesTwoRegisters(b, type) ? sum : b.opaque(sum);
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

Value kernel::finishSum(KernelBuilder &b, std::optional<Dot> dot, Value sum) {
  return dot == Dot::ShortSums ? addHalves(b, sum) : sum;
}
