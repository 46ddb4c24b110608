#include "CPU/TileEmitter.h"

#include "CPU/Products.h"
#include "CPU/VectorBody.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;
using arith::CmpIPredicate;

/// Inner loops of a chain are written out while they stay below this many
/// instructions, whatever the size of the tensors. Sweep: within 1%.
constexpr int64_t kMaxUnrolledOps = 256;
/// LLVM takes the chains of longer steps one after another. Written out, the 32
/// channels of a convolution with 16 filters ran at half the speed on Zen 5.
constexpr int64_t kMaxUnrolledSteps = 8;
/// A longer epilogue is not repeated for each row of a tile.
constexpr int64_t kMaxRepeatedEpilogue = 10;

static bool sweepsPanels(TilesAttr tiles) {
  return tiles.getSweep() == Sweep::Panels ||
         tiles.getSweep() == Sweep::Decoded;
}

static Extent countOpenTiles(TilesAttr tiles, VectorLanes lanes) {
  if (tiles.getSweep() == Sweep::Slabs)
    return floorDiv(tiles.getColumnBlock(), tiles.getVectors() * lanes.least);
  return sweepsPanels(tiles) ? floorDiv(tiles.getRowBlock(), tiles.getRows())
                             : 1;
}

TileEmitter::TileEmitter(KernelBuilder &builder, NestOp op,
                         const LoopModel &model)
    : b(builder), op(op), model(model), tiles(op.getTilesAttr()),
      memory(builder, model.extents, model.vectorLoop),
      openTiles(countOpenTiles(tiles, builder.lanes)),
      tilesInFlight(openTiles.highest()) {
  if (needsCorrection(b.target, op.getDot()) &&
      tiles.getSweep() != Sweep::Slabs)
    hasRowOfZeros = llvm::all_of(
        TermSlice(productsOf(op)->getOperand(1)).terms, [&](unsigned term) {
          return llvm::none_of(
              model.rowLoops(tiles.getRowLoops()),
              [&](size_t loop) { return model.terms[term].dependsOn(loop); });
        });
  if (tiles.getSweep() == Sweep::Decoded)
    scratchUsed = decodedElements() * int64_t(sizeof(float));
  if (op.isReduction())
    identity =
        identityOf(op.getCombiner(), op.getBody().getArgument(0).getType(),
                   op.getIsUnsigned());
}

void TileEmitter::emit(const Tile &tile, const BlockPosition &block) {
  if (model.transposed && tile.rows >= VectorMemory::kTransposedRows)
    return finishTransposing(tile, model.transposed->input);
  if (!op.isReduction())
    return finish(tile, {});
  Chain chain = startChain(tile, block);
  auto run = [&](Values sums) { return emitLoop(chain, 0, std::move(sums)); };
  joinBlock(tile, block,
            model.hasInnerSum ? run(Values(tile.rows * tile.columns.size(),
                                           b.splat(identity)))
                              : sumFrom(identity, tile, run));
}

/// Where products come out short, one more row has zeros for its unsigned
/// factor.
Values TileEmitter::sumFrom(TypedAttr start, const Tile &tile,
                            function_ref<Values(Values)> run) {
  size_t width = tile.columns.size(), count = tile.rows * width;
  if (!hasRowOfZeros)
    return run(Values(count, b.splat(start)));
  Values sums = run(Values(count + width, b.splat(start)));
  for (size_t i : llvm::seq(count))
    sums[i] = arith::SubIOp::create(b, sums[i], sums[count + i % width]);
  sums.truncate(count);
  return sums;
}

void TileEmitter::emitSlab(const Tile &tile, const BlockPosition &block,
                           const Index &first, const Index &terms) {
  int64_t count = tile.rows * std::ssize(tile.columns);
  int64_t level = model.treeLevels();
  Values sums = b.choose(
      b.compare(CmpIPredicate::eq, first, 0),
      [&] { return Values(count, b.splat(identity)); },
      [&] { return loadSlots(tile, level, 0, count); });
  Chain chain = startChain(tile, block);
  sums = b.loop(tiles.getUnroll(), 1, sums,
                [&](const Index &term, Values carried) {
                  chain.position.front() = first + term;
                  return emitStep(chain, std::move(carried));
                });
  b.choose(
      b.compare(CmpIPredicate::eq, first + tiles.getUnroll(), terms),
      [&] { return joinBlock(tile, block, sums), Values(); },
      [&] { return storeSlots(tile, level, sums), Values(); });
}

int64_t TileEmitter::decodedElements() const {
  return tiles.getSweep() != Sweep::Decoded
             ? 0
             : product(model.block).highest() * productsInStep(op) *
                   tiles.getVectors() * b.lanes.most;
}

Value TileEmitter::decodedAt(const Chain &chain, size_t pair, size_t vector) {
  Index step;
  for (auto [position, size] : llvm::zip_equal(chain.position, model.block))
    step = step * size + position;
  return b.advance(
      b.scratch, identity.getType(),
      ((step * productsInStep(op) + pair) * tiles.getVectors() + vector) *
          b.lanes.most);
}

void TileEmitter::decode(const Tile &tile, const BlockPosition &block) {
  Chain chain = startChain(tile, block);
  std::function<void(size_t)> fromLoop = [&](size_t loop) {
    if (loop < chain.length.size())
      return b.loop(chain.length[loop], 1, [&](const Index &position) {
        chain.position[loop] = position;
        fromLoop(loop + 1);
      });
    for (size_t pair : llvm::seq(productsInStep(op))) {
      Value factor = productsOf(op)->getOperand(2 * pair + 1);
      for (auto [vector, columns] : llvm::enumerate(tile.columns)) {
        IRMapping vectors;
        memory.storeScratch(decodedAt(chain, pair, vector), columns,
                            evaluate(chain, model.terms, TermSlice(factor),
                                     factor, pointOf(chain, 0), columns,
                                     vectors)
                                .front());
      }
    }
  };
  fromLoop(0);
}

TileEmitter::Chain TileEmitter::startChain(const Tile &tile,
                                           const BlockPosition &block) {
  Chain chain{tile};
  for (int64_t row = 0; row < tile.rows; ++row)
    chain.rowPoints.push_back(tile.pointOfRow(row));
  for (auto [loop, box, size, extent] : llvm::enumerate(
           b.delinearize(block.first + block.number, model.blockCounts()),
           model.block, model.over())) {
    chain.start.push_back(box * size);
    chain.length.push_back(model.hasWholeBoxes(loop)
                               ? Index(size)
                               : b.minimum(size, Index(extent) - box * size));
  }
  chain.position.resize(model.block.size());
  return chain;
}

bool TileEmitter::isUnrolled(const Chain &chain, size_t loop) const {
  if (model.isInGroups && loop + 1 == chain.length.size())
    return true;
  // Without a loop around them, LLVM takes the chains of a tile one after
  // another and spills everything that they share.
  if (product(model.block.take_front(loop)) == 1 &&
      (!chain.length[loop].isFixed() || chain.length[loop].constant != 1))
    return false;
  if (model.hasInnerSum ||
      chain.length.back().constant.highest() > kMaxUnrolledSteps)
    return false;
  int64_t ops = tiles.getRows() * tiles.getVectors() * opsInStep(op);
  // A strided or masked load is several instructions for each lane.
  for (const Stream &term : model.terms)
    if (term.isStridedAlong(model.vectorLoop) ||
        chain.tile.columns.front().isWhole ||
        llvm::any_of(term.bounds, [&](const Bound &bound) {
          return bound.index.steps[model.vectorLoop] != 0;
        }))
      ops *= b.lanes.least;
  for (const Index &length : ArrayRef(chain.length).drop_front(loop)) {
    ops *= std::min(length.constant.highest(), kMaxUnrolledOps + 1);
    if (!length.isFixed() || ops > kMaxUnrolledOps)
      return false;
  }
  return !model.lastLanes;
}

Values TileEmitter::emitLoop(Chain &chain, size_t loop, Values sums) {
  if (loop == chain.length.size())
    return emitStep(chain, sums);
  auto body = [&](Index position, Values carried) {
    chain.position[loop] = std::move(position);
    return emitLoop(chain, loop + 1, std::move(carried));
  };
  if (isUnrolled(chain, loop)) {
    for (int64_t position = 0; position < chain.length[loop].constant.fixed();
         ++position)
      sums = body(position, sums);
    return sums;
  }
  if (loop + 1 == chain.length.size())
    return model.hasInnerSum ? emitInnerSum(chain, sums)
                             : emitInnermost(chain, sums);
  return b.loop(chain.length[loop], 1, sums, body);
}

Values TileEmitter::emitInnerSum(Chain &chain, Values sums) {
  chain.position.back() = Index();
  prefetchNextBlock(chain, model.block.back());
  Values inner = sumFrom(b.getI32IntegerAttr(0), chain.tile, [&](Values zeros) {
    return emitInnermost(chain, std::move(zeros));
  });
  chain.position.back() = Index();
  ValueRange factors = op.getTerm().front().back().getOperands();
  TermSlice slice(factors);
  for (auto [i, sum] : llvm::enumerate(sums)) {
    size_t width = chain.tile.columns.size();
    IRMapping vectors;
    vectors.map(innerSumOf(op).getResult(),
                finishSum(b, op.getDot(), inner[i]));
    Values pair =
        evaluate(chain, model.terms, slice, factors, pointOf(chain, i / width),
                 chain.tile.columns[i % width], vectors);
    sum = multiplyAdd(b, std::nullopt, pair[0], pair[1], sum);
  }
  return sums;
}

Values TileEmitter::emitInnermost(Chain &chain, Values sums) {
  Extent size = model.block.back(), steps = model.over().back();
  Index length = chain.length.back();
  if (model.lastLanes)
    length = b.minimum(size, Index(steps -= 1) - chain.start.back());
  auto run = [&](const Index &from, const Index &count, int64_t unroll) {
    sums = b.loop(count, unroll, sums, [&](Index first, Values carried) {
      // Keeps LLVM from rebasing the addresses to offsets that SVE cannot
      // encode.
      if (b.target.usesSve && !first.isConstant())
        first = b.opaque(b.value(first));
      for (int64_t copy = 0; copy < unroll; ++copy) {
        if (b.target.multipliesByLane && unroll % b.lanes.least == 0)
          chain.lane = copy % b.lanes.least;
        chain.position.back() = from + first + copy;
        if (copy == 0 && unroll > 1 && !model.hasInnerSum)
          prefetchNextBlock(chain, unroll);

        carried = emitStep(chain, carried);
      }
      return carried;
    });
    chain.lane = std::nullopt;
  };
  int64_t unroll = tiles.getUnroll();
  bool isEven =
      (surely::multipleOf(size, unroll) || surely::atLeast(size, steps)) &&
      surely::multipleOf(steps, unroll);
  Index rest = isEven ? Index() : b.remainder(length, unroll);
  run(0, length - rest, unroll);
  run(length - rest, rest, 1);
  if (!model.lastLanes)
    return sums;
  chain.position.back() = length;
  return b.choose(
      b.compare(CmpIPredicate::slt, length, size),
      [&] { return emitStep(chain, sums, /*isRagged=*/true); },
      [&] { return sums; });
}

Point TileEmitter::pointOf(const Chain &chain, size_t row) const {
  Point point = chain.rowPoints[row];
  for (auto [loop, start] : llvm::enumerate(chain.start))
    point[model.parallelCount + loop] = start + chain.position[loop];
  return point;
}

bool TileEmitter::isRunOfBroadcasts(const Stream &term) const {
  return !term.dependsOn(model.vectorLoop) && term.offset.steps.back() == 1 &&
         llvm::all_of(term.bounds, [](const Bound &bound) {
           return bound.index.steps.back() == 0;
         });
}

Values TileEmitter::emitStep(const Chain &chain, Values sums, bool isRagged) {
  std::vector<Stream> terms = model.terms;
  std::optional<Bound> limit = isRagged ? model.lastLanes : std::nullopt;
  if (limit)
    for (Stream &term : terms)
      term.bounds.push_back(*limit);
  size_t width = chain.tile.columns.size(), count = op.isContraction() ? 2 : 1;
  bool isDecoded = tiles.getSweep() == Sweep::Decoded;
  // Pair by pair, so that the registers hold the vectors of only one.
  for (size_t pair : llvm::seq(productsOf(op)->getNumOperands() / count)) {
    ValueRange wanted =
        productsOf(op)->getOperands().slice(pair * count, count - isDecoded);
    TermSlice slice(wanted);
    for (auto [i, sum] : llvm::enumerate(sums)) {
      bool isRowOfZeros = i / width == size_t(chain.tile.rows);
      Point point = pointOf(chain, isRowOfZeros ? 0 : i / width);
      const Columns &columns = chain.tile.columns[i % width];
      IRMapping vectors;
      Values values =
          evaluate(chain, terms, slice, wanted, point, columns, vectors);
      if (model.isInGroups)
        values.front() =
            spreadOverGroups(values.front(), chain.position.back());
      if (isDecoded)
        values.push_back(memory.loadScratch(decodedAt(chain, pair, i % width),
                                            columns, identity));
      Value next =
          op.isContraction()
              ? addProduct(sum, isRowOfZeros ? Value() : values[0], values[1])
              : combine(b, b.getLoc(), op.getCombiner(), op.getIsUnsigned(),
                        sum, values[0]);
      sum = limit ? arith::SelectOp::create(
                        b, memory.maskOf(*limit, point, columns), next, sum)
                  : next;
    }
  }
  return sums;
}

/// A group's steps are written out, so the constant part of `step` is its lane.
Value TileEmitter::spreadOverGroups(Value channels, const Index &step) {
  int64_t size = model.over().back().fixed();
  Numbers lanes;
  for (int64_t lane : llvm::seq(b.lanes.least))
    lanes.push_back(lane / size * size + step.constant.fixed());
  return b.pure<vector::ShuffleOp>(channels, channels, lanes);
}

/// A null `lhs` is zero.
Value TileEmitter::addProduct(Value sum, Value lhs, Value rhs) {
  auto zeros = [&] { return b.splat(b.getI32IntegerAttr(0)); };
  sum = multiplyAdd(b, op.getDot(), lhs ? lhs : zeros(), rhs, sum);
  if (hasRowOfZeros || !needsCorrection(b.target, op.getDot()))
    return sum;
  return arith::SubIOp::create(
      b, sum, multiplyAdd(b, op.getDot(), zeros(), rhs, zeros()));
}

Values TileEmitter::evaluate(const Chain &chain, ArrayRef<Stream> terms,
                             const TermSlice &slice, ValueRange wanted,
                             const Point &point, const Columns &columns,
                             IRMapping &vectors) {
  for (unsigned number : slice.terms) {
    const Stream &term = terms[number];
    TypedAttr fill = term.element == identity.getType()
                         ? identity
                         : b.getZeroAttr(term.element);
    vectors.map(
        op.getTerm().getArgument(number),
        chain.lane && op.isContraction() && isRunOfBroadcasts(term)
            ? memory.broadcastLane(term, point, *chain.lane)
            : memory.load(term, point, columns, fill, /*isConstant=*/true));
  }
  return vectorize(b, memory, slice, wanted, columns, vectors);
}

/// A panel's next block follows this one in memory. The tiles that share this
/// block each fetch a slice of the next, which spreads the traffic evenly.
void TileEmitter::prefetchNextBlock(const Chain &chain, Extent steps) {
  for (const Stream &term : model.terms) {
    if (term.panel == 0 || term.offset.steps.back() == 0 ||
        !sweepsPanels(tiles) || tiles.getVectors() * b.lanes.least > term.panel)
      continue;
    Point point = pointOf(chain, 0);
    point[model.vectorLoop] = chain.tile.columns.front().first;
    Index stepsDone;
    for (auto [loop, position] : llvm::enumerate(chain.position))
      stepsDone +=
          position *
          floorDiv(term.offset.steps[model.parallelCount + loop], term.panel);
    Extent blockSteps = product(model.block);
    int64_t line = kBufferAlignment / elementBytes(term.element);
    Extent rate = ceilDiv(term.panel, openTiles), reach = steps * rate;
    Index next = memory.offsetOf(term, point) +
                 (Index(blockSteps) - stepsDone) * term.panel +
                 (chain.tile.number * blockSteps + stepsDone) * rate;
    auto prefetch = [&](const Index &done) {
      LLVM::Prefetch::create(
          b, b.advance(b.addressOf(term.source), term.element, next + done),
          /*rw=*/0, /*hint=*/2, /*cache=*/1);
    };
    int64_t done = 0;
    for (; done < reach.lowest(); done += line)
      prefetch(done);
    b.loop(reach - done, line,
           [&](const Index &more) { prefetch(more + done); });
  }
}

/// Scratch memory holds, for each level of the tree, the sum of the group that
/// is still open there.
Value TileEmitter::slot(const Tile &tile, const Index &level,
                        const Index &vector) {
  int64_t tileVectors = tiles.getRows() * tiles.getVectors();
  int64_t levels = std::max<int64_t>(
      model.treeLevels() + (tiles.getSweep() == Sweep::Slabs), 1);
  Type element = identity.getType();
  scratchUsed = (decodedElements() +
                 levels * tilesInFlight * tileVectors * b.lanes.most) *
                elementBytes(element);
  return b.advance(
      b.scratch, element,
      ((level * tilesInFlight + tile.number) * tileVectors + vector) *
              b.lanes.most +
          decodedElements());
}

Values TileEmitter::loadSlots(const Tile &tile, const Index &level,
                              const Index &first, int64_t count) {
  Values sums;
  for (int64_t vector = 0; vector < count; ++vector)
    sums.push_back(memory.loadScratch(
        slot(tile, level, first + vector),
        tile.columns[vector % tile.columns.size()], identity));
  return sums;
}

void TileEmitter::storeSlots(const Tile &tile, const Index &level,
                             const Values &sums) {
  for (auto [vector, sum] : llvm::enumerate(sums))
    memory.storeScratch(slot(tile, level, int64_t(vector)),
                        tile.columns[vector % tile.columns.size()], sum);
}

/// Works like counting in base fan_in: a box joins the open group of each level
/// that it closes, and the result is left open on the next one.
void TileEmitter::joinBlock(const Tile &tile, const BlockPosition &block,
                            Values sums) {
  if (model.treeLevels() == 0)
    return finish(tile, sums);
  int64_t top = model.treeLevels() - 1;
  Value isLast = b.compare(CmpIPredicate::eq, block.number + 1, block.count);
  Index lastLevel;
  for (int64_t level = 1, span = model.fanIn; level <= top;
       ++level, span *= model.fanIn) {
    Value closes =
        b.compare(CmpIPredicate::eq, b.remainder(block.number + 1, span), 0);
    lastLevel += b.pure<arith::ExtUIOp>(b.getI64Type(),
                                        b.pure<arith::OrIOp>(closes, isLast));
  }
  sums.push_back(b.value(block.number));
  sums =
      b.loop(lastLevel + 1, 1, sums, [&](const Index &level, Values carried) {
        Index number = carried.pop_back_val();
        auto joinOpenGroup = [&] {
          Values joined = loadSlots(tile, level, 0, std::ssize(carried));
          for (auto [earlier, later] : llvm::zip_equal(joined, carried))
            earlier = combine(b, b.getLoc(), op.getCombiner(),
                              op.getIsUnsigned(), earlier, later);
          return joined;
        };
        Index digit = top == 0 ? number : b.remainder(number, model.fanIn);
        Values next = b.choose(b.compare(CmpIPredicate::ne, digit, 0),
                               joinOpenGroup, [&] { return carried; });
        next.push_back(b.value(b.quotient(number, model.fanIn)));
        return next;
      });
  sums.pop_back();
  b.choose(
      isLast, [&] { return finish(tile, sums), Values(); },
      [&] { return storeSlots(tile, lastLevel, sums), Values(); });
}

void TileEmitter::finish(const Tile &tile, const Values &sums) {
  auto width = std::ssize(tile.columns);
  if (tile.usedRows) {
    storeSlots(tile, 0, sums);
    return b.loop(*tile.usedRows, 1, [&](const Index &row) {
      finishRows(tile, row, 1, loadSlots(tile, 0, row * width, width));
    });
  }
  if (!op.isReduction() || tile.rows == 1 ||
      countArithmetic(op.getBody()) <= kMaxRepeatedEpilogue) {
    for (int64_t row = 0; row < tile.rows; ++row)
      finishRows(tile, row, 1,
                 op.isReduction() ? ArrayRef(sums).slice(row * width, width)
                                  : ArrayRef<Value>());
    return;
  }
  storeSlots(tile, 0, sums);
  int64_t group = ceilDiv(
      tile.rows, ceilDiv(tile.rows * width, b.target.vectorRegisters * 3 / 8));
  b.forEachTile({0, tile.rows, tile.rows}, group, [&](const Span &rows) {
    finishRows(tile, rows.first, rows.size,
               loadSlots(tile, 0, rows.first * width, rows.size * width));
  });
}

/// What the body reads and writes is often in another core's cache, or in none.
/// The hardware fetches too little ahead for rows that lie far apart.
void TileEmitter::prefetchNextRows(const Point &point, const Columns &columns) {
  ArrayRef<size_t> rowLoops = model.rowLoops(tiles.getRowLoops());
  if (rowLoops.empty())
    return;
  Point next = point;
  next[model.vectorLoop] = columns.first;
  next[rowLoops.back()] += tiles.getSweep() == Sweep::Bands
                               ? tiles.getRowBlock()
                               : Extent(tiles.getRows());
  auto prefetch = [&](const Stream &stream, bool isWrite) {
    int64_t line = kBufferAlignment / elementBytes(stream.element);
    if (stream.isTable || stream.isPosition ||
        stream.offset.steps[model.vectorLoop] != 1 ||
        stream.offset.steps[rowLoops.back()] == 0 ||
        !surely::multipleOf(columns.first.constant, line))
      return;
    LLVM::Prefetch::create(b,
                           b.advance(b.addressOf(stream.source), stream.element,
                                     memory.offsetOf(stream, next)),
                           isWrite, /*hint=*/3, /*cache=*/1);
  };
  for (const Stream &store : model.stores)
    prefetch(store, /*isWrite=*/true);
  for (const Stream &input : model.inputs)
    prefetch(input, /*isWrite=*/false);
}

void TileEmitter::finishRows(const Tile &tile, const Index &first,
                             int64_t count, ArrayRef<Value> sums) {
  std::vector<Point> points;
  std::vector<VectorCall> calls;
  for (int64_t row = 0; row < count; ++row) {
    for (const Columns &columns : tile.columns) {
      points.push_back(tile.pointOfRow(first + row));
      prefetchNextRows(points.back(), columns);
      Value sum = sums.empty() ? Value() : sums[calls.size()];
      calls.push_back({columns, bodyArguments(points.back(), columns, sum)});
    }
  }
  vectorize(b, memory, op.getBody(), calls);
  for (auto [point, call] : llvm::zip_equal(points, calls))
    memory.storeAll(model.stores, point, call.columns, call.values);
}

void TileEmitter::finishTransposing(const Tile &tile, size_t input) {
  constexpr int64_t kGroup = VectorMemory::kTransposedRows;
  const Stream &source = model.inputs[input];
  int64_t step = source.offset.steps[model.rowCandidates.back()].fixed();
  for (const Columns &columns : tile.columns) {
    memory.prefetchLanes(source, tile.pointOfRow(0), columns,
                         2 * tile.rows * step);
    for (int64_t done = 0; done < tile.rows; done += kGroup) {
      // The last group overlaps the one before it.
      int64_t first = std::min(done, tile.rows - kGroup);
      Values rows = memory.loadTransposed(
          source, tile.pointOfRow(step > 0 ? first : first + kGroup - 1),
          columns);
      if (step < 0)
        std::ranges::reverse(rows);
      for (int64_t row = done; row < first + kGroup; ++row) {
        Point point = tile.pointOfRow(row);
        VectorCall call{columns,
                        bodyArguments(point, columns, {}, rows[row - first])};
        vectorize(b, memory, op.getBody(), call);
        memory.storeAll(model.stores, point, columns, call.values);
      }
    }
  }
}

Values TileEmitter::bodyArguments(const Point &point, const Columns &columns,
                                  Value sum, Value transposed) {
  Values arguments;
  // Only a product that underflows can leave a sum at -0.
  if (op.isContraction() && identity.getType().isFloat())
    sum = arith::AddFOp::create(b, sum, b.splat(identity));
  if (sum)
    arguments.push_back(sum);
  for (const Stream &input : model.inputs) {
    if (transposed && &input == &model.inputs[model.transposed->input]) {
      arguments.push_back(transposed);
      continue;
    }
    // An input that is updated in place moves with the result.
    bool isConstant =
        input.offset != model.stores.front().offset && model.stores.size() == 1;
    arguments.push_back(
        input.isTable ? input.source
                      : memory.load(input, point, columns,
                                    b.getZeroAttr(input.element), isConstant));
  }
  return arguments;
}
