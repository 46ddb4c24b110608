#include "dlc/Dialect/Sizes.h"

#include "dlc/Dialect/LinearMap.h"
#include "dlc/Dialect/NetworkOps.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/SortOps.h"
#include "dlc/Dialect/SourceName.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

static AttrTypeWalker walkerOfExtents(function_ref<void(Extent)> visit) {
  AttrTypeWalker walker;
  walker.addWalk([=](ExtentAttr one) { visit(one.getValue()); });
  walker.addWalk([=](RequirementAttr one) { visit(one.getValue()); });
  walker.addWalk([=](DimAttr dim) { visit(dim); });
  walker.addWalk(
      [=](ExtentsAttr list) { llvm::for_each(list.getValues(), visit); });
  return walker;
}

void dlc::forEachExtent(Operation *op, function_ref<void(Extent)> visit) {
  AttrTypeWalker walker = walkerOfExtents(visit);
  op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    if (isa<arith::ArithDialect>(inner->getDialect()))
      return;
    for (Region &region : inner->getRegions())
      for (Type type : region.getArgumentTypes())
        walker.walk(type);
    for (Type type : inner->getOperandTypes())
      walker.walk(type);
    for (Type type : inner->getResultTypes())
      walker.walk(type);
    walker.walk(inner->getAttrDictionary());
  });
}

llvm::SetVector<DimAttr> dlc::dimsOf(Operation *op) {
  llvm::SetVector<DimAttr> dims;
  forEachExtent(op, [&](Extent extent) { extent.collectDims(dims); });
  return dims;
}

llvm::SetVector<DimAttr> dlc::ownDimsOf(Operation *op) {
  llvm::SetVector<DimAttr> dims;
  auto collect = [&](Extent extent) { extent.collectDims(dims); };
  AttrTypeWalker walker = walkerOfExtents(collect);
  walker.walk(op->getAttrDictionary());
  for (Type type : op->getResultTypes())
    walker.walk(type);
  return dims;
}

llvm::SetVector<DimAttr> dlc::inputDims(func::FuncOp function) {
  llvm::SetVector<DimAttr> dims;
  for (Type input : function.getArgumentTypes())
    for (Extent extent : shapeOf(input))
      if (DimAttr dim = extent.asDim())
        dims.insert(dim);
  dims.insert_range(boundsOf(function));
  return dims;
}

void dlc::substituteDims(Operation *op, function_ref<Extent(DimAttr)> sizeOf) {
  MLIRContext *context = op->getContext();
  auto each = [&](Extents extents) {
    return Shape(llvm::map_range(
        extents, [&](Extent extent) { return extent.substitute(sizeOf); }));
  };
  auto whole = [](auto replacement) {
    return std::pair(replacement, WalkResult::skip());
  };
  using NewAttribute = AttrTypeReplacer::ReplaceFnResult<Attribute>;

  AttrTypeReplacer replacer;
  replacer.addReplacement([&](ExtentAttr one) -> NewAttribute {
    return whole(ExtentAttr::get(context, one.getValue().substitute(sizeOf)));
  });
  replacer.addReplacement([&](RequirementAttr one) -> NewAttribute {
    return whole(RequirementAttr::get(
        context, one.getValue().substitute(sizeOf), one.getMessage()));
  });
  replacer.addReplacement([&](ExtentsAttr list) -> NewAttribute {
    // A buffer's layout holds such a list even if it is all numbers.
    return areFixed(list.getValues())
               ? whole(Attribute(list))
               : whole(extentsAttr(context, each(list.getValues())));
  });
  replacer.addReplacement([&](IndexMapAttr attribute) -> NewAttribute {
    LinearMap map = LinearMap::from(attribute);
    for (LinearIndex &axis : map.axes)
      axis = {each(axis.steps), axis.offset.substitute(sizeOf)};
    return whole(map.toAttr(context));
  });
  replacer.addReplacement(
      [&](RankedTensorType type) -> AttrTypeReplacer::ReplaceFnResult<Type> {
        return whole(withShape(type, each(shapeOf(type))));
      });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

Requirements::Requirements(func::FuncOp function) {
  if (auto list = function->getAttrOfType<ArrayAttr>(DlcDialect::kRequiresAttr))
    for (auto requirement : list.getAsRange<RequirementAttr>())
      if (known.insert(requirement.getValue()).second)
        requirements.push_back(requirement);
}

void Requirements::atLeast(Extent value, Extent least, Location source,
                           const Twine &reason) {
  Extent margin = value - least;
  if (margin.lowest() >= 0 || !known.insert(margin).second)
    return;
  MLIRContext *context = source.getContext();
  requirements.push_back(RequirementAttr::get(
      context, margin,
      StringAttr::get(context, "node '" + sourceName(source) + "' " + reason)));
}

void Requirements::equal(Extent a, Extent b, Location source,
                         const Twine &reason) {
  atLeast(a, b, source, reason);
  atLeast(b, a, source, reason);
}

void Requirements::withinLimits(Extents extents, Location source) {
  if (areFixed(extents))
    return;
  Extent points = 1;
  for (Extent extent : extents) {
    atLeast(extent, 0, source,
            llvm::formatv("needs {0} to be at least 0", extent));
    points *= max(extent, 1);
  }
  atLeast(kMaxElements, points, source,
          "would pass the limit of 2^40 elements");
}

void Requirements::addThoseOf(Operation *op) {
  Location source = op->getLoc();
  auto fitsWindow = [&](auto typed) {
    bool isCeiling = op->hasAttr("ceil_mode");
    for (auto [extent, axis] : llvm::zip_equal(
             shapeOf(typed.getInput()).drop_front(2), typed.getWindow())) {
      Extent least = axis.span() - axis.padBefore - axis.padAfter -
                     (isCeiling ? axis.stride - 1 : 0);
      atLeast(extent, least, source,
              llvm::formatv("needs {0} to be at least {1} for its window",
                            extent, least));
      atLeast(min(axis.padBefore, axis.padAfter), 0, source,
              "needs padding that is not negative");
    }
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<ConvOp, MaxPoolOp, AveragePoolOp>(fitsWindow)
      .Case([&](ReshapeOp reshape) {
        if (elementCount(reshape.getInput()) != elementCount(reshape))
          equal(elementCount(reshape.getInput()), elementCount(reshape), source,
                "cannot reshape " + listText(shapeOf(reshape.getInput())) +
                    " to " + listText(shapeOf(reshape.getType())));
      })
      .Case([&](SliceOp slice) {
        for (auto [extent, start, size, step] :
             llvm::zip_equal(shapeOf(slice.getInput()), slice.getStarts(),
                             slice.getSizes(), slice.getSteps())) {
          if (areFixed({extent, start, size}))
            continue;
          Extent last = start + (size - 1) * step;
          Extent margin = step > 0 ? min(start, extent - 1 - last)
                                   : min(last, extent - 1 - start);
          atLeast(max(margin, -size), 0, source,
                  llvm::formatv("needs {0} elements of an axis that has {1}",
                                size, extent));
        }
      })
      .Case([&](ArgsortOp sort) {
        Extent length = shapeOf(sort.getKeys()).back();
        Extent count = shapeOf(sort.getType()).back();
        atLeast(
            length, count, source,
            llvm::formatv("cannot take {0} of {1} elements", count, length));
        atLeast(kMaxSortedLength, length, source,
                "would sort 2^31 elements or more");
      })
      .Case([&](MapOp map) { withinLimits(map.getLoops(), source); })
      .Case([&](ContractOp sum) {
        withinLimits(sum.getLoops(), source);
        withinLimits(sum.getOver(), source);
      })
      .Case([&](AccumulateOp sum) { withinLimits(sum.getOver(), source); });
  for (Type type : op->getResultTypes())
    withinLimits(shapeOf(type), source);
}

void Requirements::storeIn(Block &block, size_t first) const {
  DenseMap<DimAttr, Operation *> givers;
  for (Operation &op : block)
    for (DimAttr dim : dimsGivenBy(&op))
      givers[dim] = &op;
  auto function = dyn_cast<func::FuncOp>(block.getParentOp());
  SmallVector<Attribute> listed;
  llvm::append_range(listed, list().take_front(first));
  for (RequirementAttr each : list().drop_front(first)) {
    llvm::SetVector<DimAttr> dims;
    each.getValue().collectDims(dims);
    Operation *last = nullptr;
    for (DimAttr dim : dims)
      if (Operation *giver = givers.lookup(dim);
          giver && (!last || last->isBeforeInBlock(giver)))
        last = giver;
    if (function && !last) {
      listed.push_back(each);
      continue;
    }
    // What was stated earlier has the plainer message, and is checked first.
    OpBuilder builder(
        &block,
        std::find_if_not(last ? std::next(last->getIterator()) : block.begin(),
                         block.end(), llvm::IsaPred<RequireOp>));
    RequireOp::create(builder, builder.getUnknownLoc(), each.getValue(),
                      each.getMessage().getValue());
  }
  if (listed.size() == first)
    return;
  function->setAttr(DlcDialect::kRequiresAttr,
                    ArrayAttr::get(function.getContext(), listed));
}

RequirementAttr dlc::settleRequirements(func::FuncOp function) {
  Requirements all(function);
  SmallVector<Attribute> open;
  for (RequirementAttr requirement : all.list()) {
    if (requirement.getValue().highest() < 0)
      return requirement;
    if (requirement.getValue().lowest() < 0)
      open.push_back(requirement);
  }
  function->removeAttr(DlcDialect::kRequiresAttr);
  if (!open.empty())
    function->setAttr(DlcDialect::kRequiresAttr,
                      ArrayAttr::get(function.getContext(), open));
  return {};
}
