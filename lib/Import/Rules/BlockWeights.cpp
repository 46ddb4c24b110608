// Ops on weights of a few bits with a scale for each block.
#include "Rules/Quantization.h"

using namespace mlir;

namespace dlc::importer {

static int64_t bitsOfLevels(Node &node) {
  int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    refuse("bits is {0} but must be 2, 4 or 8", bits);
  return bits;
}

/// The numbers in the bytes of the last axis, those in the low bits first.
static Tensor unpacked(Tensor bytes, int64_t bits) {
  Graph &graph = graphOf(bytes);
  if (!bytes.element().isUnsignedInteger(8))
    refuse("packed levels are uint8, not {0}", bytes.element());
  if (bits == 8)
    return bytes;
  Value shifts = graph.iota(8 / bits).to(bytes.element()) * double(bits);
  return graph.infer<ShiftRightOp>(Value(bytes.unsqueeze(-1)), shifts)
      .to(graph.getIntegerType(bits, /*isSigned=*/false))
      .flatten(bytes.rank() - 1);
}

/// A longer block's sum could wrap around.
constexpr int64_t kMaxBlock = 1 << 15;

/// Once for all the products that take `x`.
static RoundedBlocks roundedOnce(Tensor x, int64_t block) {
  std::optional<RoundedBlocks> fresh;
  auto part = [&](StringRef purpose, Tensor RoundedBlocks::*member) {
    return graphOf(x).remembered(purpose, x, block, [&] {
      return (fresh ? *fresh : fresh.emplace(RoundedBlocks::of(x, block))).*
             member;
    });
  };
  return {part("block levels", &RoundedBlocks::levels),
          part("block scales", &RoundedBlocks::scales),
          part("block sums", &RoundedBlocks::sums)};
}

static Tensor importBlockMatMul(Node &node) {
  Tensor levels = node.stored(1).withRank(3), x = node.input(0);
  Shape shape = levels.shape();
  int64_t block = fixedSize(shape[2], "the size of a block"),
          zero = node.integer("zero_point", 0);
  if (!levels.element().isUnsignedInteger(8) || !x.element().isF32())
    refuse("multiplies f32 by uint8, not {0} by {1}", x.element(),
           levels.element());
  if (block < 1 || block > kMaxBlock || zero < 0 || zero > UINT8_MAX)
    refuse("takes blocks of 1 to {0} levels, and a zero point from 0 to 255",
           kMaxBlock);
  if (x.dim(-1) != shape[1] * block)
    refuse("the weights have rows of {0} but the input of {1}",
           shape[1] * block, x.dim(-1));
  auto byBlock = [&](int index) {
    return fitted(node.input(index), shape.drop_back()).unsqueeze(2);
  };
  return blockProduct(roundedOnce(x, block),
                      {{levels, levels.scalar(double(zero))}, byBlock(2)},
                      node.hasInput(3) ? byBlock(3) : Tensor());
}

static Tensor importMatMulNBits(Node &node) {
  Graph &graph = node.graph();
  int64_t bits = bitsOfLevels(node), block = node.count("block_size");
  Extent depth = node.count("K"), columns = node.count("N"),
         blocks = ceilDiv(depth, block);
  Tensor x = graph.fit(node.input(0), -1, depth);
  if (x.dim(-1) != depth)
    refuse("K is {0} but the input has rows of {1}", depth, x.dim(-1));
  x = x.pad(-1, 0, blocks * block - depth, 0);

  Quantized weights;
  weights.values =
      unpacked(node.stored(1), bits).reshape({columns, blocks, block});
  weights.scale = widened(node.stored(2).reshape({columns, blocks, 1}));
  weights.zero = weights.values.scalar(1 << (bits - 1));
  if (Tensor given = node.optionalInput(3); given && given.isFloat())
    weights.zero = given.reshape({columns, blocks, 1});
  else if (given)
    weights.zero =
        unpacked(given.reshape({columns, ceilDiv(blocks * bits, 8)}), bits)
            .slice(1, 0, blocks)
            .unsqueeze(2);

  constexpr int64_t kBytesLevel = 4;
  Tensor y;
  if (node.integer("accuracy_level", 0) == kBytesLevel &&
      !weights.zero.isFloat() && block <= kMaxBlock && !graph.isTrained()) {
    y = blockProduct(roundedOnce(x, block), weights);
  } else {
    Tensor decoded =
        weights.zero.isFloat()
            ? (weights.values.to(x.element()) - weights.zero) * weights.scale
            : weights.dequantized();
    y = matMul(x, decoded.flatten(1),
               [](Tensor a, Tensor b) { return gemm(a, b, false, true); });
  }
  return node.hasInput(5) ? y + fitted(node.input(5), columns) : y;
}

static Tensor importGatherBlockQuantized(Node &node) {
  Tensor table = node.stored(0), scales = node.stored(2);
  int64_t bits = bitsOfLevels(node), block = node.count("block_size", 128);
  int64_t axis = table.axis(node.integer("quantize_axis", 1)),
          rows = table.axis(node.integer("gather_axis", 0));
  bool isPacked = table.element().isInteger(8);
  if (axis == rows || (isPacked && axis != table.rank() - 1))
    refuse("blocks along axis {0} are not supported with rows along axis {1}",
           axis, rows);
  Tensor indices = fromEnd(node.stored(1), table.dim(rows));
  // The table stays as it is stored, and only its rows are unpacked.
  auto rowsOf = [&](Tensor whole) {
    Tensor picked = whole.take(rows, indices);
    return isPacked && !picked.isFloat() ? unpacked(picked, bits) : picked;
  };
  Tensor levels = rowsOf(table),
         scale = widened(rowsOf(scales.withRank(table.rank())));
  if (axis > rows)
    axis += indices.rank() - 1;
  Extent length = levels.dim(axis), blocks = ceilDiv(length, block);
  Shape shape = levels.shape();
  shape[axis] = blocks;
  Tensor zero =
      node.hasInput(3)
          ? fitted(rowsOf(node.stored(3)).slice(axis, 0, blocks), shape)
                .unsqueeze(axis + 1)
          : levels.scalar(isPacked ? 1 << (bits - 1) : 0);
  levels = levels.pad(axis, 0, blocks * block - length, 0)
               .regroup(axis, 1, {blocks, block});
  return narrowed(
      dequantize(levels, fitted(scale, shape).unsqueeze(axis + 1), zero)
          .regroup(axis, 2, blocks * block)
          .slice(axis, 0, length),
      scales.element());
}

Rules blockWeightRules() {
  return {
      {"com.microsoft.GatherBlockQuantized", importGatherBlockQuantized},
      {"com.microsoft.MatMulNBits", importMatMulNBits},
      {"dlc.BlockMatMul", importBlockMatMul},
  };
}

} // namespace dlc::importer
