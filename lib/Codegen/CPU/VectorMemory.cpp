#include "CPU/VectorMemory.h"

#include "Common/Layout.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Analysis/VectorUtils.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

/// The longest run of elements that a padded tap reads from a fill buffer.
constexpr int64_t kMaxFillElements = 4096;

Value VectorMemory::splat(Extent number) {
  return number.isFixed() ? b.splat(b.getI64IntegerAttr(number.fixed()))
                          : b.pure<vector::BroadcastOp>(
                                b.vectorOf(b.getI64Type()), b.value(number));
}

Value VectorMemory::laneValues(const Index &first, Extent step) {
  Value steps = b.pure<arith::MulIOp>(b.laneNumbers(), splat(step));
  Value start = b.pure<vector::BroadcastOp>(steps.getType(), b.value(first));
  return b.pure<arith::AddIOp>(start, steps);
}

/// LLVM 22 for AVX2 can turn the constant half of a mask into a plain load,
/// which faults. So it sees no constant in masks that are combined.
Value VectorMemory::areBelow(Value lanes, Extent limit) {
  return b.pure<arith::CmpIOp>(arith::CmpIPredicate::ult, lanes,
                               laneValues(b.opaque(b.value(limit)), 0));
}

Value VectorMemory::maskOf(const Bound &bound, Point point,
                           const Columns &columns) {
  point[vectorLoop] = columns.first;
  Value indices =
      laneValues(b.at(bound.index, point), bound.index.steps[vectorLoop]);
  return areBelow(indices, bound.size);
}

VectorMemory::Guards VectorMemory::guardsOf(const Stream &stream,
                                            const Point &point) {
  Guards guards;
  for (const Bound &bound : stream.bounds) {
    if (bound.index.steps[vectorLoop] == 0)
      guards.allLanes = b.both(guards.allLanes, holdsAt(b, bound, point));
    else
      guards.perLane.push_back(bound);
  }
  return guards;
}

Value VectorMemory::tailMask(const Columns &columns) {
  if (columns.mask)
    return columns.mask;
  SmallVector<bool> isUsed(b.lanes.least, false);
  std::fill_n(isUsed.begin(), columns.count, true);
  return b.constant(
      DenseElementsAttr::get(b.vectorOf(b.getI1Type()), ArrayRef(isUsed)));
}

Value VectorMemory::fullMask(const Guards &guards, const Point &point,
                             const Columns &columns) {
  Value mask = tailMask(columns);
  if (!columns.mask && columns.count < b.lanes.least)
    mask = areBelow(b.laneNumbers(), columns.count);
  if (guards.allLanes)
    mask = b.both(mask,
                  b.pure<vector::BroadcastOp>(mask.getType(), guards.allLanes));
  for (const Bound &bound : guards.perLane)
    mask = b.both(mask, maskOf(bound, point, columns));
  return mask;
}

/// Bounds are linear, so then they hold for all the lanes in between.
Value VectorMemory::firstAndLastHold(const Guards &guards, const Point &point,
                                     const Columns &columns) {
  Value all = guards.allLanes;
  Point last = point;
  last[vectorLoop] += columns.count - 1;
  for (const Bound &bound : guards.perLane)
    all =
        b.both(b.both(all, holdsAt(b, bound, point)), holdsAt(b, bound, last));
  return all;
}

TypedAttr VectorMemory::stored(TypedAttr scalar) {
  return scalar.getType().isInteger(1) ? b.getI8IntegerAttr(0) : scalar;
}

Value VectorMemory::fromStored(Value vector, Type element) {
  if (!element.isInteger(1))
    return vector;
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, vector,
                               b.splat(b.getI8IntegerAttr(0)));
}

Value VectorMemory::fillBuffer(TypedAttr fill, int64_t count) {
  auto size = int64_t(llvm::PowerOf2Ceil(count));
  auto value = DenseElementsAttr::get(
      RankedTensorType::get({size}, fill.getType()), ArrayRef<Attribute>(fill));
  auto globals = b.module().getOps<LLVM::GlobalOp>();
  auto found = llvm::find_if(globals, [&](LLVM::GlobalOp global) {
    return global.getValueOrNull() == value;
  });
  if (found != globals.end())
    return b.pure<LLVM::AddressOfOp>(*found);
  std::string name = "fill." + std::to_string(llvm::range_size(globals));
  auto atTop = OpBuilder::atBlockBegin(b.module().getBody());
  return b.pure<LLVM::AddressOfOp>(LLVM::GlobalOp::create(
      atTop, b.getLoc(), LLVM::LLVMArrayType::get(fill.getType(), size),
      /*isConstant=*/true, LLVM::Linkage::Private, name, value,
      kBufferAlignment));
}

/// A padded tap reads a buffer of `fill` in place of the tensor. The inner
/// loops walk either one, so the choice is made once, outside them.
Value VectorMemory::addressOrFill(const Stream &stream, const Point &point,
                                  Value isInside, TypedAttr fill) {
  // A tile's vectors may start past the last column.
  int64_t span = kMaxScalableBytes;
  Index inner;
  for (size_t loop = extents.size(); loop-- > 0;) {
    Extent step = stream.offset.steps[loop];
    int64_t reach = (step * extents[loop]).highest();
    bool isInner = loop == vectorLoop || loop + 1 == extents.size();
    if (!isInner || step.lowest() <= 0 || reach > kMaxFillElements - span ||
        llvm::any_of(stream.bounds, [&](const Bound &bound) {
          return bound.index.steps[loop] != 0;
        }))
      continue;
    span += reach;
    inner += point[loop] * step;
  }
  Value tensor = b.advance(b.addressOf(stream.source), stream.element,
                           offsetOf(stream, point) - inner);
  Value chosen =
      b.pure<arith::SelectOp>(isInside, tensor, fillBuffer(fill, span));
  return b.advance(chosen, stream.element, inner);
}

/// SVE loads take only small offsets. LLVM would derive all of a tile's
/// addresses from one register, at an add for each load, so each gets a base of
/// its own.
Value VectorMemory::addressOf(const Stream &stream, const Point &point) {
  Index offset = offsetOf(stream, point);
  Value base = b.addressOf(stream.source);
  if (!b.target.usesSve || vectorLoop + 1 == extents.size())
    return b.advance(base, stream.element, offset);
  Index inner = point.back() * stream.offset.steps.back();
  if (!inner.isConstant()) {
    base = b.opaque(b.advance(base, stream.element, offset - inner));
    offset = inner;
  }
  return b.advance(base, stream.element, offset);
}

Value VectorMemory::laneAddresses(Value address, Type element, Value offsets) {
  return b.pure<LLVM::GEPOp>(b.vectorOf(address.getType()), element, address,
                             ValueRange{offsets});
}

Value VectorMemory::read(Value address, Extent step, const Columns &columns,
                         TypedAttr fill, bool isConstant) {
  Type element = fill.getType();
  VectorType type = b.vectorOf(element);
  auto alignment = uint32_t(elementBytes(element));
  auto loadAt = [&](Type what, Extent offset) -> Value {
    auto load = LLVM::LoadOp::create(
        b, what, b.advance(address, element, offset), alignment);
    load.setInvariant(isConstant);
    return load;
  };
  if (step == 0)
    return vector::BroadcastOp::create(b, type, loadAt(element, 0));
  if (step == 1 && columns.count == b.lanes.least)
    return loadAt(type, 0);
  if (step == 1)
    return LLVM::MaskedLoadOp::create(b, type, address, tailMask(columns),
                                      b.splat(fill), alignment);
  if (columns.mask)
    return LLVM::masked_gather::create(
        b, type, laneAddresses(address, element, laneValues(0, step)),
        columns.mask, ValueRange{b.splat(fill)}, alignment);
  Value vector = b.splat(fill);
  for (int64_t lane = 0; lane < columns.count; ++lane)
    vector =
        vector::InsertOp::create(b, loadAt(element, lane * step), vector, lane);
  return vector;
}

Value VectorMemory::load(const Stream &stream, Point point,
                         const Columns &columns, TypedAttr fill,
                         bool isConstant) {
  point[vectorLoop] = columns.first;
  Extent step = stream.offset.steps[vectorLoop];
  if (stream.isPosition) {
    Index first = b.at(stream.offset, point);
    Value indices = laneValues(first, step);
    positions[indices] = {first, step, stream.offset};
    return indices;
  }
  fill = stored(fill);
  Guards guards = guardsOf(stream, point);
  bool usesFill =
      guards.allLanes && guards.perLane.empty() && (step == 0 || step == 1);
  Value address = usesFill ? addressOrFill(stream, point, guards.allLanes, fill)
                           : addressOf(stream, point);
  auto plainRead = [&] {
    // Panels are padded to whole vectors.
    return Values{read(address, step, stream.panel ? widened(columns) : columns,
                       fill, isConstant)};
  };
  if (usesFill || stream.bounds.empty()) {
    Value &known = loaded[{
        b.getInsertionBlock(), address, step == 0 ? Value() : columns.mask,
        step == 0 ? 0 : columns.count, step, stream.element}];
    if (!known)
      known = fromStored(plainRead().front(), stream.element);
    return known;
  }

  auto maskedRead = [&] {
    Columns masked{columns.first, 0, fullMask(guards, point, columns)};
    if (step != 0)
      return Values{read(address, step, masked, fill, isConstant)};
    return Values{LLVM::masked_gather::create(
        b, b.vectorOf(fill.getType()),
        laneAddresses(address, fill.getType(), laneValues(0, 0)), masked.mask,
        ValueRange{b.splat(fill)}, uint32_t(elementBytes(fill.getType())))};
  };
  Values vector = b.target.hasMasks || columns.mask
                      ? maskedRead()
                      : b.choose(firstAndLastHold(guards, point, columns),
                                 plainRead, maskedRead);
  return fromStored(vector.front(), stream.element);
}

Value VectorMemory::broadcastLane(const Stream &stream, Point point,
                                  int64_t lane) {
  point.back() += -lane;
  Guards guards = guardsOf(stream, point);
  TypedAttr zero = b.getZeroAttr(stream.element);
  Value address = guards.allLanes
                      ? addressOrFill(stream, point, guards.allLanes, zero)
                      : addressOf(stream, point);
  Value &run = loaded[{b.getInsertionBlock(), address, Value(), b.lanes.least,
                       1, stream.element}];
  if (!run)
    run = read(address, 1, {{}, b.lanes.least}, zero, /*isConstant=*/true);
  return vector::ShuffleOp::create(b, run, run, Numbers(b.lanes.least, lane));
}

/// Shuffles within runs of four lanes, which every target does in one step.
static Value shuffleQuads(KernelBuilder &b, Value x, Value y,
                          std::array<int64_t, 4> picks) {
  int64_t lanes = b.lanes.least;
  Numbers mask;
  for (int64_t quad = 0; quad < lanes; quad += 4)
    for (int64_t pick : picks)
      mask.push_back(quad + pick % 4 + pick / 4 * lanes);
  return vector::ShuffleOp::create(b, x, y, mask);
}

Values VectorMemory::loadTransposed(const Stream &stream, Point point,
                                    const Columns &columns) {
  point[vectorLoop] = columns.first;
  auto byLanes = [&] {
    Values rows;
    for (Stream row = stream; std::ssize(rows) < kTransposedRows;
         row.offset.offset += 1)
      rows.push_back(load(row, point, columns, b.getZeroAttr(stream.element),
                          /*isConstant=*/true));
    return rows;
  };
  if (columns.count != b.lanes.least)
    return byLanes();
  auto everyFourthLane = [&](int64_t first) {
    Values parts;
    for (int64_t lane = first; lane < columns.count; lane += 4)
      parts.push_back(LLVM::LoadOp::create(
          b, VectorType::get({4}, stream.element),
          b.advance(addressOf(stream, point), stream.element,
                    lane * stream.offset.steps[vectorLoop]),
          uint32_t(elementBytes(stream.element))));
    for (int64_t width = 8; width <= columns.count; width *= 2)
      for (int64_t i = 0; i < columns.count / width; ++i)
        parts[i] = vector::ShuffleOp::create(b, parts[2 * i], parts[2 * i + 1],
                                             llvm::to_vector(llvm::seq(width)));
    return parts.front();
  };
  auto byQuads = [&] {
    Values lanes = llvm::map_to_vector<6>(llvm::seq(4), everyFourthLane), rows;
    for (int64_t half : {0, 2}) {
      std::array<int64_t, 4> zip = {half, half + 4, half + 1, half + 5};
      Value front = shuffleQuads(b, lanes[0], lanes[1], zip);
      Value back = shuffleQuads(b, lanes[2], lanes[3], zip);
      rows.push_back(shuffleQuads(b, front, back, {0, 1, 4, 5}));
      rows.push_back(shuffleQuads(b, front, back, {2, 3, 6, 7}));
    }
    return rows;
  };
  if (stream.bounds.empty())
    return byQuads();
  return b.choose(firstAndLastHold(guardsOf(stream, point), point, columns),
                  byQuads, byLanes);
}

void VectorMemory::prefetchLanes(const Stream &stream, Point point,
                                 const Columns &columns, int64_t distance) {
  point[vectorLoop] = columns.first;
  Extent step = stream.offset.steps[vectorLoop];
  if (step.typical() * elementBytes(stream.element) <= kBufferAlignment)
    return;
  for (int64_t lane = 0; lane < columns.count; ++lane)
    LLVM::Prefetch::create(b,
                           b.advance(addressOf(stream, point), stream.element,
                                     lane * step + distance),
                           /*rw=*/0, /*hint=*/2, /*cache=*/1);
}

void VectorMemory::write(Value address, Extent step, const Columns &columns,
                         Value vector) {
  if (step == 1 && columns.isWhole) {
    auto writing = [&](const Columns &lanes) {
      return [&, lanes] { return write(address, 1, lanes, vector), Values(); };
    };
    b.choose(columns.isWhole, writing({columns.first, b.lanes.least}),
             writing({columns.first, 0, columns.mask}));
    return;
  }
  Type element = getElementTypeOrSelf(vector);
  auto alignment = uint32_t(elementBytes(element));
  bool isWhole = columns.count == b.lanes.least;
  if (step == 1 && (columns.mask || (b.target.hasMasks && !isWhole))) {
    Value mask = tailMask(columns);
    // If LLVM 22 for AVX-512 sees that a mask has one lane, it stores that lane
    // of a truncated vector at its former width.
    if (element.isInteger() && b.target.hasMasks && !b.target.usesSve)
      mask = b.pure<LLVM::BitcastOp>(
          mask.getType(), b.opaque(b.pure<LLVM::BitcastOp>(
                              b.getIntegerType(b.lanes.least), mask)));
    LLVM::MaskedStoreOp::create(b, vector, address, mask, alignment);
  } else if (step == 1) {
    // A masked store takes dozens of cycles on AMD's AVX2 cores.
    if (!isWhole)
      vector = vector::ShuffleOp::create(
          b, vector, vector, llvm::to_vector(llvm::seq(columns.count)));
    LLVM::StoreOp::create(b, vector, address, alignment);
  } else if (columns.mask) {
    LLVM::masked_scatter::create(
        b, vector, laneAddresses(address, element, laneValues(0, step)),
        columns.mask, alignment);
  } else {
    for (int64_t lane = 0; lane < columns.count; ++lane) {
      Value scalar = vector::ExtractOp::create(b, vector, lane);
      LLVM::StoreOp::create(b, scalar, b.advance(address, element, lane * step),
                            alignment);
    }
  }
}

void VectorMemory::store(const Stream &stream, Point point,
                         const Columns &columns, Value vector) {
  point[vectorLoop] = columns.first;
  Extent step = stream.offset.steps[vectorLoop];
  if (stream.element.isInteger(1))
    vector = arith::ExtUIOp::create(b, b.vectorOf(b.getI8Type()), vector);
  Guards guards = guardsOf(stream, point);
  Value address = addressAt(b, stream, point, vectorLoop);
  auto writeLanes = [&](const Columns &lanes) {
    write(address, step, lanes, vector);
    return Values();
  };
  auto maskedWrite = [&] {
    return writeLanes({columns.first, 0, fullMask(guards, point, columns)});
  };
  if (guards.perLane.empty())
    b.onlyIf(guards.allLanes, [&] { writeLanes(columns); });
  else if (b.target.hasMasks || columns.mask)
    maskedWrite();
  else
    b.choose(
        firstAndLastHold(guards, point, columns),
        [&] { return writeLanes(columns); }, maskedWrite);
}

void VectorMemory::storeAll(ArrayRef<Stream> streams, const Point &point,
                            const Columns &columns, const Values &vectors) {
  // Streams that take turns in memory, like the words of a random block, are
  // shuffled into whole vectors rather than stored lane by lane.
  int64_t count = std::ssize(streams), lanes = b.lanes.least;
  Stream joined = streams.front();
  auto takesItsTurn = [&](auto stream) {
    LinearIndex expected = joined.offset;
    expected.offset += stream.index();
    return stream.value().offset == expected && stream.value().bounds.empty();
  };
  if (count == 1 || columns.count != lanes || !llvm::isPowerOf2_64(count) ||
      joined.offset.steps[vectorLoop] != count ||
      !llvm::all_of(llvm::enumerate(streams), takesItsTurn)) {
    for (auto [stream, vector] : llvm::zip_equal(streams, vectors))
      store(stream, point, columns, vector);
    return;
  }
  Values parts = vectors;
  for (int64_t half = count / 2; half > 0; half /= 2)
    for (int64_t i = 0; i < half; ++i)
      parts[i] = vector::ShuffleOp::create(
          b, parts[i], parts[i + half],
          llvm::to_vector_of<int64_t>(
              llvm::createInterleaveMask(lanes * count / half / 2, 2)));
  Point first = point;
  first[vectorLoop] = columns.first;
  if (joined.element.isInteger(1))
    parts.front() = arith::ExtUIOp::create(
        b, VectorType::get({lanes * count}, b.getI8Type()), parts.front());
  write(addressOf(joined, first), 1, columns, parts.front());
}

std::optional<VectorMemory::Ramp> VectorMemory::rampOf(Value indices) {
  if (auto found = positions.find(indices); found != positions.end())
    return found->second;
  if (APInt number; matchPattern(indices, m_ConstantInt(&number)))
    return Ramp{number.getSExtValue()};
  if (auto broadcast = indices.getDefiningOp<vector::BroadcastOp>())
    return Ramp{broadcast.getSource()};
  return std::nullopt;
}

Value VectorMemory::lookUpRow(Value table, ValueRange indices,
                              const Columns &columns, TypedAttr zero) {
  Index row, column;
  Extent step, width;
  Value isInside;
  for (auto [vector, size, stride] :
       llvm::zip_equal(indices, shapeOf(shapedType(table)), stridesOf(table))) {
    std::optional<Ramp> index = rampOf(vector);
    if (index && index->step == 0) {
      row += index->first * stride;
      isInside = b.both(
          isInside, b.compare(arith::CmpIPredicate::ult, index->first, size));
    } else if (index && index->step == 1 && stride == 1 && step == 0 &&
               index->position.staysBelow(size, extents)) {
      column = index->first;
      step = 1;
      width = size;
    } else {
      return {};
    }
  }
  // A row that is out of bounds is read from a buffer of zeros. If that can be
  // as long as the row, all the row's vectors share the choice.
  int64_t span = kMaxScalableBytes;
  if (width.highest() <= kMaxFillElements - span)
    span += width.highest();
  else
    row += std::exchange(column, Index());
  Type element = zero.getType();
  Value address = b.advance(b.addressOf(table), element, row);
  if (isInside)
    address =
        b.pure<arith::SelectOp>(isInside, address, fillBuffer(zero, span));
  return read(b.advance(address, element, column), step, columns, zero,
              /*isConstant=*/true);
}

Value VectorMemory::lookUp(Value table, ValueRange indices,
                           const Columns &columns) {
  ShapedType type = shapedType(table);
  Type element = scalarType(type.getElementType());
  TypedAttr zero = stored(b.getZeroAttr(element));
  if (Value row = lookUpRow(table, indices, columns, zero))
    return fromStored(row, element);
  Value mask = fullMask({}, {}, columns), offsets = splat(0);
  for (auto [index, size, stride] :
       llvm::zip_equal(indices, shapeOf(type), stridesOf(table))) {
    mask = b.both(mask, b.pure<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                                              splat(size)));
    offsets = b.pure<arith::AddIOp>(
        offsets, b.pure<arith::MulIOp>(index, splat(stride)));
  }
  return fromStored(
      LLVM::masked_gather::create(
          b, b.vectorOf(zero.getType()),
          laneAddresses(b.addressOf(table), zero.getType(), offsets), mask,
          ValueRange{b.splat(zero)}, uint32_t(elementBytes(element))),
      element);
}
