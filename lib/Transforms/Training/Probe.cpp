#include "Probe.h"

#include "Batch.h"
#include "Entry.h"

#include "../FoldConstants.h"

#include <cmath>

using namespace mlir;
using namespace dlc;

/// Such a number cannot be told from one that happens to equal the batch size.
static bool isMultiple(SplatElementsAttr value, int64_t probe) {
  double number = value.getElementType().isFloat()
                      ? value.getSplatValue<APFloat>().convertToDouble()
                      : value.getSplatValue<APInt>().signedRoundToDouble();
  return number > 0 && number < 0x1p32 &&
         std::fmod(number, static_cast<double>(probe)) == 0;
}

DimAttr dlc::replaceProbe(func::FuncOp main, int64_t probe) {
  MLIRContext *context = main.getContext();
  auto batch = DimAttr::get(context, StringAttr::get(context, "dlc.probe"), 1,
                            kMaxElements);
  for (BlockArgument input : main.getArguments())
    if (Shape shape = shapeOf(input); !shape.empty() && shape.front() == probe)
      input.setType(
          withShape(input.getType(), joined({batch}, shape.drop_front())));

  for (Operation &op :
       llvm::make_early_inc_range(main.front().without_terminator())) {
    Value result = op.getResult(0);
    auto fill = dyn_cast_if_present<SplatElementsAttr>(constantValue(result));
    if (fill && isMultiple(fill, probe)) {
      emitError(op.getLoc(), "the batch axis is lost at ")
          << op.getName() << ", which holds the batch size as a number";
      return nullptr;
    }
    Shape shape = shapeOf(result);
    for (Extent &extent : shape)
      if (extent.isFixed() && extent.fixed() % probe == 0)
        extent = Extent(batch) * (extent.fixed() / probe);
    if (shape == shapeOf(result))
      continue;
    RankedTensorType type = withShape(result.getType(), shape);
    result.setType(type);
    if (auto slice = dyn_cast<SliceOp>(op))
      slice.setSizesAttr(extentsAttr(context, shape));
    if (fill) {
      Emitter builder(op.getLoc(), &op);
      Value one =
          ConstantOp::create(builder, fill.resizeSplat(withShape(type, {})));
      result.replaceAllUsesWith(BroadcastOp::create(builder, type, one));
      op.erase();
    }
  }
  updateSignature(main);
  return batch;
}
