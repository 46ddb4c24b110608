// RNN, GRU and LSTM, as loops over time.
#include "Regions.h"
#include "Rules.h"
#include "Rules/Activations.h"

using namespace mlir;

namespace dlc::importer {

namespace {

/// The hidden state and, for an LSTM, the cell state.
using State = SmallVector<Tensor, 2>;
using Function = std::function<Tensor(Tensor)>;

/// What one direction of a layer computes each step with.
struct Cell {
  Node &node;
  int64_t direction;
  int64_t width;
  ArrayRef<Function> activations;
  /// `[gates * width, width]`, and its bias.
  Tensor recurrence;
  Tensor bias;

  /// `count` gates from `first` on, out of the last axis.
  Tensor gates(Tensor all, int64_t first, int64_t count = 1) const {
    return all.slice(-1, first * width, count * width);
  }
  /// The recurrent share of those gates.
  Tensor recur(Tensor hidden, int64_t first, int64_t count) const {
    Tensor share = gemm(
        hidden, recurrence.slice(0, first * width, count * width), false, true);
    return bias ? share + gates(bias, first, count) : share;
  }
  Tensor activate(size_t which, Tensor x) const {
    if (node.has("clip"))
      x = min(max(x, -node.number("clip", 0)), node.number("clip", 0));
    return activations[which](x);
  }
};

struct Layer {
  int64_t gateCount;
  int stateCount;
  SmallVector<StringRef> defaultActivations;
  /// The next state, from the input's share of the gates.
  State (*step)(const Cell &, Tensor, const State &);
};

} // namespace

static State stepRnn(const Cell &cell, Tensor input, const State &state) {
  return {cell.activate(0, input + cell.recur(state[0], 0, 1))};
}

static State stepGru(const Cell &cell, Tensor input, const State &state) {
  Tensor hidden = state[0];
  Tensor both =
      cell.activate(0, cell.gates(input, 0, 2) + cell.recur(hidden, 0, 2));
  Tensor update = cell.gates(both, 0);
  Tensor reset = cell.gates(both, 1);
  Tensor recalled = cell.node.flag("linear_before_reset")
                        ? reset * cell.recur(hidden, 2, 1)
                        : cell.recur(reset * hidden, 2, 1);
  Tensor candidate = cell.activate(1, cell.gates(input, 2) + recalled);
  return {(1 - update) * candidate + update * hidden};
}

static State stepLstm(const Cell &cell, Tensor input, const State &state) {
  enum Gate : uint8_t { In, Out, Forget, Candidate };
  Tensor all = input + cell.recur(state[0], 0, 4);
  Tensor peepholes = cell.node.optionalInput(7);
  auto gate = [&](Gate which, Tensor memory) {
    Tensor sum = cell.gates(all, which);
    if (peepholes)
      sum = sum + cell.gates(peepholes.at(0, cell.direction), which) * memory;
    return cell.activate(0, sum);
  };
  Tensor in = gate(In, state[1]);
  Tensor forget =
      cell.node.flag("input_forget") ? 1 - in : gate(Forget, state[1]);
  Tensor memory =
      forget * state[1] + in * cell.activate(1, cell.gates(all, Candidate));
  return {gate(Out, memory) * cell.activations[2](memory), memory};
}

/// Each activation takes the next `alpha` and `beta`, if it has such a one.
static SmallVector<Function> readActivations(Node &node, const Layer &layer,
                                             int64_t directions) {
  SmallVector<StringRef> names = node.strings("activations");
  if (names.empty())
    for (int64_t direction = 0; direction < directions; ++direction)
      llvm::append_range(names, layer.defaultActivations);
  int64_t needed = directions * std::ssize(layer.defaultActivations);
  // RNN's default lists both directions, even for a layer that has one.
  if (names.size() != 2 * layer.defaultActivations.size())
    checkCount("activations", names.size(), needed);
  auto take = [](SmallVector<double> &given, std::optional<float> fallback) {
    if (!fallback || given.empty())
      return static_cast<double>(fallback.value_or(0));
    double first = given.front();
    given.erase(given.begin());
    return first;
  };
  SmallVector<double> alphas = node.numbers("activation_alpha");
  SmallVector<double> betas = node.numbers("activation_beta");
  SmallVector<Function> functions;
  for (StringRef name : names) {
    const Activation &kind = findActivation(name);
    functions.push_back([&kind, alpha = take(alphas, kind.alpha),
                         beta = take(betas, kind.beta)](Tensor x) {
      return kind.function(x, alpha, beta);
    });
  }
  return functions;
}

/// Runs `cell` over `inputs`, which is `[time, batch, gates]`, and returns
/// every hidden state. Past a sequence's length, that is zero and `state`
/// stands.
static Tensor runOverTime(const Layer &layer, const Cell &cell, Tensor inputs,
                          bool isReversed, State &state) {
  Extent length = inputs.dim(0);
  Tensor lengths = cell.node.optionalInput(4);
  auto step = [&](Extent index, ArrayRef<Tensor> before) {
    Extent time = isReversed ? length - 1 - index : index;
    State next = layer.step(cell, stepAlong(inputs, 0, time), State(before));
    Tensor output = next[0];
    if (lengths) {
      Tensor running = lengths.reshape({inputs.dim(1), 1}) > time;
      output = where(running, output, 0);
      for (auto [updated, old] : llvm::zip_equal(next, before))
        updated = where(running, updated, old);
    }
    for (auto [updated, old] : llvm::zip_equal(next, before))
      updated = fitted(updated, old.shape());
    return Iteration{Tensors(ArrayRef(next)), {{output}}};
  };
  Tensors results = repeat(
      cell.node.graph(), {.most = length, .unrolls = length == 1}, state, step);
  Tensor history = results.pop_back_val();
  state.assign(results.begin(), results.end());
  return isReversed ? backwards(history) : history;
}

static Tensor importLayer(Node &node, const Layer &layer) {
  StringRef way =
      node.choice("direction", {"forward", "reverse", "bidirectional"});
  int64_t directions = way == "bidirectional" ? 2 : 1;
  // It only says whether the first output may be left out.
  if (node.opset() < 7)
    node.ignore("output_sequence");
  bool batchFirst = node.flag("layout");
  auto swapIfBatchFirst = [&](Tensor x) {
    return batchFirst ? x.transpose({1, 0, 2}) : x;
  };
  Tensor x = swapIfBatchFirst(node.input(0).withRank(3));
  std::optional<int64_t> shown;
  if (!node.has("hidden_size"))
    shown = fixedSize(node.stored(2).dim(-1), "the hidden size");
  int64_t width = node.count("hidden_size", shown);
  int64_t gates = layer.gateCount * width;
  Tensor weights = fitted(node.input(1), {directions, gates, x.dim(2)});
  Tensor recurrence = fitted(node.input(2), {directions, gates, width});
  Tensor biases = node.optionalInput(3);
  if (biases)
    biases = fitted(biases, {directions, 2 * gates});
  SmallVector<Function> activations = readActivations(node, layer, directions);

  SmallVector<Tensor> histories;
  SmallVector<SmallVector<Tensor>> finals(layer.stateCount);
  for (int64_t direction = 0; direction < directions; ++direction) {
    Cell cell{node, direction, width,
              ArrayRef(activations)
                  .drop_front(direction * layer.defaultActivations.size()),
              recurrence.at(0, direction)};
    Tensor inputs = gemm(x, weights.at(0, direction), false, true);
    if (biases) {
      inputs = inputs + biases.at(0, direction).slice(0, 0, gates);
      cell.bias = biases.at(0, direction).slice(0, gates, gates);
    }
    State state;
    for (int index = 5; index < 5 + layer.stateCount; ++index)
      state.push_back(node.hasInput(index)
                          ? fitted(swapIfBatchFirst(node.input(index)),
                                   {directions, x.dim(1), width})
                                .at(0, direction)
                          : x.scalar(0).broadcast({x.dim(1), width}));
    histories.push_back(runOverTime(layer, cell, inputs,
                                    way == "reverse" || direction == 1, state)
                            .unsqueeze(1));
    for (auto [parts, last] : llvm::zip_equal(finals, state))
      parts.push_back(last.unsqueeze(0));
  }
  for (int index = 0; index < layer.stateCount; ++index)
    node.setOutput(1 + index, swapIfBatchFirst(concat(finals[index], 0)));
  Tensor y = concat(histories, 1);
  return batchFirst ? y.transpose({2, 0, 1, 3}) : y;
}

static Tensor importRNN(Node &node) {
  return importLayer(node, {1, 1, {"Tanh"}, stepRnn});
}

static Tensor importGRU(Node &node) {
  return importLayer(node, {3, 1, {"Sigmoid", "Tanh"}, stepGru});
}

static Tensor importLSTM(Node &node) {
  return importLayer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, stepLstm});
}

Rules recurrentRules() {
  return {{"GRU", importGRU}, {"LSTM", importLSTM}, {"RNN", importRNN}};
}

} // namespace dlc::importer
