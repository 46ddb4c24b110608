#include "GPU/Epilogue.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

namespace {

/// A longer body is not repeated for each row of a tile.
constexpr int64_t kMaxRepeatedBody = 10;

/// `kWide` neighbouring results of one row.
struct Run {
  Point point;
  /// For each of them, whether it exists.
  Values masks;
};

class Epilogue {
public:
  Epilogue(NestBuilder &b, const Point &origin, const OwnedRuns &rows,
           const OwnedRuns &columns)
      : b(b), model(b.model), origin(origin), rows(rows), columns(columns) {}

  void emit(const Values &sums) {
    // Such as a bias.
    for (const Stream &input : model.inputs)
      if (llvm::none_of(rows.loops,
                        [&](size_t loop) { return input.dependsOn(loop); }))
        sameInAllRows[&input] = load(input, runsAt(origin, Value()));

    if (countArithmetic(b.op.getBody()) <= kMaxRepeatedBody) {
      for (int64_t row = 0; row < rows.count; row += kWide)
        finish(row, ArrayRef(sums).slice(row * columns.count,
                                         kWide * columns.count));
      return;
    }
    // Registers cannot be indexed, so the rows move up one by one.
    b.loop(rows.count, 1, sums, [&](const Index &row, Values left) {
      finish(row, ArrayRef(left).take_front(columns.count));
      llvm::copy(llvm::drop_begin(left, columns.count), left.begin());
      return left;
    });
  }

private:
  SmallVector<Run, 0> runsAt(Point point, Value hasRow) {
    SmallVector<Run, 0> runs;
    bool endsWithRun = surely::multipleOf(model.columns(), kWide);
    for (int64_t run = 0; run < columns.count / kWide; ++run) {
      Index first = columns.first + run * columns.spacing;
      point[model.vectorLoop] = first;
      runs.push_back({point, Values(kWide, hasRow)});
      if (columns.mayPassEnd)
        for (auto [i, mask] : llvm::enumerate(runs.back().masks))
          mask = b.both(mask, b.isBelow(first + (endsWithRun ? 0 : int64_t(i)),
                                        model.columns()));
    }
    return runs;
  }

  Point pointOf(const Run &run, int64_t column) const {
    Point point = run.point;
    point[model.vectorLoop] += column;
    return point;
  }

  Values load(const Stream &input, ArrayRef<Run> runs) {
    Values values;
    for (const Run &run : runs) {
      if (isWideAlong(input, model, model.vectorLoop))
        values.append(b.loadWide(input, run.point, run.masks.front()));
      else if (!input.dependsOn(model.vectorLoop))
        values.append(kWide, b.load(input, run.point, run.masks.front()));
      else
        for (int64_t i = 0; i < kWide; ++i)
          values.push_back(b.load(input, pointOf(run, i), run.masks[i]));
    }
    return values;
  }

  void store(const Stream &output, ArrayRef<Run> runs, ArrayRef<Value> values) {
    for (const Run &run : runs) {
      if (isWideAlong(output, model, model.vectorLoop))
        b.storeWide(output, run.point, values.take_front(kWide),
                    run.masks.front());
      else
        for (int64_t i = 0; i < kWide; ++i)
          b.store(output, pointOf(run, i), values[i], run.masks[i]);
      values = values.drop_front(kWide);
    }
  }

  /// Does the rows of `sums`, which start at the thread's row `first`. All the
  /// loads go first: a store may alias them, so none could be moved across it.
  void finish(const Index &first, ArrayRef<Value> sums) {
    SmallVector<Run, 0> runs;
    Index top = rows.first + b.quotient(first, kWide) * rows.spacing +
                b.remainder(first, kWide);
    for (int64_t row = 0; row < std::ssize(sums) / columns.count; ++row) {
      Point point = origin;
      b.place(point, rows.loops, top + row);
      runs.append(
          runsAt(point, rows.mayPassEnd
                            ? b.isBelow(top + row, model.pointsOf(rows.loops))
                            : Value()));
    }
    SmallVector<Values> inputs, outputs(model.stores.size());
    for (const Stream &input : model.inputs)
      inputs.push_back(sameInAllRows.contains(&input) ? sameInAllRows[&input]
                                                      : load(input, runs));
    for (auto [i, sum] : llvm::enumerate(sums)) {
      Values arguments = {sum};
      for (const Values &input : inputs)
        arguments.push_back(input[i % input.size()]);
      for (auto [output, value] :
           llvm::zip_equal(outputs, b.evaluate(b.op.getBody(), arguments)))
        output.push_back(value);
    }
    for (auto [stream, values] : llvm::zip_equal(model.stores, outputs))
      store(stream, runs, values);
  }

  NestBuilder &b;
  const LoopModel &model;
  const Point &origin;
  const OwnedRuns &rows, &columns;
  DenseMap<const Stream *, Values> sameInAllRows;
};

} // namespace

void kernel::emitEpilogue(NestBuilder &b, const Point &origin,
                          const OwnedRuns &rows, const OwnedRuns &columns,
                          const Values &sums) {
  Epilogue(b, origin, rows, columns).emit(sums);
}
