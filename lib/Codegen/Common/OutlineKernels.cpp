#include "Common/Factors.h"
#include "Common/Regions.h"
#include "dlc/Codegen/Passes.h"
#include "dlc/Dialect/Sizes.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/BLAKE3.h"

namespace dlc {
#define GEN_PASS_DEF_OUTLINEKERNELS
#include "dlc/Codegen/Passes.h.inc"
} // namespace dlc

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// A name for profiles. Nothing else depends on it.
StringRef familyOf(Operation *op) {
  auto nest = dyn_cast<NestOp>(op);
  if (!nest)
    return stringifyRoutine(cast<RoutineOp>(op).getKind());
  if (nest.getRowLoops())
    return "rows";
  if (!nest.isReduction())
    return isCopy(nest) ? "copy" : "map";
  Nest loops = Nest::of(nest);
  auto hasWindow = [&](const Access &term) {
    return llvm::any_of(term.map.axes, [&](const LinearIndex &axis) {
      auto moves = [](Extent step) { return step != 0; };
      Extents steps(axis.steps);
      return llvm::any_of(steps.take_front(loops.loops.size()), moves) &&
             llvm::any_of(steps.take_back(loops.over.size()), moves);
    });
  };
  if (llvm::none_of(loops.terms, hasWindow) ||
      (nest.isContraction() && loops.over.size() == 1))
    return nest.isContraction() ? "gemm" : "reduce";
  if (!nest.isContraction())
    return "pool";
  return loops.over.back() == 1 && productsInStep(nest) < 4 ? "depthwise"
                                                            : "conv";
}

Extent flopsOf(Operation *op) {
  auto nest = dyn_cast<NestOp>(op);
  if (!nest)
    return 0;
  Shape loops = nest.getLoops();
  Extent flops = product(loops) * countArithmetic(nest.getBody());
  if (!nest.isReduction())
    return flops;
  // A nest that takes one lane or part at a time has a loop for them.
  loops = loops.drop_back(nest.getPerLane())
              .drop_front(nest.getPartBlocks().has_value());
  return flops + product(loops) * product(nest.getOver()) *
                     (nest.isContraction() ? 2 * productsInStep(nest)
                                           : opsInStep(nest));
}

/// A function of `arguments` that does `ops`.
func::FuncOp outline(ArrayRef<Operation *> ops, ArrayRef<Value> arguments) {
  Location loc = ops.back()->getLoc();
  OpBuilder builder(loc.getContext());
  auto function = func::FuncOp::create(
      loc, "kernel",
      builder.getFunctionType(ValueRange(arguments).getTypes(), {}));
  builder.setInsertionPointToStart(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(arguments, function.getArguments());
  for (Operation *op : ops) {
    for (Value operand : op->getOperands())
      if (!mapping.contains(operand))
        builder.clone(*operand.getDefiningOp(), mapping);
    // Those are about the launch.
    builder.clone(*op, mapping)
        ->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  }
  func::ReturnOp::create(builder, loc);
  return function;
}

/// Names by their order the dimensions of `kernel` that are not those of the
/// inputs of `main`. Returns what each of its dimensions stands for.
Shape renameInnerDims(func::FuncOp kernel, func::FuncOp main) {
  llvm::SetVector<DimAttr> own = dimsOf(kernel), given = inputDims(main);
  DenseMap<DimAttr, Extent> renamed, original;
  for (auto [number, dim] : llvm::enumerate(own)) {
    DimAttr name = given.contains(dim)
                       ? dim
                       : newDim(main, "s" + Twine(number), dim.getLowest(),
                                dim.getHighest());
    renamed[dim] = name;
    original[name] = dim;
  }
  if (!llvm::set_is_subset(own, given)) {
    substituteDims(kernel, [&](DimAttr dim) { return renamed.at(dim); });
    own = dimsOf(kernel);
  }
  return llvm::map_to_vector(own,
                             [&](DimAttr dim) { return original.at(dim); });
}

struct OutlineKernels : dlc::impl::OutlineKernelsBase<OutlineKernels> {
  /// The kernel that does what `function` does, which it takes or discards.
  ModuleOp intern(func::FuncOp function, Operation *op) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    function.print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
    ModuleOp &kernel = kernels[text];
    if (kernel) {
      function.erase();
      return kernel;
    }
    auto builder = OpBuilder::atBlockEnd(getOperation().getBody());
    kernel = ModuleOp::create(
        builder, op->getLoc(),
        StringRef((familyOf(op) + "_" + Twine(kernels.size() - 1)).str()));
    Extent flops;
    for (Operation &each : function.front())
      flops += flopsOf(&each);
    kernel->setAttr(kFlopsAttr, ExtentAttr::get(&getContext(), flops));
    if (auto sizes = dimsOf(function); !sizes.empty())
      kernel->setAttr(kSizesAttr, builder.getArrayAttr(
                                      llvm::to_vector_of<Attribute>(sizes)));
    kernel->setAttr(kDigestAttr,
                    builder.getStringAttr(llvm::toHex(llvm::BLAKE3::hash<16>(
                        llvm::arrayRefFromStringRef(text)))));
    kernel.push_back(function);
    return kernel;
  }

  void launch(ArrayRef<Operation *> ops) {
    Operation *op = ops.back();
    llvm::SetVector<Value> arguments;
    for (Operation *each : ops)
      for (Value operand : each->getOperands())
        if (isa<MemRefType>(operand.getType()))
          arguments.insert(operand);
    func::FuncOp function = outline(ops, arguments.getArrayRef());
    Shape sizes =
        renameInnerDims(function, op->getParentOfType<func::FuncOp>());
    ModuleOp kernel = intern(function, op);
    OpBuilder builder(op);
    LaunchOp::create(builder, op->getLoc(), kernel.getSymName().value_or(""),
                     arguments.getArrayRef(), sizes)
        ->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    for (Operation *each : ops)
      each->erase();
  }

  void runOnOperation() override {
    kernels.clear();
    SmallVector<Operation *> sharing;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      function.walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (!isa<NestOp, RoutineOp>(op))
          return WalkResult::advance();
        sharing.push_back(op);
        if (auto nest = dyn_cast<NestOp>(op); !nest || !nest.getContinues())
          launch(std::exchange(sharing, {}));
        return WalkResult::skip();
      });
  }

  llvm::StringMap<ModuleOp> kernels;
};

} // namespace
