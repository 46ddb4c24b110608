// Lets a caller give one buffer to an input and to the result that updates it.
//
// Such a result gets one *writer*: a nest that stands after every other reader
// of the input, and that reads of the input only the elements that it writes.
// A scatter into the input stays where it is, and is a writer if it can be.
// No writer stands before an op that can fail, so a failed run changes nothing.
#include "Common/Layout.h"
#include "Common/State.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Program.h"
#include "llvm/ADT/MapVector.h"

namespace dlc {
#define GEN_PASS_DEF_ORDERUPDATES
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// A run cannot be interrupted after its first writer. So one whose operands
/// are no larger than this waits for the end, which holds on to little memory.
constexpr int64_t kSmallElements = 1 << 16;

/// Calls `visit` on each op of `block` that reads `tensor` or a reshape of it,
/// by itself or in a region. Reshapes and the return read nothing.
void forEachReader(Value tensor, Block &block,
                   function_ref<void(Operation *)> visit) {
  for (Operation *user : tensor.getUsers())
    if (isa<ReshapeOp>(user))
      forEachReader(user->getResult(0), block, visit);
    else if (!isa<func::ReturnOp>(user))
      visit(block.findAncestorOpInBlock(*user));
}

/// Takes the reshapes of its result along.
void moveDown(Operation *op, Operation *after) {
  op->moveAfter(after);
  for (Operation *user : op->getUsers())
    if (isa<ReshapeOp>(user) && user->getBlock() == op->getBlock() &&
        user->isBeforeInBlock(op))
      moveDown(user, op);
}

bool mayFail(Operation &op) {
  return op
      .walk([](Operation *inner) {
        auto loop = dyn_cast<LoopOp>(inner);
        return isa<MeasureOp, RequireOp>(inner) || (loop && loop.getRoom())
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

bool readsOnlyWhatItWrites(NestOp writer, Value input) {
  Nest nest = Nest::of(writer);
  auto isOfInput = [&](const Access &access) {
    return beforeReshapes(access.source) == input;
  };
  auto isWritten = [&](const Access &access) {
    return !access.isTable && access.panel == 0 &&
           access.source.getType() == writer.getResult().getType() &&
           llvm::any_of(llvm::seq(nest.yields()), [&](int64_t yield) {
             return nest.writesOf(yield) == access.map;
           });
  };
  return llvm::none_of(nest.terms, isOfInput) &&
         llvm::all_of(llvm::make_filter_range(nest.inputs, isOfInput),
                      isWritten);
}

class Scheduler {
public:
  explicit Scheduler(func::FuncOp function)
      : block(function.front()), exit(block.getTerminator()) {
    for (OpOperand &result : exit->getOpOperands())
      if (auto input = updatedInput(function, result.getOperandNumber());
          input && elementCount(result.get()) != 0)
        updates[block.getArgument(*input)] = &result;
  }

  void run() {
    DenseMap<Value, int> timesReturned;
    for (OpOperand &result : exit->getOpOperands()) {
      if (updates.contains(beforeReshapes(result.get())))
        copyBefore(result);
      ++timesReturned[beforeReshapes(result.get())];
    }
    SmallVector<ScatterRowsOp> scatters;
    for (auto [input, result] : updates) {
      Value value = beforeReshapes(result->get());
      auto nest = value.getDefiningOp<NestOp>();
      if (nest && timesReturned[value] == 1 &&
          readsOnlyWhatItWrites(nest, input))
        inputOf[nest] = input;
      else if (isScatteredState(value) && timesReturned[value] == 1 &&
               value.getDefiningOp<ScatterRowsOp>().getBase() == input)
        scatters.push_back(value.getDefiningOp<ScatterRowsOp>());
      else
        late.push_back(result);
    }
    SmallVector<Operation *> writers;
    for (Operation &op : block.without_terminator()) {
      if (inputOf.contains(&op))
        writers.push_back(&op);
      else if (mayFail(op))
        lastFallible = &op;
    }
    for (ScatterRowsOp scatter : scatters)
      if (!scatterInPlace(scatter))
        late.push_back(updates[scatter.getBase()]);
    // From the last on, since each must stay before those that read it.
    for (Operation *writer : llvm::reverse(writers))
      if (!place(writer)) {
        late.push_back(updates[inputOf[writer]]);
        inputOf.erase(writer);
      }
    for (OpOperand *result : late)
      copyBefore(*result);
  }

  /// Writers that pass their elements on to one another, as an optimizer's do,
  /// then go through memory once.
  void markMerges() {
    SmallVector<NestOp> writers;
    for (NestOp nest : block.getOps<NestOp>())
      if (isMapWriter(nest))
        writers.push_back(nest);
    DenseSet<Operation *> taken;
    for (NestOp last : llvm::reverse(writers)) {
      SmallVector<NestOp> group{last};
      for (Value input : last.getInputs()) {
        auto earlier = input.getDefiningOp<NestOp>();
        if (taken.contains(last) || !earlier || !isMapWriter(earlier) ||
            llvm::is_contained(group, earlier) || taken.contains(earlier) ||
            !canLead(earlier, group))
          continue;
        earlier->moveBefore(group.front());
        earlier->setAttr(kMergesAttr, UnitAttr::get(earlier.getContext()));
        group.insert(group.begin(), earlier);
      }
      taken.insert_range(group);
    }
  }

private:
  bool isMapWriter(NestOp nest) const {
    return inputOf.contains(nest) && !nest.isReduction() &&
           nest.getTile().empty() &&
           llvm::none_of(nest->getUsers(), llvm::IsaPred<ReshapeOp>);
  }

  /// Whether `writer` can move before `group`, and run it in its own loops.
  bool canLead(NestOp writer, ArrayRef<NestOp> group) const {
    Nest nest = Nest::of(writer);
    Shape shape = shapeOf(writer.getResult());
    auto fits = [&](NestOp member) {
      Nest own = Nest::of(member);
      return member.getResult().getType() == writer.getResult().getType() &&
             own.loops == shape &&
             own.writes == LinearMap::identity(shape.size()) &&
             readsOnlyWhatItWrites(member, writer.getResult()) &&
             readsOnlyWhatItWrites(writer, inputOf.at(member));
    };
    return writer->isBeforeInBlock(group.front()) &&
           !limitOf(writer)->isBeforeInBlock(group.front()) &&
           product(nest.loops) == product(shape) &&
           nest.writes.covers(shape, nest.loops) && llvm::all_of(group, fits);
  }

  static NestOp copyBefore(OpOperand &use) {
    OpBuilder builder(use.getOwner());
    auto rowMajor = llvm::to_vector(llvm::seq(shapedType(use.get()).getRank()));
    NestOp copy =
        createRelayout(builder, use.get().getLoc(), use.get(), rowMajor);
    use.set(copy.getResult());
    return copy;
  }

  bool scatterInPlace(ScatterRowsOp scatter) {
    // The scatter is one. Another writer may yet move past it.
    int lateReaders = 0;
    forEachReader(scatter.getBase(), block, [&](Operation *reader) {
      lateReaders +=
          !reader->isBeforeInBlock(scatter) || inputOf.contains(reader);
    });
    if (lateReaders > 1 ||
        (lastFallible && scatter->isBeforeInBlock(lastFallible)))
      return false;
    copyBefore(scatter.getBaseMutable())
        ->setAttr(kKeepsAttr, UnitAttr::get(scatter.getContext()));
    return true;
  }

  /// The first op that needs the result of `writer`, or that overwrites one of
  /// its operands.
  Operation *limitOf(Operation *writer) const {
    Operation *limit = exit;
    auto lower = [&](Operation *op) {
      if (writer->isBeforeInBlock(op) && op->isBeforeInBlock(limit))
        limit = op;
    };
    forEachReader(writer->getResult(0), block, lower);
    for (Value operand : writer->getOperands())
      if (OpOperand *update = updates.lookup(beforeReshapes(operand)))
        if (Operation *other = beforeReshapes(update->get()).getDefiningOp();
            inputOf.contains(other))
          lower(other);
    return limit;
  }

  /// False if there is no place for it.
  bool place(Operation *writer) {
    Operation *earliest = writer, *limit = limitOf(writer);
    auto raise = [&](Operation *op) {
      if (op && earliest->isBeforeInBlock(op))
        earliest = op;
    };
    forEachReader(inputOf[writer], block, raise);
    raise(lastFallible);
    if (!earliest->isBeforeInBlock(limit) ||
        (limit != exit && !inputOf.contains(limit)))
      return false;
    if (llvm::all_of(writer->getOperands(), [](Value operand) {
          return elementCount(operand).highest() <= kSmallElements;
        }))
      raise(limit->getPrevNode());
    if (earliest != writer)
      moveDown(writer, earliest);
    return true;
  }

  Block &block;
  Operation *exit, *lastFallible = nullptr;
  /// By input.
  llvm::MapVector<Value, OpOperand *> updates;
  /// By writer.
  DenseMap<Operation *, Value> inputOf;
  /// The results that are computed elsewhere, and copied when all else is done.
  SmallVector<OpOperand *> late;
};

struct OrderUpdates : dlc::impl::OrderUpdatesBase<OrderUpdates> {
  using Base::Base;
  void runOnOperation() override {
    Scheduler scheduler(getOperation());
    scheduler.run();
    if (merges)
      scheduler.markMerges();
  }
};

} // namespace
