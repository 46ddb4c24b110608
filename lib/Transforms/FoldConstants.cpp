#include "FoldConstants.h"

#include "dlc/Dialect/ConstantSweeper.h"
#include "dlc/Dialect/Constants.h"
#include "dlc/Dialect/LinearMap.h"
#include "dlc/Dialect/NetworkOps.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Reference/Interpreter.h"
#include "dlc/Transforms/Evaluate.h"
#include "dlc/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "dlc/Transforms/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;

ElementsAttr dlc::constantValue(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? constant.getValue() : nullptr;
}

std::optional<double> dlc::uniformValue(Value value) {
  auto splat = dyn_cast_if_present<SplatElementsAttr>(constantValue(value));
  if (!splat)
    return std::nullopt;
  Type element = splat.getElementType();
  if (element.isFloat())
    return splat.getSplatValue<APFloat>().convertToDouble();
  return splat.getSplatValue<APInt>().roundToDouble(
      !element.isUnsignedInteger());
}

std::optional<SmallVector<Operation *>> dlc::constantSlice(Value value) {
  SmallVector<Operation *> slice;
  DenseSet<Operation *> seen;
  // An op is on the stack twice: to visit its operands, and to follow them.
  SmallVector<std::pair<Operation *, bool>> stack{
      {value.getDefiningOp(), false}};
  while (!stack.empty()) {
    auto [op, operandsDone] = stack.pop_back_val();
    if (!op || isa<RunArgumentOp, RandomOp>(op) || isProgramOp(op) ||
        !isPure(op))
      return std::nullopt;
    if (operandsDone)
      slice.push_back(op);
    if (!seen.insert(op).second)
      continue;
    stack.emplace_back(op, true);
    for (Value operand : op->getOperands())
      stack.emplace_back(operand.getDefiningOp(), false);
  }
  return slice;
}

static ElementsAttr interpret(Operation *op, ArrayRef<ElementsAttr> operands) {
  RankedTensorType type = tensorType(op->getResult(0));
  SmallVector<SmallVector<char, 0>> storage(operands.size());
  SmallVector<const char *> bytes;
  for (auto [operand, scratch] : llvm::zip_equal(operands, storage))
    bytes.push_back(constantBytes(operand, scratch).data());
  return makeConstant(type, [&](MutableArrayRef<char> result) {
    reference::evaluate(op, bytes, result.data());
  });
}

/// Any op may fold into, or expand a splat to, this many elements.
constexpr int64_t kSmallConstant = 4096;
/// Enough for padding and for the filter transforms of fast convolutions.
constexpr int64_t kMaxGrowth = 4;

static bool onlyMoves(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getBody()->without_terminator().empty();
}

static bool isWorthFolding(Operation *op, ArrayRef<ElementsAttr> operands) {
  int64_t stored = 0, largest = tensorType(op->getResult(0)).getNumElements();
  for (ElementsAttr operand : operands) {
    stored += isa<SplatElementsAttr>(operand) ? 1 : operand.getNumElements();
    largest = std::max(largest, operand.getNumElements());
  }
  // A broadcast is cheaper where it is used than as a constant.
  return largest <=
         std::max(kSmallConstant, (onlyMoves(op) ? 1 : kMaxGrowth) * stored);
}

/// Whether every point of `map` computes the same value.
static bool isUniform(MapOp map, ArrayRef<ElementsAttr> operands) {
  if (!map.getTile().empty() || !map.getTables().empty() ||
      !map.getBody()->getOps<IndexOp>().empty())
    return false;
  return llvm::all_of(llvm::zip_equal(operands, map.getReads()), [&](auto use) {
    auto [operand, read] = use;
    return isa<SplatElementsAttr>(operand) &&
           LinearMap::from(read).staysInside(shapeOf(operand.getType()),
                                             map.getLoops());
  });
}

/// Interprets a single point of a uniform map.
static ElementsAttr interpretOnce(MapOp map, ArrayRef<ElementsAttr> operands) {
  Block scratch;
  OpBuilder builder(map.getContext());
  builder.setInsertionPointToEnd(&scratch);
  auto scalarOf = [](ShapedType type) {
    return type.clone(ArrayRef<int64_t>());
  };
  SmallVector<ElementsAttr> scalars;
  SmallVector<Value> inputs;
  for (ElementsAttr operand : operands) {
    scalars.push_back(cast<SplatElementsAttr>(operand).resizeSplat(
        scalarOf(operand.getShapedType())));
    inputs.push_back(ConstantOp::create(builder, map.getLoc(), scalars.back()));
  }
  Attribute none = LinearMap().toAttr(map.getContext());
  auto point = MapOp::create(
      builder, map.getLoc(), scalarOf(map.getType()), inputs, {}, Shape(), {},
      builder.getArrayAttr(SmallVector<Attribute>(inputs.size(), none)), none);
  builder.cloneRegionBefore(map.getBodyRegion(), point.getBodyRegion(),
                            point.getBodyRegion().end());
  return cast<DenseElementsAttr>(interpret(point, scalars))
      .resizeSplat(map.getType());
}

static ElementsAttr knownResult(Operation *op, bool atAnySize) {
  RankedTensorType type = tensorType(op->getResult(0));
  if (!type.hasStaticShape())
    return nullptr;
  if (type.getNumElements() == 0)
    return DenseElementsAttr::get(type, ArrayRef<Attribute>());
  auto operands = llvm::map_to_vector(op->getOperands(), constantValue);
  if (llvm::is_contained(operands, ElementsAttr()) || !dimsOf(op).empty())
    return nullptr;
  if (isa<ReshapeOp>(op))
    return reshapeConstant(operands.front(), type);
  if (auto map = dyn_cast<MapOp>(op); map && isUniform(map, operands))
    return interpretOnce(map, operands);
  return atAnySize || isWorthFolding(op, operands) ? interpret(op, operands)
                                                   : nullptr;
}

/// What is made from whole weights alone is a weight too, under the name of the
/// first. Null for anything else.
static Attribute inheritedName(Operation *op) {
  auto nameOf = [](Value operand) {
    Operation *constant = operand.getDefiningOp();
    while (constant && constant->getNumOperands() == 1)
      constant = constant->getOperand(0).getDefiningOp();
    return constant ? constant->getAttr(DlcDialect::kNameAttr) : Attribute();
  };
  if (op->getNumOperands() == 0 || !llvm::all_of(op->getOperands(), nameOf) ||
      surely::below(elementCount(op->getResult(0)),
                    elementCount(op->getOperand(0))))
    return {};
  return nameOf(op->getOperand(0));
}

static void replaceByConstant(Operation *op, ElementsAttr value) {
  OpBuilder builder(op);
  auto constant = ConstantOp::create(builder, op->getLoc(), value);
  if (Attribute name = inheritedName(op))
    constant->setAttr(DlcDialect::kNameAttr, name);
  op->replaceAllUsesWith(constant);
}

void dlc::foldOp(Operation *op, bool atAnySize) {
  if (!isPinned(op) || isProgramOp(op) || isa<ConstantOp, RunArgumentOp>(op))
    return;
  if (ElementsAttr result = knownResult(op, atAnySize))
    replaceByConstant(op, result);
}

bool dlc::isStoredNarrow(Value value) {
  auto widthOf = [](Value tensor) {
    return elementBytes(tensorType(tensor).getElementType());
  };
  auto isNarrowWeight = [&](Operation *op) {
    Value stored = op->getResult(0);
    return isa<ConstantOp>(op) &&
           !isa<SplatElementsAttr>(constantValue(stored)) &&
           !tensorType(stored).getElementType().isInteger(1) &&
           widthOf(stored) < std::min<int64_t>(widthOf(value), 4) &&
           elementCount(stored).fixed() > kSmallConstant &&
           surely::atMost(elementCount(stored), 2 * elementCount(value));
  };
  std::optional<SmallVector<Operation *>> slice = constantSlice(value);
  return slice && llvm::any_of(*slice, isNarrowWeight);
}

static bool isPlainMap(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return isa<ReshapeOp>(op) ||
         (map && map.getTile().empty() && map.getTables().empty());
}

static bool looksUp(Operation *user, Value table) {
  auto map = dyn_cast<MapOp>(user);
  return map && llvm::is_contained(map.getTables(), table);
}

/// Whether `op` would be a second copy of a large table.
static bool copiesTable(Operation *op) {
  if (!onlyMoves(op) || op->getNumOperands() != 1)
    return false;
  Value table = op->getOperand(0);
  return elementCount(table).fixed() > kSmallConstant &&
         elementCount(table) == elementCount(op->getResult(0)) &&
         llvm::any_of(table.getUsers(),
                      [&](Operation *user) { return looksUp(user, table); });
}

/// Whether each reader of `value` can decode just the elements that it takes.
static bool isReadInPlace(Value value) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (isa<ReshapeOp>(user))
      return isReadInPlace(user->getResult(0));
    return !looksUp(user, value);
  });
}

/// Takes along the constants that only `op` has read.
static void eraseFolded(Operation *op) {
  llvm::SetVector<Value> operands(op->operand_begin(), op->operand_end());
  op->erase();
  for (Value operand : operands)
    if (operand.use_empty() && constantValue(operand))
      operand.getDefiningOp()->erase();
}

constexpr size_t kBytesBetweenSweeps = size_t{1} << 26;

namespace {
struct FoldConstants : dlc::impl::FoldConstantsPassBase<FoldConstants> {
  /// A weight that is stored narrow stays so, and the maps that decode it stay
  /// in the graph. Whatever else follows from it is still computed now.
  void fold(Operation *op, DenseSet<Value> &decoded) {
    auto isKnown = [&](Value value) {
      return constantValue(value) || decoded.contains(value);
    };
    if (op->getNumResults() != 1 || isProgramOp(op) ||
        !llvm::all_of(op->getOperands(), isKnown) || !dimsOf(op).empty())
      return foldOp(op, /*atAnySize=*/false);
    Value result = op->getResult(0);
    if (isPlainMap(op) && isReadInPlace(result) &&
        (isStoredNarrow(result) || copiesTable(op))) {
      decoded.insert(result);
      return;
    }
    int64_t largest = 0;
    for (Value operand : op->getOperands())
      if (decoded.contains(operand))
        largest = std::max(largest, elementCount(operand).fixed());
    if (elementCount(result).fixed() > kMaxGrowth * largest)
      return foldOp(op, /*atAnySize=*/false);
    if (ElementsAttr value = evaluateConstant(result))
      replaceByConstant(op, value);
  }

  void runOnOperation() override {
    for (Block &body : getOperation())
      eraseUnusedOps(body);
    DenseSet<Value> decoded;
    ConstantSweeper sweeper;
    for (Block *block : tensorBlocks(getOperation()))
      for (Operation &op : llvm::make_early_inc_range(*block)) {
        Operation *before = op.getPrevNode();
        fold(&op, decoded);
        if (op.getPrevNode() == before)
          continue;
        // A reshaped constant has the bytes of its operand.
        if (!isa<ReshapeOp>(op))
          sweeper.own(cast<ConstantOp>(op.getPrevNode()).getValue());
        eraseFolded(&op);
        if (sweeper.newBytes() > kBytesBetweenSweeps)
          sweeper.sweep(getOperation());
      }
    for (Block &body : getOperation())
      eraseUnusedOps(body);
    sweeper.sweep(getOperation());
  }
};
} // namespace
