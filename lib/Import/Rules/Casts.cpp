// From one element type to another.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

/// The power of two above, below or nearest to `|x|`. What is past the largest
/// becomes NaN unless it `saturates`.
static Tensor toExponent(Tensor x, Type type, StringRef rounding,
                         bool saturates) {
  constexpr double kOne = 1 << 23, kNan = 255;
  Graph &graph = graphOf(x);
  x = abs(x.to(graph.getF32Type()));
  Tensor bits = x.bitcast(graph.getIntegerType(32, /*isSigned=*/false));
  double carry = rounding == "up"     ? kOne - 1
                 : rounding == "down" ? 0
                                      : kOne / 2;
  // 2^-127, the least, is half of the least exponent of an f32.
  Tensor exponent = where(x <= 0x1p-127, 0, (bits + carry) / kOne);
  exponent = saturates ? min(exponent, kNan - 1) : min(exponent, kNan);
  return where(equal(x, x), exponent, kNan)
      .to(graph.getIntegerType(8, /*isSigned=*/false))
      .bitcast(type);
}

Tensor saturated(Tensor x, Type narrow) {
  double largest =
      APFloat::getLargest(cast<FloatType>(narrow).getFloatSemantics())
          .convertToDouble();
  if (!x.element().isF64())
    x = x.to(graphOf(x).getF32Type());
  return min(max(x, -largest), largest).to(narrow);
}

static Tensor castTo(Node &node, Type type) {
  bool saturates = node.flag("saturate", true);
  StringRef rounding = node.choice("round_mode", {"up", "down", "nearest"});
  Tensor x = node.stored(0);
  if (x.element() == type || !isStorageOnly(type) || elementBytes(type) > 1)
    return settled(x.to(type));
  if (isa<Float8E8M0FNUType>(type))
    return toExponent(x, type, rounding, saturates);
  if (type.isFloat())
    return saturates ? saturated(x, type) : x.to(type);
  // ONNX's own tests wrap a float around, as if it were an integer.
  return (x.isFloat() ? x.to(node.graph().getI32Type()) : x).to(type);
}

static Tensor importCast(Node &node) { return castTo(node, node.type("to")); }

static Tensor importCastLike(Node &node) {
  return castTo(node, node.stored(1).element());
}

static Tensor importBitCast(Node &node) {
  Tensor x = node.stored(0);
  Type type = node.type("to");
  // A bool is stored as a byte.
  Type byte = node.graph().getIntegerType(8, /*isSigned=*/false);
  if (type.isInteger(1) && !x.isBool())
    return x.bitcast(byte).to(type);
  return settled(
      (x.isBool() && !type.isInteger(1) ? x.to(byte) : x).bitcast(type));
}

Rules castRules() {
  return {
      {"BitCast", importBitCast},
      {"Cast", importCast},
      {.op = "CastLike", .import = importCastLike, .typeOnlyInputs = {1}},
  };
}

} // namespace dlc::importer
