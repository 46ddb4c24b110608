#include "Common/FuseFactors.h"

#include "Common/Factors.h"
#include "Common/Inlining.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// Enough for an 8-bit float with a zero point and a scale.
constexpr int64_t kMaxDecodingOps = 64;
constexpr int64_t kMaxInnerTerms = 1 << 15;

bool kernel::isDecoded(Value tensor) {
  auto widthOf = [](Value value) {
    return elementBytes(shapedType(value).getElementType());
  };
  llvm::SetVector<Value> sources;
  sources.insert(tensor);
  int64_t ops = 0;
  bool isNarrow = false;
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *source = sources[next].getDefiningOp();
    auto map = dyn_cast_if_present<NestOp>(source);
    if (isa_and_present<ConstantOp>(source))
      isNarrow |= widthOf(sources[next]) < widthOf(tensor);
    else if (!map || map.isReduction() ||
             (ops += countArithmetic(map.getBody())) > kMaxDecodingOps)
      return false;
    sources.insert_range(source->getOperands());
  }
  return isNarrow;
}

/// The blocks that `term` reads along the last loop of a sum of `count` terms:
/// their axis in the tensor before the reshape.
static std::optional<size_t> axisOfBlocks(const Access &term, Extent count) {
  auto reshape = term.source.getDefiningOp<ReshapeOp>();
  if (!reshape || !isDecoded(reshape.getInput()))
    return std::nullopt;
  Shape from = shapeOf(reshape.getInput()), to = shapeOf(reshape);
  size_t loops = term.map.loopCount;
  for (auto [axis, index] : llvm::enumerate(term.map.axes))
    if (index == LinearIndex::loop(loops, loops - 1) && to[axis] == count &&
        from.size() == to.size() + 1 &&
        from.take_front(axis) == to.take_front(axis) &&
        from.drop_front(axis + 2) == to.drop_front(axis + 1))
      return axis;
  return std::nullopt;
}

bool kernel::splitSumAtBlocks(NestOp op, Nest &nest) {
  if (!op.isContraction() || innerSumOf(op) ||
      op.getOrderAttr().getLanes() != 1)
    return false;
  for (Access &term : nest.terms) {
    std::optional<size_t> axis = axisOfBlocks(term, nest.over.back());
    if (!axis)
      continue;
    auto reshape = term.source.getDefiningOp<ReshapeOp>();
    int64_t size = shapeOf(reshape.getInput())[*axis + 1].fixed();
    OrderAttr order = op.getOrderAttr();
    Numbers block(order.getBlock().asArrayRef());
    int64_t chain = std::min(block.pop_back_val(), nest.over.back().fixed());
    if (chain % size != 0 && size % chain != 0)
      continue;
    block.append({ceilDiv(chain, size), std::min(chain, size)});
    op.setOrderAttr(OrderAttr::get(
        op.getContext(), DenseI64ArrayAttr::get(op.getContext(), block),
        order.getFanIn(), /*lanes=*/1));

    size_t inner = term.map.loopCount;
    LinearMap oldLoops = LinearMap::identity(inner + 1);
    oldLoops.axes.pop_back();
    oldLoops.axes.back().steps[inner - 1] = size;
    oldLoops.axes.back().steps[inner] = 1;
    for (Access &each : nest.terms)
      each.map = each.map.after(oldLoops);
    term.source = reshape.getInput();
    term.map.axes[*axis] = LinearIndex::loop(inner + 1, inner - 1);
    term.map.axes.insert(term.map.axes.begin() + *axis + 1,
                         LinearIndex::loop(inner + 1, inner));
    nest.over.back() = floorDiv(nest.over.back(), size);
    nest.over.push_back(size);
    nest.storeIn(op);
    return true;
  }
  return false;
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

void kernel::inlineInnerSum(NestOp op) {
  if (!op.isContraction() || op.getOrderAttr().getLanes() != 1 ||
      !op.getBody().getArgument(0).getType().isF32())
    return;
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
    return;
  }
}
