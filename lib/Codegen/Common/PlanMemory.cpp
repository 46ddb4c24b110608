#include "Common/Allocator.h"
#include "Common/Inlining.h"
#include "Common/Layout.h"
#include "Common/Placement.h"
#include "Common/Regions.h"
#include "dlc/Codegen/Passes.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace dlc {
#define GEN_PASS_DEF_PLANMEMORY
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

MemRefType denseBuffer(Type tensor) {
  auto shaped = cast<ShapedType>(tensor);
  Shape shape = shapeOf(tensor);
  return areFixed(shape)
             ? MemRefType::get(shaped.getShape(), shaped.getElementType())
             : bufferOf(shape, rowMajorStrides(shape), shaped.getElementType());
}

/// Folding has erased where a constant came from. One that the model's file
/// does not hold, and that is only read element by element, is taken to follow
/// from the shapes, unless it is a large table. A wrong guess costs sharing and
/// no more.
bool mayFollowShapes(Operation *constant) {
  constexpr int64_t kLargeTableBytes = 1 << 20;
  Value value = constant->getResult(0);
  auto isLargeTable = [&](const Access &input) {
    return input.source == value && input.isTable &&
           tensorBytes(value.getType()).lowest() >= kLargeTableBytes;
  };
  return !constant->hasAttr(DlcDialect::kNameAttr) &&
         llvm::all_of(constant->getUsers(), [&](Operation *user) {
           if (auto nest = dyn_cast<NestOp>(user))
             return !llvm::is_contained(nest.getTerms(), value) &&
                    llvm::none_of(Nest::of(nest).inputs, isLargeTable);
           return isa<SliceOp>(user) && mayFollowShapes(user);
         });
}

/// The loops of either kind around `op`, the innermost first.
SmallVector<Operation *> repeating(Operation *op) {
  SmallVector<Operation *> loops;
  while ((op = op->getParentOp()))
    if (isa<ForSlicesOp, LoopOp>(op))
      loops.push_back(op);
  return loops;
}

/// For each nest that shares a launch, the first and the last step of that. Its
/// rows do not wait for each other, so all its tensors are in use throughout.
DenseMap<Operation *, std::pair<int64_t, int64_t>>
stepsOfLaunches(ArrayRef<Operation *> ops) {
  DenseMap<Operation *, std::pair<int64_t, int64_t>> steps;
  SmallVector<int64_t> open;
  for (auto [step, op] : llvm::enumerate(ops)) {
    auto nest = dyn_cast<NestOp>(op);
    if (!nest || !nest.getRowLoops())
      continue;
    open.push_back(int64_t(step));
    if (nest.getContinues())
      continue;
    for (int64_t member : open)
      steps[ops[member]] = {open.front(), open.back()};
    open.clear();
  }
  return steps;
}

/// The loop in whose room lies what `op` computes. Null for the workspace.
Operation *roomAround(Operation *op) {
  for (ForSlicesOp loop : loopsAround(op))
    if (loop.getSideBySide())
      return loop;
  return nullptr;
}

/// Rewrites a function of tensors as one of buffers, in a new block.
class Bufferizer {
public:
  Bufferizer(func::FuncOp function, bool notesOwners)
      : function(function), notesOwners(notesOwners), placement(function),
        tensors(function.front()), builder(function.getContext()) {
    for (unsigned input : llvm::seq(function.getNumArguments()))
      if (function.getArgAttr(input, DlcDialect::kDimNamesAttr))
        hasOpenShapes = true;
  }

  void run() {
    buffers = builder.createBlock(&function.getBody(), function.end());
    for (DefineOp define : tensors.getOps<DefineOp>())
      builder.clone(*define);
    Extent workspaceBytes = planWorkspace();
    SmallVector<Type> types;
    for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                              function.getResultTypes()))
      types.push_back(denseBuffer(type));
    types.push_back(denseBuffer(tensorOf(workspaceBytes, builder.getI8Type())));
    buffers->addArguments(
        types, SmallVector<Location>(types.size(), function.getLoc()));
    bufferize(tensors);
    func::ReturnOp::create(builder, function.getLoc());
    tensors.erase();
    setSignature(types);
  }

private:
  /// The owner of a buffer, or a loop with its room.
  using Tenant = llvm::PointerUnion<Value, Operation *>;
  using Tenants = std::vector<std::pair<Tenant, Allocation>>;

  Extent planWorkspace() {
    SmallVector<Operation *> ops = opsInOrder(function);
    // By loop, its first and last step.
    DenseMap<Operation *, std::pair<int64_t, int64_t>> loops;
    for (auto [step, op] : llvm::enumerate(ops))
      for (Operation *loop : repeating(op))
        loops.try_emplace(loop, step, step).first->second.second =
            int64_t(step);

    DenseMap<Operation *, std::pair<int64_t, int64_t>> launches =
        stepsOfLaunches(ops);

    llvm::MapVector<Value, Allocation> lifetimes;
    auto use = [&](Value tensor, Operation *user, int64_t step) {
      Value owner = placement.of(tensor).owner;
      if (!isComputed(owner) || placement.outputOf(owner))
        return;
      // What belongs outside a loop lives through all its iterations.
      Operation *producer = owner.getDefiningOp();
      std::pair span = launches.lookup_or(user, std::pair(step, step));
      for (Operation *loop : repeating(user))
        if (!loop->isProperAncestor(producer))
          span = loops.at(loop);
      if (!lifetimes.contains(owner))
        lifetimes[owner] = {placement.bytesOf(owner), span.first, span.second,
                            placement.capacities.of(oneIfRun(producer))};
      lifetimes[owner].last = std::max(lifetimes[owner].last, span.second);
    };
    for (auto [step, op] : llvm::enumerate(ops)) {
      if (!isa<NestOp, ScatterRowsOp, RoutineOp, MeasureOp>(op))
        continue;
      for (Value operand : op->getOperands())
        use(operand, op, int64_t(step));
      for (Value result : op->getResults())
        use(result, op, int64_t(step));
    }

    llvm::DenseMap<Operation *, Tenants> tenants;
    for (auto &[owner, allocation] : lifetimes)
      tenants[roomAround(owner.getDefiningOp())].push_back({owner, allocation});
    Definitions definitions(function, *buffers);
    // A loop follows what it holds, so each room is sized before it is placed.
    for (Operation *op : ops)
      if (auto loop = dyn_cast<ForSlicesOp>(op); loop && loop.getSideBySide()) {
        Extent bytes = rooms[op].bytes = place(tenants[op], definitions);
        auto [first, last] = loops.at(op);
        tenants[roomAround(op)].push_back(
            {op, {bytes, first, last, placement.capacities.of(oneIfRun(op))}});
      }
    return place(tenants[nullptr], definitions);
  }

  /// Returns the bytes that they take together.
  Extent place(const Tenants &tenants, Definitions &definitions) {
    auto allocations = llvm::to_vector(llvm::make_second_range(tenants));
    for (Allocation &allocation : allocations)
      allocation.typicalBytes = definitions.typical(allocation.bytes);
    Extent total = assignOffsets(allocations, [&](Extent offset) {
      return definitions.name(kOffsetStem, offset);
    });
    for (auto [tenant, allocation] :
         llvm::zip_equal(llvm::make_first_range(tenants), allocations))
      offsets[tenant] = allocation.offset;
    return total;
  }

  Value memoryAround(Operation *op) {
    Operation *loop = roomAround(op);
    return loop ? rooms.at(loop).view : buffers->getArguments().back();
  }

  /// The buffer that holds `owner`, and its offset there.
  std::pair<Value, Extent> baseOf(Value owner) {
    if (auto input = dyn_cast<BlockArgument>(owner))
      return {buffers->getArgument(input.getArgNumber()), 0};
    if (std::optional<unsigned> output = placement.outputOf(owner))
      return {buffers->getArgument(tensors.getNumArguments() + *output), 0};
    if (auto constant = owner.getDefiningOp<ConstantOp>())
      return {WeightsOp::create(builder, owner.getLoc(),
                                denseBuffer(owner.getType()),
                                constant.getValue(),
                                hasOpenShapes && mayFollowShapes(constant)),
              0};
    if (auto argument = owner.getDefiningOp<RunArgumentOp>())
      return {
          RunArgumentsOp::create(builder, owner.getLoc(),
                                 MemRefType::get({3}, builder.getI64Type())),
          int64_t(sizeof(uint64_t)) * int64_t(argument.getWhich())};
    if (owner.getDefiningOp<EmptyOp>())
      return {buffers->getArguments().back(), 0};
    return {memoryAround(owner.getDefiningOp()), offsets.at(owner)};
  }

  Value viewOf(Value tensor) {
    Value &view = views[tensor];
    if (view)
      return view;
    if (auto iota = tensor.getDefiningOp<IotaOp>())
      return view = builder.clone(*iota)->getResult(0);
    const Place &place = placement.of(tensor);
    auto [base, offset] = baseOf(place.owner);
    Attribute owner;
    if (notesOwners && !place.owner.getDefiningOp<RunArgumentOp>())
      owner = extentsAttr(builder.getContext(),
                          {offset, placement.bytesOf(place.owner)});
    return view = ViewOp::create(builder, tensor.getLoc(),
                                 bufferOf(shapeOf(tensor), place.strides,
                                          shapedType(tensor).getElementType()),
                                 base, offset + place.byteOffset, owner);
  }

  void bufferize(Block &block) {
    for (Operation &op : block)
      llvm::TypeSwitch<Operation *>(&op)
          .Case<NestOp, ScatterRowsOp, RoutineOp, MeasureOp>(
              [&](auto typed) { bufferize(typed); })
          .Case([&](RequireOp) { builder.clone(op); })
          .Case<ForSlicesOp, SwitchOp, LoopOp>(
              [&](auto) { bufferizeRegions(&op); });
  }

  void bufferizeRegions(Operation *op) {
    NamedAttrList attributes(op->getAttrDictionary());
    attributes.erase(kLayoutAttr);
    attributes.erase("axes");
    if (isa<ForSlicesOp>(op))
      attributes.erase("firsts");
    OperationState state(op->getLoc(), op->getName(), {}, {}, attributes);
    if (auto found = rooms.find(op); found != rooms.end()) {
      auto &[bytes, view] = found->second;
      view = ViewOp::create(builder, op->getLoc(),
                            denseBuffer(tensorOf(bytes, builder.getI8Type())),
                            memoryAround(op), offsets.at(op), Attribute());
      state.addOperands(view);
    }
    for (unsigned i = 0; i < op->getNumRegions(); ++i)
      state.addRegion();
    Operation *onBuffers = builder.create(state);
    for (auto [from, to] :
         llvm::zip_equal(op->getRegions(), onBuffers->getRegions())) {
      OpBuilder::InsertionGuard guard(builder);
      // What is made in one region does not reach into another.
      llvm::SaveAndRestore outerViews(views, DenseMap<Value, Value>());
      builder.createBlock(&to);
      bufferize(from.front());
      YieldOp::create(builder, op->getLoc(), ValueRange());
    }
  }

  void bufferize(MeasureOp op) {
    IRMapping count;
    if (op.getCount())
      count.map(Value(op.getCount()), viewOf(op.getCount()));
    builder.clone(*op, count);
  }

  /// `op` without its regions, and with a last operand for its result.
  template <typename Op> Op withDest(Op op) {
    SmallVector<Value> operands;
    for (Value tensor : op.getOperands())
      operands.push_back(viewOf(tensor));
    operands.push_back(viewOf(op.getResult()));
    typename Op::Properties properties = op.getProperties();
    properties.operandSegmentSizes.back() = 1;
    auto onBuffers =
        Op::create(builder, op.getLoc(), TypeRange{}, operands, properties);
    onBuffers->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    return onBuffers;
  }

  void bufferize(RoutineOp op) { withDest(op); }

  void bufferize(NestOp op) {
    NestOp onBuffers = withDest(op);
    onBuffers->removeAttr(kLayoutAttr);
    onBuffers->removeAttr(kSkewAttr);
    onBuffers.getTerm().takeBody(op.getTerm());
    onBuffers.getBody().takeBody(op.getBody());
    merging.push_back(onBuffers);
    if (onBuffers->removeAttr(kMergesAttr))
      return;
    if (merging.size() > 1)
      mergeMaps(merging);
    merging.clear();
  }

  void bufferize(ScatterRowsOp op) {
    if (elementCount(op.getUpdates()) == 0 || elementCount(op) == 0)
      return;
    Value rows = viewOf(op.getRows()), updates = viewOf(op.getUpdates());
    Value dest = viewOf(op);
    RoutineOp::create(builder, op.getLoc(), Type(), Routine::Scatter,
                      {rows, updates}, /*scratch=*/Value(), dest,
                      op.getCombinerAttr());
  }

  void setSignature(ArrayRef<Type> types) {
    SmallVector<DictionaryAttr> attributes;
    function.getAllArgAttrs(attributes);
    function.getAllResultAttrs(attributes);
    attributes.push_back(builder.getDictionaryAttr({}));
    function->setAttr(kInputCountAttr,
                      builder.getI64IntegerAttr(function.getNumArguments()));
    function.removeResAttrsAttr();
    function.setFunctionType(builder.getFunctionType(types, {}));
    function.setAllArgAttrs(attributes);
  }

  func::FuncOp function;
  bool notesOwners;
  Placement placement;
  Block &tensors;
  Block *buffers = nullptr;
  OpBuilder builder;
  bool hasOpenShapes = false;
  struct Room {
    Extent bytes;
    Value view;
  };
  DenseMap<Operation *, Room> rooms;
  DenseMap<Tenant, Extent> offsets;
  DenseMap<Value, Value> views;
  /// The nests that wait for the one that they merge with.
  SmallVector<NestOp> merging;
};

struct PlanMemory : dlc::impl::PlanMemoryBase<PlanMemory> {
  using Base::Base;
  void runOnOperation() override {
    Bufferizer(getOperation(), notesOwners).run();
  }
};

} // namespace
