// Sorts the rows of `dlc.argsort`. Every step keeps equal keys in their order,
// so no position is ever compared, and none takes more than linear time.
//
// 1. Of a long row, only the k groups of neighbours with the least minima can
//    hold one of the first k keys. Their keys are the candidates.
// 2. If those are many more than k, a bisection finds the k-th least.
// 3. What is left is sorted by counting, or else by radix.
#include "CPU/Generators.h"
#include "CPU/RowBuilder.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::arith;
using namespace dlc;
using namespace dlc::kernel;
using enum CmpIPredicate;

namespace {

constexpr int64_t kMaxGroup = 8 * kRowLanes;
constexpr int64_t kDigitBits = 8, kDigits = 1 << kDigitBits;
/// The scratch holds two lists, each of two arrays.
constexpr int64_t kArrays = 4;

Extent lengthOf(RoutineOp op) { return shapeOf(op.getInputs()[0]).back(); }
Extent wantedOf(RoutineOp op) { return shapeOf(op.getOutput()).back(); }
bool hasBools(RoutineOp op) {
  return elementOf(op.getInputs()[0]).isInteger(1);
}

/// Room for the candidates or for the groups, and for a vector of padding.
Extent arrayBytes(RoutineOp op) {
  Extent length = lengthOf(op);
  Extent most =
      max(min(length, wantedOf(op) * kMaxGroup), ceilDiv(length, kRowLanes));
  return (ceilDiv(most, kRowLanes) + 1) * kRowLanes *
         elementBytes(sortKeyType(elementOf(op.getInputs()[0])));
}

/// Keys, and the rising positions that they came from.
struct List {
  Array keys, positions;
};

/// The first keys of a list are those below `key`, and `ties` that equal it.
struct Cut {
  Value key;
  Index ties;
};

class SortEmitter {
public:
  SortEmitter(RoutineOp op, const Target &target)
      : op(op), b(op, target), length(lengthOf(op)), wanted(wantedOf(op)),
        keyType(sortKeyType(elementOf(op.getInputs()[0]))),
        greatest(b.constant(b.getIntegerAttr(
            keyType, APInt::getSignedMaxValue(keyType.getWidth())))) {}

  KernelNeeds emit() {
    Extent tasks = b.forEachRow(length, [&](const Index &row) {
      input = b.arrayOf(op.getInputs()[0], row * length);
      output = b.arrayOf(op.getDest(), row * wanted);
      hasBools(op) ? sortBools() : sortKeys();
    });
    return {tasks, countersBytes};
  }

private:
  /// One pass for each value, which ends once the result is full.
  void sortBools() {
    Index done;
    for (bool value : {op.getReverse(), !op.getReverse()}) {
      auto hasWork = [&](const Values &state) {
        return b.both(b.compare(slt, state[0], length),
                      b.compare(slt, state[1], wanted));
      };
      auto step = [&](const Values &state) -> Values {
        Index at = state[0], filled = state[1];
        Value bytes = b.loadVectorBefore(input, at, length);
        Value found = b.bitsOf(b.both(
            compare(value ? ne : eq, bytes, zeroLike(bytes)), inRow(at)));
        Index count = b.minimum(b.bitCount(found), wanted - filled);
        Values slot = b.forEachBit(found, count, state[1],
                                   [&](const Index &lane, const Values &slot) {
                                     b.storeIndex(output, slot[0], at + lane);
                                     return Values{b.value(Index(slot[0]) + 1)};
                                   });
        return {b.value(at + kRowLanes), slot[0]};
      };
      done = b.loopWhile({b.value(0), b.value(done)}, hasWork, step)[1];
    }
  }

  void sortKeys() {
    auto listAt = [&](int64_t array) {
      return List{
          b.scratchArray(keyType, array, kArrays, arrayBytes(op)),
          b.scratchArray(b.getI32Type(), array + 1, kArrays, arrayBytes(op))};
    };
    list = listAt(0);
    spare = listAt(2);
    Index count = pick(
        Index(length) - wanted * 2 * kRowLanes,
        [&] { return takeBestGroups(); }, [&] { return takeAll(); });
    // A selection costs about as much as sorting a quarter more keys.
    count = pick(
        count - max(wanted + floorDiv(wanted, 4), 2 * kRowLanes) - 1,
        [&] { return keepFirst(list, count, cutOf(list, count)), wanted; },
        [&] { return count; });
    pad(list, count);
    // Counting takes n * n / lanes steps, and a radix sort a thousand and more.
    int64_t fewest = int64_t{3} * b.target.vectorBytes;
    auto byCounting = [&] { return sortByCounting(count), Index(); };
    if (length.highest() <= fewest)
      byCounting();
    else
      pick(fewest - count, byCounting,
           [&] { return sortMany(count), Index(); });
  }

  /// Builds only the arms that can run.
  Index pick(const Index &margin, function_ref<Index()> ifNotNegative,
             function_ref<Index()> ifNegative) {
    if (margin.isConstant() && margin.constant.lowest() >= 0)
      return ifNotNegative();
    if (margin.isConstant() && margin.constant.highest() < 0)
      return ifNegative();
    return b
        .choose(
            b.compare(sge, margin, 0),
            [&] { return Values{b.value(ifNotNegative())}; },
            [&] { return Values{b.value(ifNegative())}; })
        .front();
  }

  Value compare(CmpIPredicate predicate, Value lhs, Value rhs) {
    return b.pure<CmpIOp>(predicate, lhs, rhs);
  }
  Value select(Value condition, Value ifTrue, Value ifFalse) {
    return b.pure<arith::SelectOp>(condition, ifTrue, ifFalse);
  }
  Value zeroLike(Value value) {
    return b.constant(b.getZeroAttr(value.getType()));
  }
  Value reduce(vector::CombiningKind kind, Value lanes) {
    return b.pure<vector::ReductionOp>(kind, lanes);
  }
  /// `counts`, with one more in each lane of `mask`.
  Value tally(Value counts, Value mask) {
    return b.pure<SubIOp>(counts, b.pure<ExtSIOp>(counts.getType(), mask));
  }
  Index widened(Value number) {
    return number.getType() == b.indexType
               ? number
               : b.pure<ExtUIOp>(b.indexType, number);
  }

  /// Null if all lanes are.
  Value inRow(const Index &at) {
    return surely::multipleOf(length, kRowLanes) ? Value()
                                                 : b.firstLanes(length - at);
  }

  /// Lanes past the end have the greatest key, and so lose to every element.
  Value keysAt(const Index &at) {
    auto whole = [&] {
      return Values{kernel::sortKeys(b, op, b.loadVector(input, at))};
    };
    auto last = [&] {
      Value keys =
          kernel::sortKeys(b, op, b.loadVectorBefore(input, at, length));
      return Values{select(inRow(at), keys, b.broadcast(greatest))};
    };
    if (surely::multipleOf(length, kRowLanes))
      return whole().front();
    return b.choose(b.compare(sle, at + kRowLanes, length), whole, last)
        .front();
  }

  void pad(const List &padded, const Index &count) {
    b.store(padded.keys, count, b.broadcast(greatest));
  }

  /// Puts the keys of the row from `at` on in the list from `slot` on.
  void storeVector(const Index &slot, const Index &at, Value keys) {
    Value first = b.pure<TruncIOp>(b.getI32Type(), b.value(at));
    b.store(list.keys, slot, keys);
    b.store(list.positions, slot,
            b.pure<AddIOp>(b.countingVector(), b.broadcast(first)));
  }

  Index takeAll() {
    b.loop(length, kRowLanes,
           [&](const Index &at) { storeVector(at, at, keysAt(at)); });
    return length;
  }

  /// Lists the keys from `at` on that may win. Returns the new count.
  Value appendUpTo(Value limit, const Index &at, Value count) {
    Value keys = keysAt(at), inside = inRow(at), limits = b.broadcast(limit);
    // Once there are enough, one more at the limit loses to all of them.
    Value passing = select(b.compare(slt, count, wanted),
                           b.bitsOf(b.both(compare(sle, keys, limits), inside)),
                           b.bitsOf(compare(slt, keys, limits)));
    Index found = b.bitCount(passing);
    auto append = [&](const Index &lane, const Values &slot) {
      Value element = b.load(input, at + lane);
      b.store(list.keys, slot[0], kernel::sortKeys(b, op, element));
      b.storeIndex(list.positions, slot[0], at + lane);
      return Values{b.value(Index(slot[0]) + 1)};
    };
    b.choose(
        b.compare(eq, found, kRowLanes),
        [&] { return storeVector(count, at, keys), Values(); },
        [&] { return b.forEachBit(passing, found, count, append), Values(); });
    return b.value(found + count);
  }

  /// Returns the number of candidates.
  Index takeBestGroups() {
    // There are at least twice as many groups as are taken.
    Extent size =
        min(max(floorDiv(length, wanted * 4 * kRowLanes), 1) * kRowLanes,
            kMaxGroup);
    Extent groups = ceilDiv(length, size);
    auto forEachVector = [&](const Index &group, Value carried,
                             function_ref<Value(const Index &, Value)> body) {
      Index first = group * size;
      Index count = surely::multipleOf(length, size)
                        ? Index(size)
                        : b.minimum(size, length - first);
      return b
          .loop(count, kRowLanes, carried,
                [&](const Index &at, const Values &state) {
                  return Values{body(first + at, state[0])};
                })
          .front();
    };
    b.loop(groups, 1, [&](const Index &group) {
      Value least = forEachVector(group, b.broadcast(greatest),
                                  [&](const Index &at, Value earlier) {
                                    return b.pure<MinSIOp>(earlier, keysAt(at));
                                  });
      b.store(spare.keys, group, reduce(vector::CombiningKind::MINSI, least));
      b.storeIndex(spare.positions, group, group);
    });
    Cut cut = cutOf(spare, groups);
    keepFirst(spare, groups, cut);

    auto append = [&](const Index &at, Value count) {
      return appendUpTo(cut.key, at, count);
    };
    return b
        .loop(wanted, 1, b.value(0),
              [&](const Index &taken, const Values &count) {
                return Values{forEachVector(b.loadIndex(spare.positions, taken),
                                            count[0], append)};
              })
        .front();
  }

  /// Halves the range of the keys until the `wanted` first are told apart.
  Cut cutOf(const List &from, const Index &count) {
    pad(from, count);
    Value start = b.broadcast(b.load(from.keys, 0));
    Values ends = b.loop(count, kRowLanes, {start, start},
                         [&](const Index &at, const Values &ends) -> Values {
                           Value keys =
                               select(b.firstLanes(count - at),
                                      b.loadVector(from.keys, at), start);
                           return {b.pure<MinSIOp>(ends[0], keys),
                                   b.pure<MaxSIOp>(ends[1], keys)};
                         });
    Value one = b.constant(b.getIntegerAttr(keyType, 1));
    auto halve = [&](const Values &state) -> Values {
      Value low = state[0], high = state[1];
      Value middle =
          b.pure<AddIOp>(low, b.pure<ShRUIOp>(b.pure<SubIOp>(high, low), one));
      Values counts =
          b.loop(count, kRowLanes, zeroLike(start),
                 [&](const Index &at, const Values &counts) {
                   return Values{tally(counts[0],
                                       compare(sle, b.loadVector(from.keys, at),
                                               b.broadcast(middle)))};
                 });
      Index within = widened(reduce(vector::CombiningKind::ADD, counts[0]));
      Value isTooLow = b.compare(slt, within, wanted);
      Value isExact = b.compare(eq, within, wanted);
      return {select(isExact, middle,
                     select(isTooLow, b.pure<AddIOp>(middle, one), low)),
              select(isTooLow, high, middle),
              select(isTooLow, b.value(wanted - within), state[2])};
    };
    Values found = b.loopWhile(
        {reduce(vector::CombiningKind::MINSI, ends[0]),
         reduce(vector::CombiningKind::MAXSI, ends[1]), b.value(wanted)},
        [&](const Values &state) { return compare(slt, state[0], state[1]); },
        halve);
    return {found[0], found[2]};
  }

  /// Moves the `wanted` first to the front, and keeps their order.
  void keepFirst(const List &from, const Index &count, const Cut &cut) {
    auto move = [&](const Index &at, const Values &state) -> Values {
      Value key = b.load(from.keys, at);
      Index slot = state[0], ties = state[1];
      b.store(from.positions, slot, b.load(from.positions, at));
      b.store(from.keys, slot, key);
      ties = ties - widened(compare(eq, key, cut.key));
      Value stays =
          b.pure<OrIOp>(compare(ne, key, cut.key), b.compare(sge, ties, 0));
      return {b.value(slot + widened(stays)), b.value(ties)};
    };
    b.loop(count, kRowLanes, {b.value(0), b.value(cut.ties)},
           [&](const Index &at, const Values &state) {
             Value keys = b.loadVector(from.keys, at);
             Value limit = b.broadcast(cut.key);
             Value passing = select(b.compare(sgt, state[1], 0),
                                    b.bitsOf(compare(sle, keys, limit)),
                                    b.bitsOf(compare(slt, keys, limit)));
             return b.forEachBit(passing, b.bitCount(passing), state,
                                 [&](const Index &lane, const Values &inner) {
                                   return move(at + lane, inner);
                                 });
           });
  }

  void writeOut(const Array &positions) {
    b.loop(wanted, 1, [&](const Index &slot) {
      b.storeIndex(output, slot, b.loadIndex(positions, slot));
    });
  }

  /// A key's place is the number of keys that precede it.
  void sortByCounting(const Index &count) {
    b.loop(count, kRowLanes, [&](const Index &at) {
      Value keys = b.loadVector(list.keys, at), places = zeroLike(keys);
      auto countFrom = [&](const Index &first, const Index &others,
                           function_ref<Value(Value, const Index &)> precedes) {
        places = b.loop(others, 1, places,
                        [&](const Index &other, const Values &counts) {
                          Value key = b.load(list.keys, first + other);
                          return Values{tally(
                              counts[0], precedes(b.broadcast(key), other))};
                        })
                     .front();
      };
      countFrom(0, at, [&](Value key, const Index &) {
        return compare(sle, key, keys);
      });
      countFrom(at, b.minimum(kRowLanes, count - at),
                [&](Value key, const Index &lane) {
                  return select(b.firstLanes(lane + 1), compare(slt, key, keys),
                                compare(sle, key, keys));
                });
      countFrom(
          at + kRowLanes, count - at - kRowLanes,
          [&](Value key, const Index &) { return compare(slt, key, keys); });
      b.store(spare.keys, at, places);
    });
    b.loop(count, 1, [&](const Index &at) {
      b.store(spare.positions, b.loadIndex(spare.keys, at),
              b.load(list.positions, at));
    });
    writeOut(spare.positions);
  }

  /// Whether no key is in that relation to the next.
  Value isNever(CmpIPredicate predicate, const Index &count) {
    Values seen = b.loop(
        count, kRowLanes, b.value(0), [&](const Index &at, const Values &seen) {
          Value holds = b.both(compare(predicate, b.loadVector(list.keys, at),
                                       b.loadVector(list.keys, at + 1)),
                               b.firstLanes(count - 1 - at));
          return Values{b.pure<OrIOp>(seen[0], b.bitsOf(holds))};
        });
    return b.compare(eq, seen[0], 0);
  }

  /// Keys that are in order, or in the opposite one, need no sorting.
  void sortMany(const Index &count) {
    auto unlessRising = [&] {
      return b.choose(
          isNever(slt, count), [&] { return Values{turnAround(count)}; },
          [&] { return Values{sortByRadix(count)}; });
    };
    Values sorted = b.choose(
        isNever(sgt, count), [&] { return Values{list.positions.address}; },
        unlessRising);
    writeOut({sorted[0], list.positions.element});
  }

  /// Reverses the order of the runs of equal keys, but not within them. Returns
  /// the address of the positions.
  Value turnAround(const Index &count) {
    b.loop(count, 1, b.value(0), [&](const Index &at, const Values &run) {
      Index first = run[0], end = at + 1;
      Value isLast = b.pure<OrIOp>(
          compare(ne, b.load(list.keys, at), b.load(list.keys, end)),
          b.compare(eq, end, count));
      b.loop(b.select(isLast, end - first, 0), 1, [&](const Index &step) {
        b.store(spare.positions, count - end + step,
                b.load(list.positions, first + step));
      });
      return Values{b.value(b.select(isLast, end, first))};
    });
    return spare.positions.address;
  }

  /// Returns the address of the sorted positions.
  Value sortByRadix(const Index &count) {
    int64_t passes = keyType.getWidth() / kDigitBits;
    Array counters{b.scratch, b.getI32Type()};
    countersBytes = passes * kDigits * elementBytes(counters.element);
    Value sign = b.value(uint64_t{1} << (keyType.getWidth() - 1));
    auto counterOf = [&](Value key, const Index &pass) {
      Value digits = b.pure<XOrIOp>(b.value(widened(key)), sign);
      Value shifted = b.pure<ShRUIOp>(digits, b.value(pass * kDigitBits));
      return pass * kDigits + b.pure<AndIOp>(shifted, b.value(kDigits - 1));
    };
    auto increase = [&](const Index &counter) {
      Index before = b.loadIndex(counters, counter);
      b.storeIndex(counters, counter, before + 1);
      return before;
    };
    b.loop(passes * kDigits, kRowLanes, [&](const Index &at) {
      b.store(counters, at,
              b.constant(
                  b.getZeroAttr(VectorType::get(kRowLanes, counters.element))));
    });
    b.loop(count, 1, [&](const Index &at) {
      Value key = b.load(list.keys, at);
      for (int64_t pass : llvm::seq(passes))
        increase(counterOf(key, pass));
    });

    auto deal = [&](const Index &pass, const Values &arrays) -> Values {
      b.loop(kDigits, 1, b.value(0),
             [&](const Index &digit, const Values &end) {
               Index size = b.loadIndex(counters, pass * kDigits + digit);
               b.storeIndex(counters, pass * kDigits + digit, end[0]);
               return Values{b.value(size + end[0])};
             });
      b.loop(count, 1, [&](const Index &at) {
        Value key = b.load({arrays[0], keyType}, at);
        Index slot = increase(counterOf(key, pass));
        b.store({arrays[2], keyType}, slot, key);
        b.store({arrays[3], b.getI32Type()}, slot,
                b.load({arrays[1], b.getI32Type()}, at));
      });
      return {arrays[2], arrays[3], arrays[0], arrays[1]};
    };
    Value anyKey = b.load(list.keys, 0);
    return b.loop(passes, 1,
                  {list.keys.address, list.positions.address,
                   spare.keys.address, spare.positions.address},
                  [&](const Index &pass, const Values &arrays) {
                    Index alike =
                        b.loadIndex(counters, counterOf(anyKey, pass));
                    return b.choose(
                        b.compare(eq, alike, count), [&] { return arrays; },
                        [&] { return deal(pass, arrays); });
                  })[1];
  }

  RoutineOp op;
  RowBuilder b;
  Extent length, wanted;
  IntegerType keyType;
  Value greatest;
  int64_t countersBytes = 0;

  /// Of the row being built.
  Array input, output;
  List list, spare;
};

} // namespace

Extent kernel::sortScratchBytes(RoutineOp op) {
  return hasBools(op) ? 0
                      : RowBuilder::scratchBytes(op, kArrays * arrayBytes(op));
}

KernelNeeds kernel::emitSort(RoutineOp op, const Target &target) {
  return SortEmitter(op, target).emit();
}
