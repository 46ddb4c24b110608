// ONNX's Loop, with the sequences that exporters carry through it.
#include "Regions.h"
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

/// Exporters write a loop that only its condition ends with a count like this.
constexpr int64_t kEndlessTrips = int64_t{1} << 24;

namespace {

/// How a value gets from one iteration to the next.
enum class Way : uint8_t {
  Unchanged,
  /// A sequence of which the body reads nothing.
  Appended,
  /// As a tensor, which for a sequence is its elements stacked.
  Carried
};

class LoopImporter {
public:
  explicit LoopImporter(Node &node)
      : node(node), graph(node.graph()), body(node.subgraph("body")) {
    for (int index = 2; index < node.inputCount(); ++index)
      initial.push_back(node.item(index));
    if (body.input_size() < 2 + std::ssize(initial) ||
        body.output_size() != 1 + node.outputCount() ||
        node.outputCount() < std::ssize(initial))
      refuse(
          "its body has {0} inputs and {1} outputs, which do not fit its own "
          "{2} and {3}",
          body.input_size(), body.output_size(), node.inputCount(),
          node.outputCount());
    for (int number : llvm::seq(int(initial.size())))
      ways.push_back(wayOf(number));
  }

  Tensor run() {
    Trips trips = readTrips();
    // Such a body need make no sense, as when it reads an empty sequence.
    if (trips.most == 0 && node.outputCount() == std::ssize(initial))
      return node.setItems(initial);
    findShapesOfEmptySequences();
    Tensors first;
    for (auto [item, way] : llvm::zip_equal(initial, ways))
      if (way == Way::Carried)
        first.push_back(asTensor(item));
    Tensors results = repeat(graph, trips, first, [&](Extent index, auto now) {
      return iterate(index, now);
    });

    SmallVector<Item> outputs = withCarried(results);
    const Tensor *collected = results.begin() + first.size();
    for (auto [number, output] : llvm::enumerate(outputs))
      if (ways[number] == Way::Appended)
        output = extended(int(number), *collected++);
    outputs.append(collected, std::as_const(results).end());
    return node.setItems(outputs);
  }

private:
  Way wayOf(int number) const {
    std::string name = body.output(number + 1).name();
    int appends = 0;
    bool isRead = countUses(body, name) != 1;
    for (const onnx::NodeProto &each : llvm::reverse(body.node())) {
      if (each.output_size() != 1 || each.output(0) != name ||
          each.input_size() != (each.op_type() == "Identity" ? 1 : 2) ||
          !llvm::is_contained({"Identity", "SequenceInsert"}, each.op_type()))
        continue;
      appends += each.input_size() - 1;
      name = each.input(0);
      isRead |= countUses(body, name) != 1;
    }
    if (name != body.input(number + 2).name())
      return Way::Carried;
    return appends == 0 ? Way::Unchanged
           : isRead     ? Way::Carried
                        : Way::Appended;
  }

  Trips readTrips() {
    Trips trips{kMaxElements + 1, /*isOpen=*/true};
    if (node.hasInput(0)) {
      Tensor count = node.stored(0).to(graph.getI64Type()).reshape({});
      std::optional<Extent> most = graph.formulaOf(count);
      if (!most) {
        std::optional<Extent> implied = graph.highestIn(count);
        most = graph.measure(min(max(count, 0), Extent(kMaxElements)),
                             implied.value_or(kMaxElements));
        trips.isOpen = !implied;
        // To stop at the limit would be a truncation, so the loop goes past it.
        *most += oneIfAtLeast(*most, kMaxElements);
      } else {
        trips.isOpen = most->lowest() >= kEndlessTrips;
      }
      if (most->lowest() <= kMaxElements)
        trips.most = graph.sizes().max(*most, 0);
    }
    if (node.hasInput(1))
      trips.most *= graph.measure(node.stored(1).to(graph.getI1Type()), 1);
    return trips;
  }

  static Tensor asTensor(const Item &item) {
    const auto *sequence = std::get_if<Sequence>(&item);
    return sequence ? sequence->stacked() : std::get<Tensor>(item);
  }

  SmallVector<Item> callBody(Extent index, ArrayRef<Item> values) {
    SmallVector<Item> arguments{graph.integer(index),
                                graph.scalar(1, graph.getI1Type())};
    llvm::append_range(arguments, values);
    return node.call("body", arguments);
  }

  /// A first iteration, which is thrown away, shows them.
  void findShapesOfEmptySequences() {
    for (auto [number, item] : llvm::enumerate(initial)) {
      auto *sequence = std::get_if<Sequence>(&item);
      if (!sequence || !sequence->isEmpty() || ways[number] != Way::Carried)
        continue;
      RankedTensorType type;
      Subgraph(graph).add([&] {
        type =
            asTensor(callBody(graph.newDim(0, 1), initial)[number + 1]).type();
      });
      Shape shape = joined({0}, shapeOf(type).drop_front());
      if (llvm::any_of(dimsIn(shape),
                       [&](DimAttr dim) { return !graph.hasDim(dim); }))
        refuse("a sequence that the loop reads has elements whose shapes "
               "depend on the iteration");
      sequence->rows = graph.scalar(0, type.getElementType()).broadcast(shape);
    }
  }

  /// The initial values, with `carried` in the place of those that are.
  SmallVector<Item> withCarried(ArrayRef<Tensor> carried) const {
    SmallVector<Item> values = initial;
    for (auto [value, way] : llvm::zip_equal(values, ways)) {
      if (way == Way::Appended)
        value = Sequence();
      else if (way == Way::Carried)
        value = std::holds_alternative<Tensor>(value)
                    ? Item(carried.consume_front())
                    : Sequence{carried.consume_front()};
    }
    return values;
  }

  Iteration iterate(Extent index, ArrayRef<Tensor> carried) {
    SmallVector<Item> results = callBody(index, withCarried(carried));
    Iteration next{.goesOn = tensorIn(results[0]).to(graph.getI1Type())};
    for (auto [number, result] : llvm::enumerate(llvm::drop_begin(results))) {
      if (number >= ways.size()) {
        next.pieces.push_back({tensorIn(result)});
      } else if (result.index() != initial[number].index()) {
        refuse("a carried value changes between a tensor and a sequence");
      } else if (ways[number] == Way::Carried) {
        next.carried.push_back(asTensor(result));
      } else if (ways[number] == Way::Appended) {
        std::optional<int64_t> axis = node.onlyJoinedAlong(int(number));
        const auto &added = std::get<Sequence>(result);
        next.pieces.push_back(
            {axis ? added.joined(*axis) : added.stacked(), axis.value_or(0)});
      }
    }
    return next;
  }

  Sequence extended(int number, Tensor added) const {
    const auto &before = std::get<Sequence>(initial[number]);
    std::optional<int64_t> axis = node.onlyJoinedAlong(number);
    if (!before.isEmpty())
      added = concat({axis ? before.joined(*axis) : before.stacked(), added},
                     axis.value_or(0));
    return {.rows = added, .joinedAlong = axis};
  }

  Node &node;
  Graph &graph;
  const onnx::GraphProto &body;
  SmallVector<Item> initial;
  SmallVector<Way> ways;
};

} // namespace

Rules loopRules() {
  return {{"Loop", [](Node &node) { return LoopImporter(node).run(); }}};
}

} // namespace dlc::importer
