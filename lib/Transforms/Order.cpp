#include "Order.h"

using namespace mlir;
using namespace dlc;

/// A chain this long hides the cost of storing a register tile.
constexpr int64_t kContractionChain = 256;
constexpr int64_t kContractionFanIn = 32;

/// Terms of a reduction often share a sign, so its error grows faster.
constexpr int64_t kReductionChain = 64;
constexpr int64_t kReductionFanIn = 16;
/// One vector of f32 on the widest target.
constexpr int64_t kReductionLanes = 16;

OrderAttr dlc::contractionOrder(MLIRContext *context, Extents over,
                                int64_t lanes) {
  return orderOfChains(context, over, kContractionChain, kContractionFanIn,
                       lanes);
}

OrderAttr dlc::reductionOrder(MLIRContext *context, Extents over,
                              bool hasLanes) {
  return orderOfChains(context, over, kReductionChain, kReductionFanIn,
                       hasLanes ? kReductionLanes : 1);
}
