// `dlc.random` as integer arithmetic in a map.
#include "Exponentials.h"
#include "Lowering.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace dlc;

using Words = std::array<Scalar, 4>;

/// The low word, then the high one.
static std::pair<Scalar, Scalar> split(Scalar wide) {
  Type word = wide.builder().getIntegerType(32, /*isSigned=*/false);
  return {wide.convert(word), (wide.unsignedBits() >> 32).convert(word)};
}

/// As two products, for which every target has an instruction of 32-bit lanes.
static std::pair<Scalar, Scalar> multiplyWide(Scalar a, uint32_t b) {
  return {a * b, split(a.convert(a.builder().getI64Type()) * b).second};
}

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
static Words philox(Scalar key, Scalar stream, Scalar block) {
  auto [key0, key1] = split(key);
  auto [block0, block1] = split(block);
  auto [stream0, stream1] = split(stream);
  Words x = {block0, block1, stream0, stream1};
  for (uint32_t round = 0; round < 10; ++round) {
    auto [low0, high0] = multiplyWide(x[0], 0xd2511f53);
    auto [low1, high1] = multiplyWide(x[2], 0xcd9e8d57);
    x = {high1 ^ x[1] ^ (key0 + round * 0x9e3779b9), low1,
         high0 ^ x[3] ^ (key1 + round * 0xbb67ae85), low0};
  }
  return x;
}

/// The top `count` bits as a whole number. Signed conversion is the fast one.
static Scalar topBits(Scalar bits, int count, Type to) {
  return (bits >> (bits.width() - count)).signedBits().convert(to);
}

static Scalar uniform(Scalar bits, Type type) {
  int precision = type.isF32() ? 24 : 53;
  return topBits(bits, precision, type) * std::ldexp(1.0, -precision);
}

/// The Taylor coefficients of cos (from power 0) or sin (from 1), in x^2.
static SmallVector<double> taylorTerms(int power, int count) {
  SmallVector<double> terms{1};
  for (; std::ssize(terms) < count; power += 2)
    terms.push_back(-terms.back() / ((power + 1) * (power + 2)));
  return terms;
}

/// Box and Muller's transform, with an angle that needs no reduction: it lies
/// in a quarter of the circle, and two further bits choose the quarter.
static std::array<Scalar, 2> normalPair(Scalar first, Scalar second,
                                        Type type) {
  int width = static_cast<int>(first.width());
  // In (0, 1], so its logarithm is finite.
  Scalar level = fma(topBits(first, width - 1, type),
                     std::ldexp(1.0, 1 - width), std::ldexp(1.0, -width));
  Scalar radius = sqrt(logOfNormal(level) * -2);

  Scalar angle = (second.signedBits() >> 2).convert(type) *
                 std::ldexp(std::numbers::pi, 1 - width);
  Scalar square = angle * angle;
  int terms = type.isF32() ? 5 : 9;
  Scalar cosine = polynomial(square, taylorTerms(0, terms));
  Scalar across = radius * polynomial(square, taylorTerms(1, terms)) * angle;
  Scalar along = ((radius * cosine).unsignedBits() ^ (second << (width - 1)))
                     .bitcast(type);
  Scalar swapped = (second & 2) != 0;
  return {select(swapped, across, along), select(swapped, along, across)};
}

/// The elements that one block of the generator gives.
static SmallVector<Scalar> draw(RandomOp random, const Words &words) {
  Type type = random.getType().getElementType();
  SmallVector<Scalar> values(words.begin(), words.end());
  if (type.isF64()) {
    Type wide = words[0].builder().getIntegerType(64, /*isSigned=*/false);
    values = {words[0].convert(wide) | (words[1].convert(wide) << 32),
              words[2].convert(wide) | (words[3].convert(wide) << 32)};
  }
  if (random.getDistribution() == Distribution::Uniform)
    for (Scalar &value : values)
      value = uniform(value, type);
  if (random.getDistribution() == Distribution::Normal)
    for (size_t i = 0; i < values.size(); i += 2)
      llvm::copy(normalPair(values[i], values[i + 1], type), &values[i]);
  return values;
}

namespace {

/// Builds the map of one random op.
class Generator {
public:
  Generator(Emitter &builder, RandomOp random)
      : builder(builder), random(random), type(random.getType()),
        perBlock(16 / elementBytes(type.getElementType())) {
    if (random.getPerSample())
      perSample = product(shapeOf(type).drop_front());
  }

  Value build() {
    Shape shape = shapeOf(type);
    if (!surely::multipleOf(perSample, perBlock) || shape.empty())
      return elementByElement();
    // Whole blocks to a row keep the shape, so that consumers can be fused.
    if (surely::multipleOf(shape.back(), perBlock))
      return blockByBlock(shape);
    return reshape(builder, blockByBlock(product(shape)), shape);
  }

private:
  Scalar argument(MapBuilder &map, RunArgument which) {
    auto scalar = RankedTensorType::get({}, builder.getI64Type());
    return map.read(RunArgumentOp::create(builder, scalar, which));
  }

  /// The row-major index in `loops`, after the samples that come before.
  Scalar position(MapBuilder &map, Extents loops, Extent pointsPerSample) {
    Scalar index = map.constant(builder.getI64Type(), 0);
    for (size_t loop = 0; loop < loops.size(); ++loop)
      index = index * map.extent(loops[loop]) + map.index(loop);
    if (pointsPerSample != 0)
      index = index + argument(map, RunArgument::FirstSample) *
                          map.extent(pointsPerSample);
    return index.unsignedBits();
  }

  SmallVector<Scalar> drawBlock(MapBuilder &map, Scalar block) {
    Scalar key = argument(map, RunArgument::Seed) ^ random.getSalt();
    if (std::optional<Shape> iterations = random.getIterations()) {
      Scalar mixed = map.constant(builder.getI64Type(), 0);
      for (Extent index : *iterations)
        mixed = (mixed + map.extent(index + 1)) * int64_t(0x9e3779b97f4a7c15);
      key = key ^ mixed;
    }
    Scalar stream =
        argument(map, RunArgument::Step) + (random.getNumber() << 44);
    return draw(random, philox(key, stream, block));
  }

  Value blockByBlock(Extents shape) {
    Shape loops(shape);
    loops.back() = ceilDiv(loops.back(), perBlock);
    MapBuilder map = MapBuilder::interleaving(builder, withShape(type, shape),
                                              loops, perBlock, perBlock);
    return map.yield(
        drawBlock(map, position(map, loops, floorDiv(perSample, perBlock))));
  }

  /// Only the run knows where in a block the first sample starts.
  Value elementByElement() {
    MapBuilder map(builder, type);
    Scalar index = position(map, shapeOf(type), perSample);
    SmallVector<Scalar> values =
        drawBlock(map, index >> llvm::Log2_64(perBlock));
    Scalar slot = (index & (perBlock - 1)).convert(builder.getI32Type());
    Scalar chosen = values.front();
    for (int64_t i = 1; i < perBlock; ++i)
      chosen = select(slot == i, values[i], chosen);
    return map.yield(chosen);
  }

  Emitter &builder;
  RandomOp random;
  RankedTensorType type;
  int64_t perBlock;
  /// Zero if positions do not depend on the first sample.
  Extent perSample;
};

} // namespace

Lowered dlc::lowerRandom(Emitter &builder, Operation *op) {
  auto random = dyn_cast<RandomOp>(op);
  return random ? Generator(builder, random).build() : Value();
}
