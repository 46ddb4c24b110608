#include "Common/Allocator.h"
#include "Common/Layout.h"
#include "Common/Placement.h"
#include "dlc/Codegen/Passes.h"
#include "llvm/ADT/MapVector.h"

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
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

/// Folding has erased where a constant came from. One that the model's file
/// does not hold, and that is only read element by element, is taken to follow
/// from the shapes. A wrong guess costs sharing and no more.
bool mayFollowShapes(Operation *constant) {
  return !constant->hasAttr(DlcDialect::kNameAttr) &&
         llvm::all_of(constant->getUsers(), [&](Operation *user) {
           if (auto nest = dyn_cast<NestOp>(user))
             return !llvm::is_contained(nest.getTerms(),
                                        constant->getResult(0));
           return isa<SliceOp>(user) && mayFollowShapes(user);
         });
}

/// Rewrites a function of tensors as one of buffers, in a new block.
class Bufferizer {
public:
  explicit Bufferizer(func::FuncOp function)
      : function(function), placement(function), tensors(function.front()),
        builder(function.getContext()) {
    for (unsigned input : llvm::seq(function.getNumArguments()))
      if (function.getArgAttr(input, DlcDialect::kDimNamesAttr))
        hasOpenShapes = true;
  }

  void run() {
    int64_t workspaceBytes = planWorkspace();
    SmallVector<Type> types;
    for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                              function.getResultTypes()))
      types.push_back(denseBuffer(type));
    types.push_back(MemRefType::get({workspaceBytes}, builder.getI8Type()));
    buffers = builder.createBlock(
        &function.getBody(), function.end(), types,
        SmallVector<Location>(types.size(), function.getLoc()));
    for (Operation &op : tensors) {
      if (auto nest = dyn_cast<NestOp>(op))
        bufferize(nest);
      else if (auto scatter = dyn_cast<ScatterRowsOp>(op))
        bufferize(scatter);
    }
    func::ReturnOp::create(builder, function.getLoc());
    tensors.erase();
    setSignature(types);
  }

private:
  int64_t planWorkspace() {
    // By group of slices, its first and last step.
    DenseMap<Attribute, std::pair<int64_t, int64_t>> groups;
    for (auto [step, op] : llvm::enumerate(tensors))
      if (Attribute slices = op.getAttr(kSlicesAttr))
        groups.try_emplace(slices, step, step).first->second.second =
            int64_t(step);

    llvm::MapVector<Value, Allocation> lifetimes;
    auto use = [&](Value tensor, int64_t step, Attribute slices) {
      Value owner = placement.of(tensor).owner;
      if (!isComputed(owner) || placement.outputOf(owner))
        return;
      Operation *producer = owner.getDefiningOp();
      bool spansSlices = slices && (producer->getAttr(kSlicesAttr) != slices ||
                                    isa<JoinOp>(producer));
      auto [first, last] =
          spansSlices ? groups.at(slices) : std::pair(step, step);
      Allocation fresh{storageBytes(owner), first};
      Allocation &lifetime = lifetimes.try_emplace(owner, fresh).first->second;
      lifetime.last = std::max(lifetime.last, last);
    };
    for (auto [step, op] : llvm::enumerate(tensors)) {
      if (!isa<NestOp, ScatterRowsOp>(op))
        continue;
      for (Value operand : op.getOperands())
        use(operand, int64_t(step), op.getAttr(kSlicesAttr));
      use(op.getResult(0), int64_t(step), op.getAttr(kSlicesAttr));
    }
    auto allocations = llvm::to_vector(lifetimes.values());
    int64_t total = assignOffsets(allocations);
    for (auto [owner, allocation] :
         llvm::zip_equal(lifetimes.keys(), allocations))
      offsets[owner] = allocation.offset;
    return total;
  }

  /// The buffer that holds `owner`, and its offset there.
  std::pair<Value, int64_t> baseOf(Value owner) {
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
    return {buffers->getArguments().back(), offsets.at(owner)};
  }

  Value viewOf(Value tensor) {
    Value &view = views[tensor];
    if (view)
      return view;
    if (auto iota = tensor.getDefiningOp<IotaOp>())
      return view = builder.clone(*iota)->getResult(0);
    const Place &place = placement.of(tensor);
    auto [base, offset] = baseOf(place.owner);
    ShapedType type = shapedType(tensor);
    auto layout = StridedLayoutAttr::get(type.getContext(), 0, place.strides);
    return view = ViewOp::create(
               builder, tensor.getLoc(),
               MemRefType::get(type.getShape(), type.getElementType(), layout),
               base, offset + place.byteOffset, place.stepBytes);
  }

  void bufferize(NestOp op) {
    SmallVector<Value> operands;
    for (Value tensor : op.getOperands())
      operands.push_back(viewOf(tensor));
    operands.push_back(viewOf(op.getResult()));
    NestOp::Properties properties = op.getProperties();
    properties.operandSegmentSizes.back() = 1;
    auto onBuffers =
        NestOp::create(builder, op.getLoc(), TypeRange{}, operands, properties);
    onBuffers->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    onBuffers->removeAttr(kLayoutAttr);
    onBuffers->removeAttr(kSkewAttr);
    onBuffers.getTerm().takeBody(op.getTerm());
    onBuffers.getBody().takeBody(op.getBody());
  }

  void bufferize(ScatterRowsOp op) {
    if (op.getUpdates().getType().getNumElements() == 0)
      return;
    Value rows = viewOf(op.getRows()), updates = viewOf(op.getUpdates());
    ScatterOp::create(builder, op.getLoc(), rows, updates, viewOf(op),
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
  Placement placement;
  Block &tensors;
  Block *buffers = nullptr;
  OpBuilder builder;
  bool hasOpenShapes = false;
  DenseMap<Value, int64_t> offsets;
  DenseMap<Value, Value> views;
};

struct PlanMemory : dlc::impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override { Bufferizer(getOperation()).run(); }
};

} // namespace
