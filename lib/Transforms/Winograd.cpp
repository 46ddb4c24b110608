// Winograd's minimal filtering (Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks"): F(m, 3) gets m outputs of a 3-tap filter
// from m + 2 products, by evaluating both polynomials at m + 2 points.
#include "Lowering.h"
#include "Order.h"

#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_WINOGRADPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

namespace {

using Scalars = SmallVector<Scalar, 6>;
using Transform = Scalars (*)(ArrayRef<Scalar>);

constexpr int64_t kTaps = 3;
/// With fewer channels the transforms cost as much as they save.
constexpr int64_t kMinChannels = 32;

/// F(2, 3) at the points 0, 1, -1 and infinity.
struct TwoOutputs {
  /// A transformed weight must serve this many tiles of one sample. Otherwise
  /// fetching the larger weights takes longer than the products saved.
  static constexpr int64_t kMinTiles = 9;

  static Scalars input(ArrayRef<Scalar> d) {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  }
  static Scalars filter(ArrayRef<Scalar> g) {
    Scalar even = g[0] + g[2];
    return {g[0], (even + g[1]) * 0.5, (even - g[1]) * 0.5, g[2]};
  }
  static Scalars output(ArrayRef<Scalar> m) {
    return {m[0] + (m[1] + m[2]), (m[1] - m[2]) + m[3]};
  }
};

/// F(4, 3) at 0, ±a, ±b and infinity. Points on both sides of 1 keep the
/// coefficients near 1, and so round less than the usual 1 and 2. Every
/// coefficient of the input and output transforms is exact.
struct FourOutputs {
  /// With the 16 tiles of a 14x14 map, ResNet-18 gains 0 to 3% over F(2, 3) on
  /// Zen 5, for 2.25 times the weights in those layers.
  static constexpr int64_t kMinTiles = 25;
  static constexpr double kA = 0.75, kB = 1.5;
  static constexpr double kA2 = kA * kA, kB2 = kB * kB;

  static Scalars input(ArrayRef<Scalar> d) {
    auto atEnd = [&](size_t i) {
      return fma(d[i], kA2 * kB2, fma(d[i + 2], -(kA2 + kB2), d[i + 4]));
    };
    Scalars values = {atEnd(0)};
    for (auto [point, other] : {std::pair(kA, kB2), std::pair(kB, kA2)}) {
      Scalar even = fma(d[2], -other, d[4]), odd = fma(d[1], -other, d[3]);
      values.append({fma(odd, point, even), fma(odd, -point, even)});
    }
    values.push_back(atEnd(1));
    return values;
  }
  static Scalars filter(ArrayRef<Scalar> g) {
    Scalars values = {g[0] * (1 / (kA2 * kB2))};
    for (auto [point, other] : {std::pair(kA, kB2), std::pair(kB, kA2)}) {
      double square = point * point;
      double scale = 1 / (2 * square * (square - other));
      Scalar even = fma(g[2], square, g[0]);
      values.append(
          {fma(g[1], point, even) * scale, fma(g[1], -point, even) * scale});
    }
    values.push_back(g[2]);
    return values;
  }
  static Scalars output(ArrayRef<Scalar> m) {
    Scalar evenA = m[1] + m[2], oddA = m[1] - m[2];
    Scalar evenB = m[3] + m[4], oddB = m[3] - m[4];
    return {m[0] + (evenA + evenB), fma(oddA, kA, oddB * kB),
            fma(evenA, kA2, evenB * kB2),
            fma(oddA, kA2 * kA, fma(oddB, kB2 * kB, m[5]))};
  }
};

struct Algorithm {
  int64_t outputs, minTiles;
  Transform input, filter, output;

  template <typename F> static Algorithm of(int64_t outputs) {
    return {outputs, F::kMinTiles, F::input, F::filter, F::output};
  }
  int64_t points() const { return outputs + kTaps - 1; }
  Extent tilesAlong(Extent size) const { return ceilDiv(size, outputs); }

  /// 1 for a map on which it pays, and otherwise 0. On a thinner one, most of
  /// each tile would lie outside.
  Extent paysOn(Extent height, Extent width) const {
    return min(oneIfAtLeast(tilesAlong(height) * tilesAlong(width), minTiles),
               oneIfAtLeast(min(height, width), outputs / 2 + 1));
  }
};

/// Applies `transform` down the columns of a square, then along its rows.
Scalars transformSquare(Transform transform, int64_t size,
                        function_ref<Scalar(int64_t, int64_t)> element) {
  std::vector<Scalars> columns;
  for (int64_t column = 0; column < size; ++column)
    columns.push_back(transform(llvm::map_to_vector<6>(
        llvm::seq(size), [&](int64_t row) { return element(row, column); })));
  Scalars square;
  for (size_t row = 0; row < columns.front().size(); ++row)
    square.append(transform(llvm::map_to_vector<6>(
        columns, [&](const Scalars &column) { return column[row]; })));
  return square;
}

bool suitsWinograd(ConvOp conv) {
  RankedTensorType type = conv.getType();
  SmallVector<int64_t> filter = fixedValues(shapeOf(conv.getWeights()));
  // Quantized weights would grow sixteenfold.
  return type.getRank() == 4 && type.getElementType().isF32() &&
         !conv.getWeights().getDefiningOp<DequantizeOp>() &&
         conv.getGroups() == 1 &&
         std::min(filter[0], filter[1]) >= kMinChannels &&
         llvm::all_of(conv.getWindow(), [](const WindowAxis &axis) {
           return axis.size == kTaps && axis.stride == 1 && axis.dilation == 1;
         });
}

/// Transformed tensors have the two axes of the points first, so that each
/// point is one plain matrix product.
class WinogradConv {
public:
  WinogradConv(ConvOp conv, Algorithm algorithm)
      : conv(conv), algorithm(algorithm), builder(conv.getLoc(), conv),
        points(algorithm.points()), shape(shapeOf(conv.getType())) {}

  Value build() {
    Value input = transformInput(), filter = transformFilter();
    return transformOutput(multiply(input, filter));
  }

private:
  /// Samples, channels, and tiles down and across.
  Shape tileLoops(Extent channels) const {
    return {shape[0], channels, algorithm.tilesAlong(shape[2]),
            algorithm.tilesAlong(shape[3])};
  }

  RankedTensorType transformedType(Extents loops) {
    return withShape(conv.getType(), joined({points, points}, loops));
  }

  /// A map that yields a square of points for each step of `loops`.
  MapBuilder transformMap(Extents loops) {
    LinearMap writes = LinearMap::identity(loops.size() + 2);
    std::rotate(writes.axes.begin(), writes.axes.end() - 2, writes.axes.end());
    return {builder, transformedType(loops), loops, {points, points}, writes};
  }

  Value transformInput() {
    SmallVector<WindowAxis> window = conv.getWindow();
    MapBuilder map = transformMap(tileLoops(shapeOf(conv.getInput())[1]));
    return map.yield(
        transformSquare(algorithm.input, points, [&](int64_t y, int64_t x) {
          LinearMap at = LinearMap::identity(4);
          at.axes[2].steps[2] = at.axes[3].steps[3] = algorithm.outputs;
          at.axes[2].offset = y - window[0].padBefore;
          at.axes[3].offset = x - window[1].padBefore;
          return map.read(conv.getInput(), at);
        }));
  }

  /// In f64, so that each transformed weight is rounded once.
  Value transformFilter() {
    MapBuilder map = transformMap(shapeOf(conv.getWeights()).take_front(2));
    Scalars values =
        transformSquare(algorithm.filter, kTaps, [&](int64_t y, int64_t x) {
          LinearMap at = LinearMap::identity(2);
          at.axes.append(
              {LinearIndex::constant(2, y), LinearIndex::constant(2, x)});
          return map.read(conv.getWeights(), at).convert(builder.getF64Type());
        });
    for (Scalar &value : values)
      value = value.convert(builder.getF32Type());
    return map.yield(values);
  }

  Value multiply(Value input, Value filter) {
    enum Loop : uint8_t { Y, X, N, K, Down, Across, C, Count };
    RankedTensorType type = transformedType(tileLoops(shape[1]));
    Contraction sum{.loops = shapeOf(type),
                    .over = {shapeOf(filter).back()},
                    .lhs = pickLoops(Count, {Y, X, N, C, Down, Across}),
                    .rhs = pickLoops(Count, {Y, X, K, C}),
                    .result = pickLoops(Count, {Y, X, N, K, Down, Across})};
    return sum.build(builder, type, input, filter,
                     contractionOrder(builder.getContext(), sum.over));
  }

  Value transformOutput(Value products) {
    LinearMap writes = pickLoops(6, {0, 1, 4, 5});
    writes.axes[2].steps[2] = writes.axes[3].steps[3] = algorithm.outputs;
    MapBuilder map(builder, conv.getType(), tileLoops(shape[1]),
                   {algorithm.outputs, algorithm.outputs}, writes);
    Scalars values =
        transformSquare(algorithm.output, points, [&](int64_t y, int64_t x) {
          LinearMap at = LinearMap::identity(4);
          at.axes.insert(at.axes.begin(), {LinearIndex::constant(4, y),
                                           LinearIndex::constant(4, x)});
          return map.read(products, at);
        });
    if (Value bias = conv.getBias()) {
      Scalar offset = map.readAlong(bias, 1);
      for (Scalar &value : values)
        value = value + offset;
    }
    return map.yield(values);
  }

  ConvOp conv;
  Algorithm algorithm;
  Emitter builder;
  int64_t points;
  Shape shape;
};

/// The choice reads neither the batch nor anything about the machine. Where it
/// varies with the sizes of a run, the graph holds each form that can be
/// chosen.
void useWinograd(ConvOp conv) {
  // Wherever one of these pays, so does the one before it.
  const std::array algorithms = {Algorithm::of<TwoOutputs>(2),
                                 Algorithm::of<FourOutputs>(4)};
  Shape shape = shapeOf(conv.getType());
  Extent choice;
  for (const Algorithm &algorithm : algorithms)
    choice += algorithm.paysOn(shape[2], shape[3]);

  OpBuilder builder(conv);
  SmallVector<Value> forms;
  for (int64_t form : llvm::seq_inclusive(choice.lowest(), choice.highest()))
    forms.push_back(form == 0
                        ? builder.clone(*conv)->getResult(0)
                        : WinogradConv(conv, algorithms[form - 1]).build());
  conv.replaceAllUsesWith(
      forms.size() == 1
          ? forms.front()
          : ChooseOp::create(builder, conv.getLoc(), conv.getType(),
                             choice - choice.lowest(), forms));
  conv.erase();
}

struct WinogradPass : dlc::impl::WinogradPassBase<WinogradPass> {
  void runOnOperation() override {
    getOperation().walk([](ConvOp conv) {
      if (suitsWinograd(conv))
        useWinograd(conv);
    });
  }
};

} // namespace
