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

/// Blocks of whole inner loops and one partial loop, up to `chain` terms each.
static OrderAttr orderOf(MLIRContext *context, Extents over, int64_t chain,
                         int64_t fanIn, int64_t lanes) {
  SmallVector<int64_t> block(over.size(), chain);
  // The block of a lone loop does not depend on its extent.
  if (over.size() > 1) {
    auto extents =
        llvm::map_to_vector(over, [](Extent each) { return each.highest(); });
    extents.back() = llvm::divideCeilSigned(extents.back(), lanes);
    for (size_t loop = over.size(); loop-- > 0; chain /= block[loop])
      block[loop] = std::clamp<int64_t>(extents[loop], 1, chain);
  }
  return OrderAttr::get(context, DenseI64ArrayAttr::get(context, block), fanIn,
                        lanes);
}

OrderAttr dlc::contractionOrder(MLIRContext *context, Extents over,
                                int64_t lanes) {
  return orderOf(context, over, kContractionChain, kContractionFanIn, lanes);
}

OrderAttr dlc::reductionOrder(MLIRContext *context, Extents over,
                              bool hasLanes) {
  return orderOf(context, over, kReductionChain, kReductionFanIn,
                 hasLanes ? kReductionLanes : 1);
}
