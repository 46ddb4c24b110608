#include "MapBuilder.h"

using namespace mlir;
using namespace dlc;

MapBuilder::MapBuilder(Emitter &builder, RankedTensorType result)
    : MapBuilder(builder, result, shapeOf(result), {},
                 LinearMap::identity(result.getRank())) {}

MapBuilder::MapBuilder(Emitter &builder, RankedTensorType result, Extents loops,
                       ArrayRef<int64_t> tile, LinearMap writes)
    : outside(builder), resultType(result), loops(loops), tile(tile),
      writes(std::move(writes)),
      inside(builder.getLoc(), builder.getContext()) {
  inside.setInsertionPointToEnd(body.get());
}

MapBuilder MapBuilder::interleaving(Emitter &builder, RankedTensorType result,
                                    Extents loops, ArrayRef<int64_t> tile,
                                    ArrayRef<int64_t> strides) {
  return {builder, result, loops, tile, interleavingMap(loops.size(), strides)};
}

Scalar MapBuilder::read(Value tensor, const LinearMap &at) {
  Type element = tensorType(tensor).getElementType();
  Value argument =
      body->insertArgument(inputs.size(), scalarType(element), inside.getLoc());
  inputs.push_back(tensor);
  reads.push_back(at.toAttr(inside.getContext()));
  return {inside, argument, element};
}

Scalar MapBuilder::read(Value tensor) {
  return read(tensor, broadcastMap(shapeOf(tensor), loops));
}

Scalar MapBuilder::readAlong(Value vector, size_t loop) {
  return read(vector, pickLoops(loops.size(), static_cast<int64_t>(loop)));
}

Scalar MapBuilder::lookUp(Value table, ArrayRef<Scalar> indices) {
  Type element = tensorType(table).getElementType();
  tables.push_back(table);
  Value argument = body->addArgument(table.getType(), inside.getLoc());
  auto positions = llvm::map_to_vector(indices, [&](Scalar index) {
    return constant(inside.getI64Type(), index).value();
  });
  return {inside,
          ReadOp::create(inside, scalarType(element), argument, positions),
          element};
}

Scalar MapBuilder::index(size_t loop) {
  Type i64 = inside.getI64Type();
  return {inside, IndexOp::create(inside, i64, loop), i64};
}

Scalar MapBuilder::constant(Type element, Scalar number) {
  return Scalar::constant(inside, element, number);
}

Scalar MapBuilder::extent(Extent value) {
  return value.isFixed() ? constant(inside.getI64Type(), value.fixed())
                         : read(extentValue(outside, value));
}

Value MapBuilder::yield(ArrayRef<Scalar> values) {
  YieldOp::create(inside, llvm::map_to_vector(values, [](Scalar scalar) {
                    return scalar.value();
                  }));
  auto map = MapOp::create(outside, resultType, inputs, tables, loops, tile,
                           outside.getArrayAttr(reads),
                           writes.toAttr(outside.getContext()));
  map.getBodyRegion().push_back(body.release());
  return map;
}

LinearMap dlc::broadcastMap(Extents shape, Extents loops) {
  LinearMap map{loops.size(), {}};
  for (size_t loop = loops.size() - shape.size(); Extent extent : shape) {
    map.axes.push_back(extent == loops[loop]
                           ? LinearIndex::loop(loops.size(), loop)
                           : LinearIndex::constant(loops.size(), 0));
    ++loop;
  }
  return map;
}

LinearMap dlc::interleavingMap(size_t rank, ArrayRef<int64_t> strides) {
  LinearMap map = LinearMap::identity(rank + strides.size());
  map.axes.truncate(rank);
  for (auto [i, stride] : llvm::enumerate(strides)) {
    size_t axis = rank - strides.size() + i;
    map.axes[axis].steps[axis] = stride;
    map.axes[axis].steps[rank + i] = 1;
  }
  return map;
}

LinearMap dlc::pickLoops(size_t loopCount, ArrayRef<int64_t> loops) {
  LinearMap map{loopCount, {}};
  for (int64_t loop : loops)
    map.axes.push_back(LinearIndex::loop(loopCount, loop));
  return map;
}

Value dlc::splat(Emitter &builder, RankedTensorType type, double number) {
  if (!type.hasStaticShape()) {
    MapBuilder map(builder, type);
    return map.yield(map.read(splat(builder, withShape(type, {}), number)));
  }
  Type element = type.getElementType();
  Attribute value;
  if (element.isFloat())
    value = builder.getFloatAttr(element, number);
  else
    value = builder.getIntegerAttr(element, static_cast<int64_t>(number));
  return ConstantOp::create(builder, DenseElementsAttr::get(type, value));
}

Value dlc::reshape(Emitter &builder, Value tensor, Extents shape) {
  return builder.createOrFold<ReshapeOp>(withShape(tensor.getType(), shape),
                                         tensor);
}

Value dlc::extentValue(Emitter &builder, Extent value) {
  RankedTensorType type = tensorOf({}, builder.getI64Type());
  if (value.isFixed())
    return ConstantOp::create(builder,
                              DenseElementsAttr::get(type, value.fixed()));
  return ExtentOp::create(builder, type, value);
}
