// `repeat`, as a `dlc.loop` or written out.
#include "Regions.h"
#include "dlc/Dialect/Capacities.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace dlc::importer {

/// An extent that can reach this is no bound to plan memory for.
constexpr int64_t kVast = int64_t{1} << 24;

Tensor firstAxisTo(Tensor x, int64_t axis) {
  IntList order = axesBetween(1, x.rank());
  order.insert(order.begin() + x.axis(axis), 0);
  return x.transpose(order);
}

Tensor joinRows(Tensor rows, int64_t axis) {
  axis = graphOf(rows).axis(axis, rows.rank() - 1);
  return firstAxisTo(rows, axis)
      .regroup(axis, 2, {rows.dim(0) * rows.dim(axis + 1)});
}

static Iteration iterate(Graph &graph, LoopBody body, Extent index,
                         ArrayRef<Tensor> carried) {
  graph.iterations.push_back(index);
  llvm::scope_exit leave([&] { graph.iterations.pop_back(); });
  graph.countNode();
  Iteration next = body(index, carried);
  checkCount("the list of carried values", next.carried.size(),
             std::ssize(carried));
  if (next.goesOn)
    next.goesOn = next.goesOn.reshape({});
  return next;
}

static Tensors unroll(Graph &graph, int64_t most, ArrayRef<Tensor> initial,
                      LoopBody body) {
  if (most == 0)
    refuse("there is nothing to join");
  Iteration last{Tensors(initial)};
  SmallVector<Tensors> parts;
  for (int64_t index = 0; index < most; ++index) {
    if (last.goesOn && graph.knownIntegers(last.goesOn).front() == 0)
      break;
    last = iterate(graph, body, index, last.carried);
    parts.resize(last.pieces.size());
    for (auto [all, piece] : llvm::zip_equal(parts, last.pieces))
      all.push_back(piece.axis ? piece.tensor : piece.tensor.unsqueeze(0));
  }
  for (auto [all, piece] : llvm::zip_equal(parts, last.pieces))
    last.carried.push_back(concat(all, piece.axis.value_or(0)));
  return last.carried;
}

namespace {

/// By carried value and axis.
using Axes = std::set<std::pair<size_t, int64_t>>;

/// One try at a loop in which only the extents in `changing` change.
class LoopBuilder {
public:
  LoopBuilder(Graph &graph, Trips trips, ArrayRef<Tensor> first, Axes &changing)
      : graph(graph), trips(trips), changing(changing), body(graph),
        outer(graph.dimNames), index(graph.newDim(0, trips.most.highest())) {
    for (auto [number, x] : llvm::enumerate(first)) {
      Shape shape = x.shape();
      for (int64_t axis : axesBetween(0, x.rank()))
        if (changing.contains({number, axis}))
          shape[axis] = carrySize(shape[axis]);
      carry(x, shape);
    }
  }

  /// Nothing if it has found more extents that change.
  std::optional<Tensors> build(LoopBody addBody) {
    Iteration next;
    body.add([&] {
      graph.assumeAtLeast(trips.most - 1, index);
      Tensors carried;
      for (auto [argument, element] : llvm::zip_equal(arguments, elements))
        carried.push_back(narrowed(argument, element));
      next = iterate(graph, addBody, index, carried);
    });
    if (findChanges(next.carried))
      return std::nullopt;
    Tensors rows;
    for (auto [argument, x] : llvm::zip_equal(arguments, next.carried))
      body.add([&] { yieldCarried(argument, x); });
    for (const Piece &piece : next.pieces)
      if (piece.axis && !isOuter(piece.tensor.dim(*piece.axis)))
        yieldGrown(piece);
      else
        body.add([&] { rows.push_back(asRow(piece.tensor)); });
    if (next.goesOn && (!graph.isKnown(next.goesOn) ||
                        graph.knownIntegers(next.goesOn).front() == 0)) {
      condition = carrySize(1, /*highest=*/1);
      body.add([&] { nexts.push_back(graph.measure(next.goesOn, 1)); });
    }
    return collect(create(rows), next);
  }

private:
  bool isOuter(Extent extent) const {
    return llvm::all_of(dimsIn(extent), [&](DimAttr dim) {
      return outer.contains(dim.getName());
    });
  }

  Extent carrySize(Extent first, int64_t highest = kMaxElements) {
    firsts.push_back(min(max(first, 0), highest));
    return sizes.emplace_back(graph.newDim(0, highest));
  }

  Tensor carry(Tensor first, Extents shape) {
    elements.push_back(first.element());
    Shape start(shape);
    for (Extent &extent : start)
      extent = atStart(extent);
    initial.push_back(cropped(widened(first), start));
    return arguments.emplace_back(
        body.argument(tensorOf(shape, computedAs(first.element()))));
  }

  Extent atStart(Extent extent) const {
    return extent.substitute([&](DimAttr dim) -> Extent {
      const auto *size = llvm::find(sizes, Extent(dim));
      if (size != sizes.end())
        return firsts[size - sizes.begin()];
      return dim == index ? Extent(0) : dim;
    });
  }

  bool findChanges(ArrayRef<Tensor> carried) {
    size_t known = changing.size();
    for (auto [number, x] : llvm::enumerate(carried)) {
      Tensor argument = arguments[number];
      if (x.rank() != argument.rank() || x.element() != elements[number])
        refuse("a carried value changes from {0}{1} to {2}{3}",
               elements[number], listText(argument.shape()), x.element(),
               listText(x.shape()));
      for (int64_t axis : axesBetween(0, x.rank()))
        if (x.dim(axis) != argument.dim(axis) && !areEqual(x, argument, axis))
          changing.insert({number, axis});
    }
    return changing.size() != known;
  }

  /// The body may have required it, as of the batches of a state and an input.
  bool areEqual(Tensor x, Tensor argument, int64_t axis) {
    Extent a = x.dim(axis), b = argument.dim(axis);
    bool isEqual = false;
    body.add([&] {
      isEqual = graph.sizes().atLeast(a, b) && graph.sizes().atLeast(b, a);
    });
    return isEqual && isOuter(b);
  }

  /// The most that a carried size reaches if each iteration makes it `next`.
  Extent limitOf(Extent size, Extent next) {
    Extent growth = next - size;
    if (graph.sizes().atLeast(0, growth))
      return atStart(size);
    Capacities inBody(body.block(), index, trips.most);
    auto isUsable = [&](Extent most) {
      return isOuter(most) && (!trips.isOpen || most.highest() < kVast);
    };
    if (Extent most = inBody.of(next); isUsable(most))
      return most;
    if (Extent most = inBody.of(growth); isUsable(most) && !trips.isOpen)
      return atStart(size) + trips.most * max(most, 0);
    return graph.newBound();
  }

  void yieldCarried(Tensor argument, Tensor x) {
    Shape shape = argument.shape();
    for (auto [extent, next] : llvm::zip_equal(shape, x.shape())) {
      if (nexts.size() == sizes.size() || extent != sizes[nexts.size()])
        continue;
      DimAttr checked = graph.newDim(0, kMaxElements);
      graph.give(checked, next, limitOf(extent, next));
      nexts.push_back(extent = checked);
    }
    yielded.push_back(cropped(widened(x), shape));
  }

  /// Carries all the pieces so far.
  void yieldGrown(const Piece &piece) {
    Tensor x = piece.tensor;
    Shape shape = x.shape();
    Extent &length = shape[x.axis(*piece.axis)] = 0;
    for (Extent &extent : shape)
      extent = sameInEachIteration(extent);
    Tensor nothing = x.scalar(0).broadcast(shape);
    length = carrySize(0);
    Tensor all = carry(nothing, shape);
    body.add([&] {
      Tensor more = concat({all, widened(x)}, *piece.axis);
      yieldCarried(all, more);
    });
    grows.push_back(true);
  }

  Extent sameInEachIteration(Extent extent) const {
    if (!isOuter(atStart(extent)))
      refuse("the iterations give results whose extent {0} depends on data, so "
             "they cannot be stacked, as a scan output or a sequence that an "
             "inner loop appends to must be",
             extent);
    return atStart(extent);
  }

  Tensor asRow(Tensor x) {
    Shape shape = x.shape();
    for (Extent &extent : shape)
      extent = sameInEachIteration(extent);
    grows.push_back(false);
    return widened(fitted(x, shape)).unsqueeze(0);
  }

  bool hasExtentsThatGrowWithIndex() {
    auto isVast = [&](Extent extent) {
      return extent.highest() >= kVast && dimsIn(extent).contains(index);
    };
    return body.block()
        .walk([&](Operation *op) {
          for (Type type : op->getResultTypes())
            if (llvm::any_of(shapeOf(type), isVast))
              return WalkResult::interrupt();
          return WalkResult::advance();
        })
        .wasInterrupted();
  }

  LoopOp create(ArrayRef<Tensor> rows) {
    MLIRContext *context = graph.getContext();
    auto attribute = [&](std::optional<Extent> extent) {
      return extent ? ExtentAttr::get(context, *extent) : nullptr;
    };
    std::optional<Extent> room;
    if (trips.isOpen && (!rows.empty() || hasExtentsThatGrowWithIndex()))
      room = graph.newBound();
    else if (trips.most.highest() > kMaxElements)
      room = kMaxElements;
    SmallVector<Type> types(body.block().getArgumentTypes());
    for (Tensor row : rows)
      types.push_back(withShape(
          row.type(), joined({condition || room ? Extent(index) : trips.most},
                             row.shape().drop_front())));
    auto loop = LoopOp::create(
        graph, types, llvm::to_vector_of<Value>(initial), index,
        attribute(trips.most), attribute(condition), attribute(room),
        extentsAttr(context, sizes), extentsAttr(context, firsts),
        extentsAttr(context, nexts));
    llvm::append_range(yielded, rows);
    body.finish(loop.getRegion(), yielded);
    return loop;
  }

  /// In the order of `next`.
  Tensors collect(LoopOp loop, const Iteration &next) {
    SmallVector<Type> types = elements;
    for (auto [piece, isGrown] : llvm::zip_equal(next.pieces, grows))
      if (!isGrown)
        types.push_back(piece.tensor.element());
    Tensors all = graph.resultsOf(loop, types);
    Tensors results(ArrayRef(all).take_front(next.carried.size()));
    const Tensor *nextGrown = all.begin() + next.carried.size();
    const Tensor *nextRows = all.begin() + arguments.size();
    for (auto [piece, isGrown] : llvm::zip_equal(next.pieces, grows))
      results.push_back(isGrown      ? *nextGrown++
                        : piece.axis ? joinRows(*nextRows++, *piece.axis)
                                     : *nextRows++);
    return results;
  }

  Graph &graph;
  Trips trips;
  Axes &changing;
  Subgraph body;
  /// The names of the dimensions that have a size before the loop.
  llvm::StringSet<> outer;
  DimAttr index;
  std::optional<Extent> condition;
  Shape sizes, firsts, nexts;
  /// Of the carried values. 16-bit floats travel as f32.
  Tensors initial, arguments, yielded;
  SmallVector<Type> elements;
  /// For each piece, whether it is carried rather than a row.
  SmallVector<bool> grows;
};

} // namespace

Tensors repeat(Graph &graph, Trips trips, ArrayRef<Tensor> initial,
               LoopBody body) {
  if (graph.isTrained() && trips.isOpen)
    refuse("a loop without a limit on its iterations cannot be trained");
  if (trips.unrolls || graph.bindings.unrollsLoops)
    return unroll(graph,
                  fixedSize(trips.most, "the length of an unrolled loop"),
                  initial, body);
  Location source = graph.getLoc();
  try {
    for (Axes changing;;)
      if (std::optional<Tensors> results =
              LoopBuilder(graph, trips, initial, changing).build(body))
        return *results;
  } catch (Refusal &refusal) {
    graph.setLoc(source);
    mayLiftAtFixedSizes(refusal, trips.most);
    if (trips.isOpen || !trips.most.isFixed() || trips.most.fixed() > kMaxNodes)
      throw;
    try {
      return unroll(graph, trips.most.fixed(), initial, body);
    } catch (const Refusal &) {
      throw refusal;
    }
  }
}

} // namespace dlc::importer
