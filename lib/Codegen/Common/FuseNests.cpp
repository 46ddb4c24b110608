#include "Common/FuseFactors.h"
#include "Common/Inlining.h"
#include "Common/Layout.h"
#include "Common/Reshapes.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Program.h"
#include "mlir/IR/IRMapping.h"

namespace dlc {
#define GEN_PASS_DEF_FUSENESTS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// These bound the time LLVM takes for one kernel, however long the graph is.
constexpr int64_t kMaxBodyOps = 1024;
constexpr size_t kMaxOperands = 63;
/// A map this cheap is computed again rather than stored. Sweep: within 1%.
constexpr int64_t kMaxRepeatedOps = 2;

bool hasOneUser(Operation *op) { return llvm::all_equal(op->getUsers()); }

/// Whether `copy` leaves in place each axis on which `read` goes out of bounds,
/// so that reading the copy's source goes out of bounds at the same points.
bool keepsPadding(NestOp copy, const LinearMap &loopsOfResult,
                  const Access &read, Extents extents) {
  Access source = Nest::of(copy).inputs.front();
  LinearMap sourceIndex = source.map.after(loopsOfResult);
  Shape shape = shapeOf(read.source);
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (read.map.axes[axis].staysBelow(size, extents))
      continue;
    std::optional<size_t> walked = axisWalkedBy(sourceIndex, axis);
    if (!walked ||
        sourceIndex.axes[*walked] != LinearIndex::loop(shape.size(), axis) ||
        shapeOf(source.source)[*walked] != size)
      return false;
  }
  return true;
}

/// Which maps to compute inside their readers, from the safest to the boldest.
enum class Inline : uint8_t { Copies, SingleUse, Cheap };

bool isWorthInlining(NestOp producer, NestOp consumer, bool isTerm,
                     Extents extents, Inline level) {
  if (countArithmetic(producer.getBody()) == 0 ||
      isDecoded(producer.getResult()))
    return true;
  // A loop would compute again in each iteration what comes from outside.
  if (level == Inline::Copies || (isTerm && consumer.isContraction()) ||
      producer->getBlock() != consumer->getBlock())
    return false;
  // A broadcast, a window or a second read would compute elements again.
  if (llvm::count(consumer.getOperands(), producer.getResult()) > 1)
    return false;
  int64_t size = product(producer.getLoops()).typical();
  if (llvm::SaturatingMultiply<uint64_t>(
          product(consumer.getLoops()).typical(),
          product(extents.drop_front(consumer.getLoops().size())).typical()) >
      uint64_t(size))
    return false;
  if (level == Inline::SingleUse)
    return !isTerm && hasOneUser(producer);
  int64_t largeInputs = llvm::count_if(producer.getInputs(), [&](Value input) {
    return elementCount(input).typical() > size / 2;
  });
  return hasOneUser(producer) ||
         (countArithmetic(producer.getBody()) <= kMaxRepeatedOps &&
          largeInputs <= 1);
}

/// Computes one operand of `consumer` where it is read.
///   before:  %a = nest inputs(%x) { exp }
///            %b = nest inputs(%a, %y) { add }
///   after:   %b = nest inputs(%y, %x) { exp, add }
bool inlineOperand(NestOp consumer, Nest &nest, bool isTerm, size_t index,
                   Inline level) {
  std::vector<Access> &accesses = isTerm ? nest.terms : nest.inputs;
  Access read = accesses[index];
  auto producer = read.source.getDefiningOp<NestOp>();
  Shape extents = isTerm ? nest.loopsAndOver() : nest.loops;
  if (!producer || producer.isReduction() || read.isTable ||
      !isWorthInlining(producer, consumer, isTerm, extents, level))
    return false;
  Region &region = isTerm ? consumer.getTerm() : consumer.getBody();
  if (countArithmetic(region) + countArithmetic(producer.getBody()) >
          kMaxBodyOps ||
      consumer->getNumOperands() + producer->getNumOperands() > kMaxOperands)
    return false;
  Nest produced = Nest::of(producer);
  std::optional<LinearMap> loopsOfResult = invertWrites(producer, produced);
  if (!loopsOfResult)
    return false;
  if (!isInside(read, extents) &&
      !(isCopy(producer) &&
        keepsPadding(producer, *loopsOfResult, read, extents)))
    return false;
  // A term has no tables, and its padding is zero only in a sum.
  if (isTerm && llvm::any_of(produced.inputs, [&](const Access &input) {
        return input.isTable || input.isPosition() ||
               (consumer.getCombiner() != Combiner::Add &&
                !isInside(input, produced.loops));
      }))
    return false;

  OpBuilder builder = OpBuilder::atBlockBegin(&region.front());
  Value value =
      inlineBody(builder, producer, loopsOfResult->after(read.map), accesses);
  region.getArgument(index + (!isTerm && consumer.isReduction()))
      .replaceAllUsesWith(value);
  storePruned(nest, consumer);
  if (producer->use_empty())
    producer.erase();
  return true;
}

void inlineOperands(NestOp consumer, Inline level) {
  Nest nest = Nest::of(consumer);
  storePruned(nest, consumer);
  auto inlineAny = [&](bool isTerm) {
    size_t count = (isTerm ? nest.terms : nest.inputs).size();
    return llvm::any_of(llvm::seq(count), [&](size_t index) {
      return inlineOperand(consumer, nest, isTerm, index, level);
    });
  };
  while (inlineAny(/*isTerm=*/true) || inlineAny(/*isTerm=*/false) ||
         splitLoopAtReshape(consumer, nest))
    ;
}

/// The loops of `consumer` as a function of the loops and tile of the nest that
/// it reads through `read`. That nest may take over the consumer's loops.
std::optional<LinearMap> alignLoops(NestOp producer, Nest &produced,
                                    NestOp consumer, const Nest &consumed,
                                    const LinearMap &read) {
  Shape shape = shapeOf(producer.getResult());
  if (std::optional<LinearMap> loops = invert(read, shape, consumed.loops)) {
    // Values past the end of the result must still be dropped, and an axis of
    // size 1 has no loop that would carry them there.
    Shape extents = produced.loopsAndTile();
    for (auto [index, size] : llvm::zip_equal(produced.writes.axes, shape))
      if (!index.staysBelow(size, extents) &&
          (size == 1 || !invertWrites(consumer, consumed)))
        return std::nullopt;
    return loops->after(produced.writes);
  }
  std::optional<LinearMap> loopsOfResult = invertWrites(producer, produced);
  if (!loopsOfResult || product(consumed.loops) != product(shape) ||
      !read.covers(shape, consumed.loops))
    return std::nullopt;
  produced.reindex(consumed.loops, loopsOfResult->after(read));
  return LinearMap::identity(consumed.loops.size());
}

/// Applies `consumer` to each value of `producer` before it is stored.
///   before:  %a = nest terms(%x, %w) { }
///            %b = nest inputs(%a, %bias) { add, max }
///   after:   %b = nest terms(%x, %w) inputs(%bias) { add, max }
bool fuseEpilogue(NestOp producer, NestOp consumer) {
  Nest produced = Nest::of(producer), consumed = Nest::of(consumer);
  auto reads =
      llvm::filter_to_vector<1>(consumed.inputs, [&](const Access &input) {
        return input.source == producer.getResult();
      });
  int64_t yields = produced.yields();
  if (!hasOneUser(producer) || reads.size() != 1 || reads.front().isTable ||
      countArithmetic(producer.getBody()) +
              yields * countArithmetic(consumer.getBody()) >
          kMaxBodyOps ||
      producer->getNumOperands() + yields * (consumed.inputs.size() - 1) >
          kMaxOperands + yields)
    return false;
  std::optional<LinearMap> loops =
      alignLoops(producer, produced, consumer, consumed, reads.front().map);
  if (!loops)
    return false;

  Operation *yield = producer.getBody().front().getTerminator();
  OpBuilder builder(yield);
  produced.writes = *loops;
  for (OpOperand &value : yield->getOpOperands())
    value.set(inlineBody(builder, consumer,
                         produced.writesOf(value.getOperandNumber()),
                         produced.inputs, producer.getResult(), value.get()));
  produced.writes = consumed.writes.after(*loops);
  storePruned(produced, producer);
  producer->moveBefore(consumer);
  producer->setDiscardableAttrs(consumer->getDiscardableAttrDictionary());
  producer.getResult().setType(consumer.getResult().getType());
  consumer->replaceAllUsesWith(producer);
  consumer.erase();
  return true;
}

void fuseIntoProducer(NestOp consumer);

/// Gives each alternative the consumer for its epilogue.
///   before:  %c = choose of %a, %b
///            %y = nest inputs(%c) { max }
///   after:   %y = choose of (nest inputs(%a) { max }), (nest inputs(%b) { max
///   })
bool fuseIntoAlternatives(ChooseOp choice, NestOp consumer) {
  if (!choice->hasOneUse() ||
      elementCount(choice) != elementCount(consumer.getResult()))
    return false;
  OpBuilder builder(consumer);
  SmallVector<NestOp> copies;
  for (OpOperand &alternative : choice->getOpOperands()) {
    IRMapping mapping;
    mapping.map(choice.getResult(), alternative.get());
    copies.push_back(cast<NestOp>(builder.clone(*consumer, mapping)));
    alternative.set(copies.back().getResult());
  }
  choice->moveBefore(consumer);
  choice->getResult(0).setType(consumer.getResult().getType());
  consumer->replaceAllUsesWith(choice);
  consumer.erase();
  llvm::for_each(copies, fuseIntoProducer);
  return true;
}

void fuseIntoProducer(NestOp consumer) {
  if (consumer.isReduction() || !consumer.getTile().empty())
    return;
  SmallVector<Value> inputs(consumer.getInputs());
  for (Value input : llvm::reverse(inputs)) {
    if (input.getParentBlock() != consumer->getBlock())
      continue;
    if (auto producer = input.getDefiningOp<NestOp>();
        producer && fuseEpilogue(producer, consumer))
      return;
    if (auto choice = input.getDefiningOp<ChooseOp>();
        choice && fuseIntoAlternatives(choice, consumer))
      return;
  }
}

struct FuseNests : dlc::impl::FuseNestsBase<FuseNests> {
  /// Readers come first, so that both arms of a diamond are in one nest by the
  /// time its top is looked at.
  void inlineMaps(Inline level) {
    SmallVector<Block *> blocks = tensorBlocks(getOperation());
    for (Block *block : llvm::reverse(blocks))
      for (Operation *op = block->getTerminator()->getPrevNode(); op;) {
        if (op->use_empty() && !isProgramOp(op)) {
          std::exchange(op, op->getPrevNode())->erase();
          continue;
        }
        if (auto nest = dyn_cast<NestOp>(op))
          inlineOperands(nest, level);
        op = op->getPrevNode();
      }
  }

  void runOnOperation() override {
    inlineMaps(Inline::Copies);
    inlineMaps(Inline::SingleUse);
    // An epilogue costs nothing, so it has the first claim on what is left.
    for (NestOp nest : nestsOf(getOperation()))
      fuseIntoProducer(nest);
    inlineMaps(Inline::Cheap);
    // It erases only nests that come before.
    bool hasNewTerms = false;
    for (NestOp nest : nestsOf(getOperation()))
      hasNewTerms |= inlineInnerSum(nest);
    if (hasNewTerms)
      inlineMaps(Inline::Copies);
  }
};

} // namespace
