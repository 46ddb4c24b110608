// Chooses the layers that share a loop over bands, by what they save in traffic
// and what they cost in rows that are computed twice.
#include "CPU/Bands.h"
#include "Common/Layout.h"
#include "Common/Policy.h"
#include "Common/Regions.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Capacities.h"
#include "dlc/Dialect/Program.h"

namespace dlc {
#define GEN_PASS_DEF_SLICEBANDS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// What bands of one width are for.
struct Level {
  /// The size of each dimension that varies, for the estimates.
  int64_t nominalSize;
  /// A tensor is worth keeping whole up to these bytes, if its shape is fixed
  /// and if not.
  int64_t wholeBytes, wholeBytesInRange;
  /// What the two largest parts of a band should take together.
  int64_t bandBytes;
  /// Costs, in bytes that are not stored: of an operation done twice, of a byte
  /// of weights read again, and of a launch.
  double flopCost, weightCost, launchCost;
  /// The rows of a band, over those that it shares with its neighbours.
  int64_t leastRowsPerShared;
  bool isSideBySide;
};

/// Of a range, only maps that have 32 channels for each pixel of the image. The
/// kernels of a band differ by their depth in it, and so take longer to
/// compile.
constexpr Level kMemory = {.nominalSize = 2048,
                           .wholeBytes = 64 << 20,
                           .wholeBytesInRange = (512 << 20) - 1,
                           .bandBytes = 32 << 20,
                           .flopCost = 0.05,
                           .leastRowsPerShared = 8};

/// On Zen 5 these gain 2 to 4% on MobileNetV2 and EfficientNet-B0, and 10% on
/// VGG-11. Banding all that passes the L2 loses up to 3% of that, and bands as
/// large as the L2 cost ResNet-18 5 to 9%.
Level levelOfCache(const Target &target) {
  return {.nominalSize = 256,
          .wholeBytes = int64_t{3} * target.l2Bytes,
          .wholeBytesInRange = int64_t{3} * target.l2Bytes,
          .bandBytes = target.l2Bytes / 2,
          .flopCost = 0.5,
          .weightCost = 0.5,
          .launchCost = 8192,
          .leastRowsPerShared = 4,
          .isSideBySide = true};
}

/// Each weight is fetched for at least four register tiles.
constexpr int64_t kLeastUsesOfWeight = 24;

/// One way to slice the ops from position `first` to `last` of a block.
struct Candidate {
  std::vector<BandLayer> layers;
  size_t first;
  Extent wanted;
  double gain;
};

class BandChooser {
public:
  BandChooser(func::FuncOp function, const Level &level)
      : capacities(function), level(level),
        reserved(writersOfUpdates(function)) {
    for (DefineOp define : function.getOps<DefineOp>())
      defined.insert({define.getDim(), nominal(define.getValue(), function)});
  }

  void slice(Block &block) {
    std::vector<Candidate> chosen = choose(block);
    DenseSet<Operation *> taken;
    for (const Candidate &candidate : chosen)
      for (const BandLayer &layer : candidate.layers)
        taken.insert(layer.op);
    for (Operation &op : block)
      if (isa<ForSlicesOp, SwitchOp, LoopOp>(op) && !taken.contains(&op))
        for (Region &region : op.getRegions())
          if (runs(&region.front().back()))
            slice(region.front());
    for (const auto &[layers, first, wanted, gain] : chosen) {
      SliceSize slices = evenSlices(
          atFullSlices(positionsOf(layers), layers.front().op), wanted);
      slices.isSideBySide = level.isSideBySide;
      sliceBand(layers, slices);
    }
  }

private:
  int64_t nominal(Extent extent, Operation *op) const {
    return atFullSlices(extent, op)
        .substitute([&](DimAttr dim) {
          return defined.lookup_or(
              dim,
              std::clamp(level.nominalSize, dim.getLowest(), dim.getHighest()));
        })
        .fixed();
  }

  bool runs(Operation *op) const { return nominal(oneIfRun(op), op) != 0; }

  int64_t bytesOf(Value tensor, Operation *op) const {
    return nominal(tensorBytes(tensor.getType()), op);
  }

  bool isBulky(Value tensor) const {
    Operation *op = tensor.getDefiningOp();
    return isa_and_present<NestOp, SwitchOp>(op) &&
           bytesOf(tensor, op) > (areFixed(storageShape(tensor))
                                      ? level.wholeBytes
                                      : level.wholeBytesInRange);
  }

  /// The candidates that do not overlap, and that gain the most together.
  std::vector<Candidate> choose(Block &block) const {
    DenseMap<Operation *, size_t> positions;
    std::vector<double> gainBefore{0};
    std::vector<std::optional<Candidate>> bestEnding;
    for (Operation &op : block) {
      positions[&op] = bestEnding.size();
      bestEnding.emplace_back();
      gainBefore.push_back(gainBefore.back());
      forEachBand(&op, [&](ArrayRef<BandLayer> layers) {
        std::optional<Candidate> candidate = weigh(layers);
        if (!candidate)
          return;
        candidate->first =
            positions.at(block.findAncestorOpInBlock(*layers.back().op));
        if (double gain = gainBefore[candidate->first] + candidate->gain;
            gain > gainBefore.back()) {
          gainBefore.back() = gain;
          bestEnding.back() = std::move(candidate);
        }
      });
    }
    std::vector<Candidate> chosen;
    for (size_t end = bestEnding.size(); end > 0;)
      if (std::optional<Candidate> &best = bestEnding[--end]) {
        end = best->first;
        chosen.push_back(std::move(*best));
      }
    return chosen;
  }

  /// A band that neither begins nor ends with a saving is no better than the
  /// one without that end.
  void forEachBand(Operation *last,
                   function_ref<void(ArrayRef<BandLayer>)> visit) const {
    constexpr int64_t kMostRowsOfPosition = 4;
    bool readsBulk = false;
    if (isa<NestOp, SwitchOp>(last) && last->getNumResults() == 1)
      last->walk([&](NestOp nest) {
        readsBulk |= llvm::any_of(nest.getOperands(), [&](Value operand) {
          return operand.getParentBlock() == last->getBlock() &&
                 isBulky(operand);
        });
      });
    if (!readsBulk)
      return;
    // Rows are the outermost axis in memory that has a window.
    for (int64_t axis : layoutOf(last->getResult(0))) {
      bool isFound = false, goesOn = true;
      for (int64_t scale = 1; goesOn && scale <= kMostRowsOfPosition;
           scale *= 2) {
        Band band = Band::endingIn(last, axis, scale, reserved);
        goesOn = band.needsLargerScale;
        ArrayRef<BandLayer> layers = band.layers;
        bool hasWindow = false;
        for (auto [number, layer] : llvm::enumerate(layers)) {
          hasWindow |= layer.hasWindow;
          bool isWhole = number + 1 == layers.size() ||
                         layers[number + 1].op->getBlock() == last->getBlock();
          if (!hasWindow || !isWhole || number == 0)
            continue;
          isFound = true;
          visit(layers.take_front(number + 1));
        }
      }
      if (isFound)
        return;
    }
  }

  /// Of one layer, at the nominal sizes.
  struct Load {
    double flops = 0, weightBytes = 0;
    /// For one step of its loop, how often it uses a weight.
    int64_t usesOfWeight = kLeastUsesOfWeight;
  };

  Load loadOf(const BandLayer &layer) const {
    auto op = cast<NestOp>(layer.op);
    Nest nest = Nest::of(op);
    auto points = double(nominal(product(nest.loops), op));
    Load load{points * double(countArithmetic(op.getBody()) +
                              2 * nominal(product(nest.over), op))};
    for (const Access &term : nest.terms) {
      if (term.dependsOn(layer.loop))
        continue;
      load.weightBytes += double(bytesOf(term.source, op));
      load.usesOfWeight = 1;
      for (auto [loop, extent] : llvm::enumerate(nest.loops))
        if (loop != layer.loop && !term.dependsOn(loop))
          load.usesOfWeight *= std::max<int64_t>(nominal(extent, op), 1);
    }
    return load;
  }

  Extent bytesOfPosition(const BandLayer &layer) const {
    Value result = layer.op->getResult(0);
    Shape shape = storageShape(result);
    shape[layer.axis] = layer.rows.scale;
    return tensorBytes(withShape(result.getType(), shape));
  }

  std::optional<Candidate> weigh(ArrayRef<BandLayer> layers) const {
    Operation *last = layers.front().op;
    double saved = 0, weightBytes = 0, sharedFlops = 0, launches = 0;
    int64_t least = 1;
    SmallVector<Extent> parts;
    for (const BandLayer &layer : layers) {
      Value result = layer.op->getResult(0);
      if (!runs(layer.op))
        continue;
      if (layer.op != last && !isa<YieldOp>(*result.user_begin())) {
        parts.push_back(bytesOfPosition(layer));
        saved += isBulky(result) ? 2 * double(bytesOf(result, last)) : 0;
      }
      if (!isa<NestOp>(layer.op))
        continue;
      Load load = loadOf(layer);
      Reach steps = layer.steps();
      int64_t shared = std::max<int64_t>(steps.end - steps.begin, 0);
      least = std::max(
          {least, ceilDiv(level.leastRowsPerShared * shared, steps.scale),
           ceilDiv(kLeastUsesOfWeight, load.usesOfWeight * steps.scale)});
      sharedFlops += load.flops * double(shared) / double(steps.scale);
      weightBytes += load.weightBytes;
      ++launches;
    }
    llvm::sort(parts, [&](Extent a, Extent b) {
      return nominal(a, last) > nominal(b, last);
    });
    parts.resize(2);
    Extent bytes = max(parts[0] + parts[1], 1);
    // The largest band of the widest rows would be announced.
    if (!capacities.isKnownBeforeRun(bytes))
      bytes = nominal(bytes, last);
    Extent wanted = max(floorDiv(level.bandBytes, bytes), least);
    auto size = double(nominal(wanted, last));
    double count = std::ceil(double(nominal(positionsOf(layers), last)) / size);
    // A band that overflows its cache still lies in a nearer one than the
    // whole.
    if (level.isSideBySide &&
        size * double(nominal(bytes, last)) > 2.0 * double(level.bandBytes))
      saved /= 2;
    double cost = level.flopCost * sharedFlops / size +
                  (count - 1) * (level.launchCost * launches +
                                 (weightBytes > double(level.bandBytes)
                                      ? level.weightCost * weightBytes
                                      : 0));
    if (count < 3 || saved <= cost)
      return std::nullopt;
    return Candidate{layers.vec(), 0, wanted, saved - cost};
  }

  Capacities capacities;
  Level level;
  DenseSet<Operation *> reserved;
  DenseMap<DimAttr, int64_t> defined;
};

struct SliceBands : dlc::impl::SliceBandsBase<SliceBands> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = findTarget(targetName, getOperation());
    if (!target)
      return signalPassFailure();

    for (const Level &level : {kMemory, levelOfCache(*target)})
      BandChooser(getOperation(), level).slice(getOperation().front());
  }
};

} // namespace
