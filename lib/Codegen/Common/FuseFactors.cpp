#include "Common/FuseFactors.h"

#include "Common/Factors.h"
#include "Common/Inlining.h"
#include "Common/State.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Enough for an 8-bit float with a zero point and a scale.
constexpr int64_t kMaxDecodingOps = 64;
/// Enough to widen and scale a cache of keys.
constexpr int64_t kMaxStateOps = 8;
constexpr int64_t kMaxInnerTerms = 1 << 15;

bool kernel::isDecoded(Value tensor) {
  auto widthOf = [](Value value) {
    return elementBytes(shapedType(value).getElementType());
  };
  llvm::SetVector<Value> sources;
  sources.insert(tensor);
  int64_t ops = 0;
  bool isNarrow = false, hasState = false;
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *source = sources[next].getDefiningOp();
    auto map = dyn_cast_if_present<NestOp>(source);
    if (isScatteredState(sources[next])) {
      hasState = true;
      continue;
    }
    if (isa_and_present<ConstantOp>(source))
      isNarrow |= widthOf(sources[next]) < widthOf(tensor);
    else if (map && !map.isReduction())
      ops += countArithmetic(map.getBody());
    else if (!isa_and_present<ReshapeOp>(source))
      return false;
    if (ops > kMaxDecodingOps)
      return false;
    sources.insert_range(source->getOperands());
  }
  return hasState ? ops <= kMaxStateOps : isNarrow;
}

/// Whether `sums` can be computed where `read` takes them, each only once.
static bool canBeInner(NestOp sums, const Access &read, Extents extents) {
  Nest nest = Nest::of(sums);
  return sums.isContraction() &&
         sums.getBody().getArgument(0).getType().isInteger(32) &&
         sums->hasOneUse() && nest.over.size() == 1 && nest.over[0].isFixed() &&
         nest.over[0].fixed() <= kMaxInnerTerms &&
         product(nest.loops) == product(extents) && isInside(read, extents) &&
         llvm::none_of(nest.inputs, [](const Access &input) {
           return input.isTable || input.isPosition();
         });
}

bool kernel::inlineInnerSum(NestOp op) {
  if (!op.isContraction() || op.getOrderAttr().getLanes() != 1 ||
      !op.getBody().getArgument(0).getType().isF32())
    return false;
  Nest nest = Nest::of(op);
  for (size_t number : llvm::seq(nest.terms.size())) {
    Access read = nest.terms[number];
    auto sums = read.source.getDefiningOp<NestOp>();
    if (!sums || sums->getBlock() != op->getBlock() ||
        !canBeInner(sums, read, nest.loopsAndOver()))
      continue;
    Nest inner = Nest::of(sums);
    std::optional<LinearMap> loopsOfResult = invertWrites(sums, inner);
    if (!loopsOfResult)
      continue;

    size_t last = read.map.loopCount;
    LinearMap oldLoops = LinearMap::identity(last + 1);
    oldLoops.axes.pop_back();
    for (Access &term : nest.terms)
      term.map = term.map.after(oldLoops);
    LinearMap loops = loopsOfResult->after(read.map).after(oldLoops),
              loopsAndOver = loops;
    loopsAndOver.axes.push_back(LinearIndex::loop(last + 1, last));

    Block &term = op.getTerm().front();
    auto builder = OpBuilder::atBlockBegin(&term);
    IRMapping copies;
    auto take = [&](Region &region, ArrayRef<Access> accesses,
                    const LinearMap &at) {
      for (auto [access, argument] : llvm::zip_equal(
               accesses, region.getArguments().take_back(accesses.size()))) {
        nest.terms.push_back({access.source, access.map.after(at)});
        copies.map(argument,
                   term.addArgument(argument.getType(), argument.getLoc()));
      }
      for (Operation &scalar : region.front().without_terminator())
        builder.clone(scalar, copies);
      return llvm::map_to_vector(
          region.front().back().getOperands(),
          [&](Value value) { return copies.lookup(value); });
    };
    SmallVector<Value> factors =
        take(sums.getTerm(), inner.terms, loopsAndOver);
    copies.map(sums.getBody().getArgument(0),
               InnerSumOp::create(builder, op.getLoc(), builder.getI32Type(),
                                  factors));
    term.getArgument(number).replaceAllUsesWith(
        take(sums.getBody(), inner.inputs, loops).front());

    OrderAttr order = op.getOrderAttr();
    Numbers block(order.getBlock().asArrayRef());
    block.push_back(inner.over[0].fixed());
    op.setOrderAttr(OrderAttr::get(op.getContext(),
                                   builder.getDenseI64ArrayAttr(block),
                                   order.getFanIn(), /*lanes=*/1));
    nest.over.push_back(inner.over[0]);
    storePruned(nest, op);
    sums.erase();
    return true;
  }
  return false;
}
