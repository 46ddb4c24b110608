// `dlc.map`: the body runs op by op over a chunk of points.
#include "Arithmetic.h"
#include "Ops.h"
#include "ScalarOps.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::reference;

namespace {

class MapRunner {
public:
  MapRunner(MapOp map, Operands operands, char *result)
      : map(map), operands(operands), result(result),
        loops(fixedValues(map.getLoops())),
        writes(loops, LinearMap::from(map.getWrites()),
               map.getType().getShape(), map.getTile()) {
    for (auto [read, input] : llvm::zip_equal(map.getReads(), map.getInputs()))
      reads.emplace_back(loops, LinearMap::from(read),
                         tensorType(input).getShape());
    for (Value argument : map.getBody()->getArguments())
      slots.try_emplace(argument, slots.size());
    for (Operation &op : *map.getBody())
      for (Value value : op.getResults())
        slots.try_emplace(value, slots.size());
  }

  void run(const Chunk &chunk) const {
    SmallVector<Bits, 0> values;
    values.resize_for_overwrite(slots.size());
    for (auto [index, input] : llvm::enumerate(MapOp(map).getInputs()))
      load(chunk, index, tensorType(input), values[index]);
    for (Operation &op : *MapOp(map).getBody()) {
      SmallVector<const Bits *> arguments;
      for (Value operand : op.getOperands())
        arguments.push_back(&values[slots.at(operand)]);
      if (isa<YieldOp>(op))
        store(chunk, arguments);
      else
        compute(chunk, &op, arguments, &values[slots.at(op.getResult(0))]);
    }
  }

private:
  void load(const Chunk &chunk, size_t input, RankedTensorType type,
            Bits &values) const {
    withStorageType(type.getElementType(), [&]<typename T>(T) {
      Access(chunk, reads[input])
          .load(reinterpret_cast<const T *>(operands[input]), uint64_t{0},
                values);
    });
  }

  void compute(const Chunk &chunk, Operation *op,
               ArrayRef<const Bits *> arguments, Bits *results) const {
    if (auto index = dyn_cast<IndexOp>(op)) {
      Column<int64_t> positions;
      chunk.evaluate(LinearIndex::loop(chunk.loops().size(), index.getLoop()),
                     positions);
      std::copy_n(positions.begin(), chunk.size(), results->begin());
    } else if (auto read = dyn_cast<ReadOp>(op)) {
      readTable(read, arguments.drop_front(), *results, chunk.size());
    } else {
      runScalarOp(op, arguments, results, chunk.size());
    }
  }

  void readTable(ReadOp read, ArrayRef<const Bits *> indices, Bits &values,
                 int count) const {
    RankedTensorType type = read.getTable().getType();
    ArrayRef<int64_t> shape = type.getShape();
    const char *bytes = operands[slots.at(read.getTable())];
    withStorageType(type.getElementType(), [&]<typename T>(T) {
      for (int i = 0; i < count; ++i) {
        // A negative index is a huge unsigned one.
        uint64_t offset = 0;
        bool inside = true;
        for (auto [index, size] : llvm::zip_equal(indices, shape)) {
          inside &= std::cmp_less((*index)[i], size);
          offset = offset * size + (*index)[i];
        }
        values[i] = inside ? reinterpret_cast<const T *>(bytes)[offset] : 0;
      }
    });
  }

  void store(const Chunk &chunk, ArrayRef<const Bits *> yielded) const {
    RankedTensorType type = MapOp(map).getType();
    ArrayRef<int64_t> tile = MapOp(map).getTile();
    Access target(chunk, writes);
    SmallVector<int64_t> inTile(tile.size(), 0);
    for (const Bits *values : yielded) {
      target.moveTo(inTile);
      withStorageType(type.getElementType(), [&]<typename T>(T) {
        target.store(*values, reinterpret_cast<T *>(result));
      });
      stepPoint(inTile, tile);
    }
  }

  MapOp map;
  Operands operands;
  char *result;
  SmallVector<int64_t> loops;
  std::vector<Addressing> reads;
  Addressing writes;
  /// Numbers the body's values. An argument's number is its operand's.
  DenseMap<Value, size_t> slots;
};

} // namespace

void reference::run(MapOp op, Operands operands, char *result) {
  MapRunner runner(op, operands, result);
  forEachChunk(fixedValues(op.getLoops()),
               [&](const Chunk &chunk) { runner.run(chunk); });
}
