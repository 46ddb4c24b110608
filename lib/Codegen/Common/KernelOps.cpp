// The dlck dialect and its verifiers.
#include "Common/Layout.h"
#include "Common/Regions.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

#include "dlc/Codegen/KernelDialect.cpp.inc"
#include "dlc/Codegen/KernelEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dlc/Codegen/KernelAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "dlc/Codegen/KernelOps.cpp.inc"

void DlckDialect::initialize() {
  addAttributes<ExtentsLayoutAttr, TilesAttr>();
  addOperations<
#define GET_OP_LIST
#include "dlc/Codegen/KernelOps.cpp.inc"
      >();
}

LogicalResult DlckDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  bool isLayout = attribute.getName() == kLayoutAttr;
  if (!isLayout && attribute.getName() != kSkewAttr)
    return success();
  if (op->getNumResults() != 1 ||
      !(isa<NestOp>(op) || (isLayout && isa<ConcatOp, ChooseOp, SwitchOp>(op))))
    return op->emitOpError("cannot have a ") << attribute.getName();
  auto axes =
      llvm::to_vector(llvm::seq(tensorType(op->getResult(0)).getRank()));
  if (isLayout) {
    auto layout = dyn_cast<DenseI64ArrayAttr>(attribute.getValue());
    if (!layout || !std::ranges::is_permutation(layout.asArrayRef(), axes))
      return op->emitOpError("needs a layout that lists each of its ")
             << axes.size() << " axes once";
  } else if (auto skew = dyn_cast<IntegerAttr>(attribute.getValue());
             !skew || !llvm::is_contained(axes, skew.getInt())) {
    return op->emitOpError("is skewed along an axis that it lacks");
  }
  if (needsRowMajor(op->getResult(0)))
    return op->emitOpError("has a ")
           << attribute.getName() << ", but a user takes it as row-major";
  return success();
}

AffineMap ExtentsLayoutAttr::getAffineMap() const {
  return makeStridedLinearLayoutMap(
      SmallVector<int64_t>(getShape().getValues().size(), ShapedType::kDynamic),
      /*offset=*/0, getContext());
}

void NestOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getDest())
    return;
  effects.emplace_back(MemoryEffects::Read::get());
  effects.emplace_back(MemoryEffects::Write::get());
}

void RoutineOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getDest())
    return;
  effects.emplace_back(MemoryEffects::Read::get());
  effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult RoutineOp::verify() {
  if (!getDest() == !getResult())
    return emitOpError("needs either a result or a dest");
  return success();
}

LogicalResult NestOp::verify() {
  if (!getDest() == !getResult())
    return emitOpError("needs either a result or a dest");
  if (getReads().size() != getTerms().size() + getInputs().size())
    return emitOpError("needs a read for each term and input");
  if (isReduction() == getTerm().empty() ||
      isReduction() != getOrder().has_value())
    return emitOpError("needs a term and an order exactly if it has a sum");
  if (getBody().getNumArguments() + getSideWrites() !=
          getInputs().size() + isReduction() ||
      (isReduction() && getTerm().getNumArguments() != getTerms().size()))
    return emitOpError("needs a region argument for each operand");
  if (getContinues()) {
    NestOp next = nextInLaunch(*this);
    auto rowsOf = [](NestOp op) {
      return llvm::map_to_vector(
          *op.getRowLoops(), [&](int64_t loop) { return op.getLoops()[loop]; });
    };
    if (!getRowLoops() || !next || !next.getRowLoops() ||
        rowsOf(next) != rowsOf(*this))
      return emitOpError("continues in no nest that has the same rows");
  }
  if (getInGroups() && (!getVectorLoop() || !isReduction()))
    return emitOpError("needs a vector loop and a sum to have groups");
  if (getVectorLoop() && *getVectorLoop() >= getLoops().size())
    return emitOpError("has vectors along a loop that it lacks");
  return success();
}

/// Whether `part` is what the body of `loop` sees of `whole`. One that has a
/// place of its own may have any length.
static bool isSliceOf(Type part, Type whole, size_t axis, ForSlicesOp loop,
                      bool hasOwnPlace) {
  Shape shape = shapeOf(whole);
  if (axis >= std::min(shape.size(), shapeOf(part).size()) ||
      (!hasOwnPlace && shape[axis] != loop.getTotal()))
    return false;
  shape[axis] = hasOwnPlace ? shapeOf(part)[axis] : loop.getSliceExtent();
  return part == withShape(whole, shape);
}

LogicalResult ForSlicesOp::verify() {
  if (getStep().lowest() < 1 || !surely::atLeast(getSize(), getStep()))
    return emitOpError("needs a positive step, and a size that leaves no gap");
  if (!getLength() && !surely::multipleOf(getTotal() - getSize(), getStep()))
    return emitOpError("needs a length, since its last slice may be short");
  if (getSideBySide() && getSize() != getStep())
    return emitOpError("cannot run slices that overlap side by side");
  if (getCutValues().size() != getCuts().size() ||
      getCutLimits().size() != getCuts().size() ||
      !llvm::all_of(getCuts(), [](Extent cut) { return bool(cut.asDim()); }))
    return emitOpError("needs a dimension, a value and a limit for each cut");
  FailureOr<ValueRange> yielded = yieldedBy(*this, getRegion());
  if (failed(yielded))
    return failure();
  if (getAxes().size() != getNumResults() ||
      (!getFirsts().empty() && getFirsts().size() != getNumResults()))
    return emitOpError("needs an axis for each result");
  for (auto [part, whole, axis] :
       llvm::zip_equal(*yielded, getResults(), getAxes()))
    if (!isSliceOf(part.getType(), whole.getType(), axis, *this,
                   !getFirsts().empty()))
      return emitOpError("yields a ")
             << part.getType() << ", which is no slice of its result";
  return success();
}

LogicalResult kernel::SliceOp::verify() {
  if (!isSliceOf(getType(), getInput().getType(), getAxis(), getParentOp(),
                 getFrom().has_value()))
    return emitOpError("does not give the slice that its loop is at");
  return success();
}

LogicalResult DefineOp::verify() {
  if (getValue().highest() > getDim().getHighest())
    return emitOpError("gives its dimension a value outside its range");
  return success();
}

LogicalResult ViewOp::verify() {
  Extent bytes = spanBytes(shapeOf(getType()), stridesOf(getResult()),
                           getType().getElementType());
  if (getOffset().highest() < 0 ||
      (bytes.lowest() > 0 &&
       surely::below(tensorBytes(getBase().getType()), getOffset() + bytes)))
    return emitOpError("takes ") << bytes << " bytes at " << getOffset()
                                 << ", which lie outside its base";
  return success();
}

/// Whether `dim` has a value where `op` runs.
static bool isGiven(DimAttr dim, Operation *op) {
  if (inputDims(op->getParentOfType<func::FuncOp>()).contains(dim))
    return true;
  for (ForSlicesOp loop : loopsAround(op))
    if (dim == loop.getStart() || dim == loop.getLengthAttr() ||
        llvm::is_contained(loop.getCuts(), dim))
      return true;
  while (!isa<func::FuncOp>(op)) {
    op = op->getPrevNode() ? op->getPrevNode() : op->getParentOp();
    if (auto define = dyn_cast<DefineOp>(op);
        define ? define.getDim() == dim
               : llvm::is_contained(dimsGivenBy(op), dim))
      return true;
  }
  return false;
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<ModuleOp>(*this, getKernelAttr());
  if (!kernel || !llvm::hasSingleElement(kernel.getOps<FunctionOpInterface>()))
    return emitOpError("names no kernel");
  // Once its code is generated, a kernel takes addresses.
  auto function = *kernel.getOps<FunctionOpInterface>().begin();
  // Where sizes vary, the kernel has names of its own for them.
  auto isAlike = [&](Type own, Type given) {
    auto a = dyn_cast<MemRefType>(own), b = cast<MemRefType>(given);
    return a == b ||
           (a && !getSizes().empty() && a.getShape() == b.getShape() &&
            a.getElementType() == b.getElementType());
  };
  if (!kernel->hasAttr(kTasksAttr) &&
      !llvm::equal(function.getArgumentTypes(), getArgs().getTypes(), isAlike))
    return emitOpError("has other buffers than its kernel takes");
  if (getSizes().size() != sizesOf(kernel).size())
    return emitOpError("has other sizes than its kernel takes");
  llvm::SetVector<DimAttr> dims;
  for (Extent size : getSizes())
    size.collectDims(dims);
  for (DimAttr dim : dims)
    if (!isGiven(dim, *this))
      return emitOpError("runs where ") << dim << " has no size";
  return success();
}
