// The GPU's kernels for routines. None needs an atomic or shared memory.
#include "Common/Routines.h"
#include "GPU/Generators.h"

#include <bit>

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;
using enum arith::CmpIPredicate;

static_assert(kPrefixChunk == PrefixOp::kGroup * PrefixOp::kGroup);

namespace {

Value addressIn(ThreadBuilder &b, Value buffer, const Index &at) {
  return b.advance(b.addressOf(buffer), scalarType(elementOf(buffer)), at);
}

Value load(ThreadBuilder &b, Value buffer, const Index &at) {
  return b.loadAt(addressIn(b, buffer, at),
                  b.getZeroAttr(scalarType(elementOf(buffer))));
}

/// A thread owns one column of every so many rows. It goes through all the row
/// numbers, and applies its own updates in order, so rows that repeat need no
/// atomic.
Grid emitScatter(RoutineOp op) {
  ShapedType type = shapedType(op.getDest());
  Type element = scalarType(type.getElementType());
  Shape shape = shapeOf(type);
  Extent batch = shape[0], rows = shape[1], width = shape[2];
  Extent updates = shapeOf(op.getInputs()[0])[1];

  ThreadBuilder b(op, /*indexBits=*/64);
  TypedAttr zero = b.getZeroAttr(element);
  // Each further owner reads all the numbers again. An update that copies a row
  // must see every one before it.
  constexpr int64_t kEnoughThreads = 1 << 15, kMostOwners = 256;
  int64_t owners =
      shapeOf(op.getInputs()[1]).size() == 2
          ? 1
          : int64_t(std::bit_floor(uint64_t(std::max<int64_t>(
                std::min({kEnoughThreads /
                              std::max<int64_t>((batch * width).typical(), 1),
                          updates.typical(), rows.typical(), kMostOwners}),
                1))));
  return b.forEachThread(batch * owners * width, [&](const Index &number) {
    Point digits = b.delinearize(number, {batch, owners, width});
    Point owned = {digits[0], digits[2]};
    auto addressOf = [&](Value buffer, const Index &row) {
      return b.advance(b.addressOf(buffer), element, row * width + owned[1]);
    };
    b.loop(updates, 1, [&](const Index &position) {
      Index update = owned[0] * updates + position;
      Value row = load(b, op.getInputs()[0], update);
      Value exists = b.isBelow(row, rows), source = op.getInputs()[1];
      if (owners > 1)
        exists =
            b.both(exists, b.compare(eq, b.remainder(row, owners), digits[1]));
      if (shapeOf(source).size() == 2) {
        Value own = load(b, std::exchange(source, op.getDest()), update);
        exists = b.both(exists, b.isBelow(own, rows));
        update = owned[0] * rows + own;
      }
      b.onlyIf(exists, [&] {
        Value place = addressOf(op.getDest(), owned[0] * rows + row);
        Value value = b.loadAt(addressOf(source, update), zero);
        if (std::optional<Combiner> combiner = op.getCombiner())
          value = combine(b, b.getLoc(), *combiner,
                          type.getElementType().isUnsignedInteger(),
                          b.loadAt(place, zero), value);
        b.storeAt(place, value);
      });
    });
  });
}

/// A thread takes one element of a run. Its place in the merged run is the
/// number of elements that precede it, which it bisects each other run for.
class MergeEmitter {
public:
  explicit MergeEmitter(RoutineOp op)
      : op(op), b(op, /*indexBits=*/64), keys(op.getInputs()[0]),
        span(int64_t(op.getSpan())), length(shapeOf(keys).back()),
        runs(ceilDiv(length, span)),
        runSlots(span == 1 ? 1
                           : floorDiv(shapeOf(op.getInputs()[1]).back(), runs)),
        rowSlots(shapeOf(op.getDest()).back()),
        mergedSlots(floorDiv(rowSlots, ceilDiv(runs, kMergedRuns))) {}

  Grid emit() {
    Shape threads = {product(shapeOf(keys).drop_back()), runs, runSlots};
    return b.forEachThread(product(threads), [&](const Index &number) {
      Point point = b.delinearize(number, threads);
      row = point[0];
      b.onlyIf(b.compare(slt, point[2], sizeOf(point[1])),
               [&] { place(point[1], point[2]); });
    });
  }

private:
  Index sizeOf(const Index &run) {
    return b.minimum(runSlots, length - run * span);
  }
  Index positionAt(const Index &run, const Index &slot) {
    return span == 1 ? run
                     : load(b, op.getInputs()[1],
                            (row * runs + run) * runSlots + slot);
  }
  Value keyAt(const Index &position) {
    return sortKeys(b, op, load(b, keys, row * length + position));
  }

  void place(const Index &run, const Index &slot) {
    Index position = positionAt(run, slot);
    Value key = keyAt(position);
    Index merged = b.quotient(run, kMergedRuns), first = merged * kMergedRuns;
    Index place =
        b.loop(b.minimum(kMergedRuns, runs - first), 1, b.value(0),
               [&](const Index &other, const Values &sum) {
                 return Values{b.value(
                     countBefore(first + other, key, position) + sum[0])};
               })
            .front();
    b.storeAt(addressIn(b, op.getDest(),
                        row * rowSlots + merged * mergedSlots + place),
              b.value(position), b.isBelow(place, mergedSlots));
  }

  Index countBefore(const Index &run, Value key, const Index &position) {
    auto halve = [&](const Values &ends) -> Values {
      Index middle = b.quotient(Index(ends[0]) + ends[1], 2);
      Index other = positionAt(run, middle);
      Value otherKey = keyAt(other);
      Value precedes =
          b.pure<arith::OrIOp>(b.pure<arith::CmpIOp>(slt, otherKey, key),
                               b.both(b.pure<arith::CmpIOp>(eq, otherKey, key),
                                      b.compare(slt, other, position)));
      return {b.value(b.select(precedes, middle + 1, ends[0])),
              b.value(b.select(precedes, ends[1], middle))};
    };
    return b.loopWhile(
        {b.value(0), b.value(sizeOf(run))},
        [&](const Values &ends) { return b.compare(slt, ends[0], ends[1]); },
        halve)[0];
  }

  RoutineOp op;
  ThreadBuilder b;
  Value keys;
  int64_t span;
  Extent length, runs, runSlots, rowSlots, mergedSlots;
  Index row;
};

/// A thread takes one column, or one chunk of it.
Grid emitPrefix(RoutineOp op) {
  ThreadBuilder b(op, /*indexBits=*/64);
  Shape threads = aroundAxis(op.getInputs()[0], op.getAxis());
  Extent length = threads[1], width = threads[2];
  bool hasBases = op.getInputs().size() > 1;
  bool givesTotals = op.getKind() == Routine::Totals;
  threads[1] = hasBases || givesTotals ? ceilDiv(length, kPrefixChunk) : 1;
  return b.forEachThread(product(threads), [&](const Index &number) {
    Point point = b.delinearize(number, threads);
    auto offsetOf = [&](const Index &at) {
      return (point[0] * length + at) * width + point[2];
    };
    auto read = [&](const Index &at) {
      return Values{load(b, op.getInputs()[0], offsetOf(at))};
    };
    auto write = [&](const Index &at, const Values &values) {
      if (!givesTotals)
        b.storeAt(addressIn(b, op.getDest(), offsetOf(at)), values[0]);
    };
    Value nothing = b.constant(PrefixWalk::identity(op));
    PrefixWalk walk{b,
                    op,
                    length,
                    {nothing},
                    read,
                    write,
                    /*storesBases=*/op.getKind() == Routine::Bases};
    if (!hasBases && !givesTotals)
      return walk.all();
    Values total =
        walk.group(kPrefixChunk, point[1] * kPrefixChunk,
                   {hasBases ? load(b, op.getInputs()[1], number) : nothing});
    if (givesTotals)
      b.storeAt(addressIn(b, op.getDest(), number), total[0]);
  });
}

/// A block takes one row. For each box that it keeps, its threads mark the
/// later candidates that are dropped, so all of them read the same marks up to
/// the next one that is kept.
Grid emitSuppress(RoutineOp op) {
  constexpr int64_t kThreads = 128;
  ThreadBuilder b(op, /*indexBits=*/64);
  Value boxes = op.getInputs()[0], candidates = op.getInputs()[1];
  Shape shape = shapeOf(candidates);
  Extent boxCount = shapeOf(boxes)[1], length = shape[2];
  Extent most = shapeOf(op.getDest())[2];
  Value threshold = load(b, op.getInputs()[2], 0);

  auto share = [&](const Index &first, Extent end,
                   function_ref<void(const Index &)> body) {
    b.loop(end - first - b.thread, kThreads,
           [&](const Index &step) { body(first + b.thread + step); });
  };
  auto candidate = [&](const Index &at) {
    return load(b, candidates, b.block * length + at);
  };
  auto markOf = [&](const Index &at) {
    return addressIn(b, op.getScratch(), b.block * length + at);
  };
  auto isLeft = [&](const Index &at) {
    return b.loadAt(markOf(at), b.getBoolAttr(false));
  };
  auto slotOf = [&](const Index &slot) {
    return addressIn(b, op.getDest(), b.block * most + slot);
  };
  auto boxAt = [&](const Index &at) {
    Index number =
        b.quotient(b.block, max(shape[1], 1)) * boxCount + candidate(at);
    Box box;
    for (auto [end, value] : llvm::enumerate(box))
      value = load(b, boxes, number * box.size() + end);
    return box;
  };
  auto keep = [&](const Index &at, const Index &count) -> Values {
    b.storeAt(slotOf(count), candidate(at), b.isBelow(b.thread, 1));
    Box box = boxAt(at);
    share(at + 1, length, [&](const Index &later) {
      b.onlyIf(isLeft(later), [&] {
        b.storeAt(markOf(later), b.constant(b.getBoolAttr(false)),
                  overlaps(b, box, boxAt(later), threshold));
      });
    });
    b.barrier();
    return {b.value(count + 1)};
  };

  share(0, length, [&](const Index &at) {
    b.storeAt(markOf(at), b.isBelow(candidate(at), boxCount));
  });
  b.barrier();
  Values last = b.loopWhile(
      {b.value(0), b.value(0)},
      [&](const Values &state) {
        return b.both(b.isBelow(state[0], length), b.isBelow(state[1], most));
      },
      [&](const Values &state) -> Values {
        Values count = b.choose(
            isLeft(state[0]), [&] { return keep(state[0], state[1]); },
            [&] { return Values{state[1]}; });
        return {b.value(Index(state[0]) + 1), count[0]};
      });
  share(last[1], most,
        [&](const Index &slot) { b.storeAt(slotOf(slot), b.value(-1)); });
  return {shape[0] * shape[1], kThreads};
}

} // namespace

Grid kernel::emitRoutineKernel(RoutineOp op) {
  switch (op.getKind()) {
  case Routine::Scatter:
    return emitScatter(op);
  case Routine::Sort:
  case Routine::Merge:
    return MergeEmitter(op).emit();
  case Routine::Suppress:
    return emitSuppress(op);
  default:
    return emitPrefix(op);
  }
}
