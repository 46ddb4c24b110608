#include "dlc/Transforms/State.h"

#include "dlc/Dialect/CompositeOps.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Dialect/Sizes.h"
#include "dlc/Dialect/SourceName.h"
#include "dlc/Runtime/State.h"
#include "dlc/Support/Error.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace dlc;
using llvm::Error;

static std::string inputName(func::FuncOp function, size_t input) {
  return tensorName(function.getArgAttr(input, DlcDialect::kNameAttr), "input",
                    input);
}

static std::string outputName(func::FuncOp function, size_t output) {
  return tensorName(function.getResultAttr(output, DlcDialect::kNameAttr),
                    "output", output);
}

size_t dlc::stateCount(func::FuncOp function) {
  return countState(
      function.getNumArguments(), function.getNumResults(),
      [&](size_t input) { return inputName(function, input); },
      [&](size_t output) { return outputName(function, output); },
      [&](size_t output, size_t input) {
        return updatedInput(function, output) == input;
      });
}

constexpr StringLiteral kLengthPrefix = "length:";

bool dlc::growsWithState(ModuleOp graph, StringRef dim) {
  auto main = graph.lookupSymbol<func::FuncOp>("main");
  size_t inputs = main.getNumArguments();
  return llvm::any_of(
      llvm::seq(inputs - stateCount(main), inputs), [&](size_t input) {
        return inputName(main, input) ==
               (StringRef(kStatePrefix) + kLengthPrefix + dim).str();
      });
}

static Shape flatAround(const Shape &shape, int64_t axis) {
  return {product(shape.take_front(axis)), shape[axis],
          product(shape.drop_front(axis + 1))};
}

/// `base` has three axes already.
static Tensor scatterRows(Tensor base, int64_t axis, Tensor positions,
                          Tensor updates) {
  Shape shape = flatAround(updates.shape(), axis);
  return base.builder().infer<ScatterRowsOp>(
      base,
      positions.broadcast(updates.shape().take_front(axis + 1))
          .reshape(shape.drop_back()),
      updates.reshape(shape), CombinerAttr());
}

Tensor dlc::scatterAlong(Tensor base, int64_t axis, Tensor positions,
                         Tensor updates) {
  return scatterRows(base.reshape(flatAround(base.shape(), axis)), axis,
                     positions, updates)
      .reshape(base.shape());
}

namespace {

bool uses(Extent extent, const llvm::SetVector<DimAttr> &dims) {
  llvm::SetVector<DimAttr> own;
  extent.collectDims(own);
  return llvm::any_of(own, [&](DimAttr dim) { return dims.contains(dim); });
}

/// Whether the axis that grows gives a product its columns, as that of keys
/// does.
bool givesColumns(Value tensor, int depth = 0) {
  constexpr int kMaxDepth = 12;
  return depth < kMaxDepth &&
         llvm::any_of(
             tensor.getUsers(),
             [&](Operation *user) {
               if (auto attention = dyn_cast<AttentionOp>(user))
                 return attention.getKey() == tensor;
               if (auto product = dyn_cast<GemmOp>(user))
                 return product.getRhs() == tensor &&
                        !shapeOf(product).back().isFixed();
               return (isa<ReshapeOp, BroadcastOp, TransposeOp, SliceOp,
                           CastOp>(user) ||
                       user->hasTrait<Pointwise>()) &&
                      givesColumns(user->getResult(0), depth + 1);
             });
}

/// Where growing state lies: `[outer, room, inner]`, with its axes in `order`.
class Storage {
public:
  Storage(const Shape &logical, int64_t grown, bool isGrownLast)
      : order(axesBetween(0, std::ssize(logical))), axis(grown) {
    if (isGrownLast) {
      std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
      axis = std::ssize(order) - 1;
    }
    for (int64_t each : order)
      shape.push_back(logical[each]);
    // Rows that lie a power of two apart would meet in one set of a cache.
    constexpr int64_t kLine = 32;
    if (isGrownLast)
      shape[axis] = roundUp(shape[axis].highest(), 2 * kLine) + kLine;
    else
      shape[axis] = shape[axis].highest();
  }

  Shape extents() const { return flatAround(shape, axis); }

  Tensor read(Tensor stored, Extent length) const {
    return stored.reshape(shape)
        .slice(axis, 0, length)
        .transpose(invertPermutationVector(order));
  }

  Tensor write(Tensor stored, Extent start, Tensor values) const {
    values = values.transpose(order);
    return scatterRows(stored, axis,
                       stored.builder().iota(values.dim(axis)) + start, values);
  }

private:
  IntList order;
  int64_t axis;
  Shape shape;
};

class StateBuilder {
public:
  explicit StateBuilder(func::FuncOp function)
      : function(function), body(function.front()), exit(body.getTerminator()),
        builder(function.getLoc(), exit) {}

  Error find(const std::map<std::string, std::string> &outputs) {
    for (const auto &[input, output] : outputs) {
      auto inputs = llvm::seq(function.getNumArguments()),
           results = llvm::seq(function.getNumResults());
      auto from = llvm::find_if(
          inputs, [&](unsigned i) { return inputName(function, i) == input; });
      auto to = llvm::find_if(results, [&](unsigned i) {
        return outputName(function, i) == output;
      });
      if (from == inputs.end())
        return userError("there is no input '{0}' to keep as state", input);
      if (to == results.end())
        return userError("there is no output '{0}' to give the state '{1}'",
                         output, input);
      ties.push_back({input, output, body.getArgument(*from), *to});
      Type given = ties.back().input.getType(),
           next = exit->getOperand(*to).getType();
      if (getElementTypeOrSelf(given) != getElementTypeOrSelf(next) ||
          shapeOf(given).size() != shapeOf(next).size())
        return misfit(ties.back());
    }
    llvm::sort(ties, [](const Tie &a, const Tie &b) {
      return a.input.getArgNumber() < b.input.getArgNumber();
    });
    findOwnDims();
    return Error::success();
  }

  /// Gives a size to each dimension of state alone that does not grow.
  Error settleDims(function_ref<bool(DimAttr)> hasRange) {
    DenseMap<DimAttr, Extent> sizes;
    for (const Tie &tie : ties)
      for (auto [extent, next] :
           llvm::zip_equal(shapeOf(tie.input), shapeOf(nextOf(tie))))
        if (DimAttr dim = extent.asDim(); own.contains(dim) && !hasRange(dim) &&
                                          (next == extent || !uses(next, own)))
          sizes.try_emplace(dim, next == extent ? requiredSize(dim) : next);
    if (sizes.empty())
      return Error::success();
    substituteDims(function, [&](DimAttr dim) {
      return sizes.lookup_or(dim, Extent(dim));
    });
    findOwnDims();
    RequirementAttr broken = settleRequirements(function);
    return broken ? userError("{0}", broken.getMessage().getValue())
                  : Error::success();
  }

  Error build() {
    Requirements stated(function);
    for (const Tie &tie : ties) {
      builder.setLoc(NameLoc::get(builder.getStringAttr(tie.outputName)));
      if (Error error = keep(tie))
        return error;
    }
    for (auto [dim, next] : lengths)
      keepLength(dim, next);
    setSignature();
    // Some of those that a run checked first must now wait for a length.
    SmallVector<Attribute> all(requirements.list());
    llvm::append_range(all, stated.list());
    function->setAttr(DlcDialect::kRequiresAttr, builder.getArrayAttr(all));
    stated = Requirements(function);
    function->removeAttr(DlcDialect::kRequiresAttr);
    stated.storeIn(body);
    eraseUnusedOps(body);
    return Error::success();
  }

private:
  struct Tie {
    std::string inputName, outputName;
    BlockArgument input;
    unsigned output;
  };

  Value nextOf(const Tie &tie) const { return exit->getOperand(tie.output); }

  Error misfit(const Tie &tie, StringRef advice = "") const {
    auto describe = [](Value tensor) {
      return llvm::formatv("{0}{1}", tensorType(tensor).getElementType(),
                           listText(shapeOf(tensor)))
          .str();
    };
    return userError("the state '{0}' is {1}, but its output '{2}' is {3}{4}",
                     tie.inputName, describe(tie.input), tie.outputName,
                     describe(nextOf(tie)), advice);
  }

  void findOwnDims() {
    own = inputDims(function);
    own.set_subtract(boundsOf(function));
    for (BlockArgument input : body.getArguments())
      if (!llvm::is_contained(
              llvm::map_range(ties, [](const Tie &tie) { return tie.input; }),
              input))
        for (Extent extent : shapeOf(input))
          own.remove(extent.asDim());
  }

  Extent requiredSize(DimAttr dim) const {
    Requirements stated(function);
    auto margins = llvm::map_to_vector(
        stated.list(), [](RequirementAttr each) { return each.getValue(); });
    for (Extent margin : margins)
      if (!uses(dim - margin, own) && llvm::is_contained(margins, -margin))
        return dim - margin;
    return 1;
  }

  Tensor addInput(Extents shape, Type element) {
    return builder.tensor(
        body.addArgument(tensorOf(shape, element), builder.getLoc()));
  }

  void addOutput(const std::string &name, Tensor next) {
    kept.push_back(name);
    exit->insertOperands(exit->getNumOperands(), Value(next));
  }

  Error keep(const Tie &tie) {
    Shape shape = shapeOf(tie.input), next = shapeOf(nextOf(tie));
    std::optional<int64_t> grown;
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      if (extent == next[axis])
        continue;
      if (DimAttr dim = extent.asDim(); own.contains(dim) && !grown &&
                                        dim.getLowest() == 0 &&
                                        uses(next[axis], own))
        grown = int64_t(axis);
      else if (surely::unequal(extent, next[axis]) || own.contains(dim))
        return misfit(tie, "; one axis may grow, if only state has its "
                           "dimension, and its range begins at 0");
      else
        requirements.equal(extent, next[axis], builder.getLoc(),
                           "must have the shape of the state '" +
                               tie.inputName + "'");
    }
    if (!grown) {
      keepWhole(tie);
      return Error::success();
    }
    DimAttr dim = shape[*grown].asDim();
    Extent length = lengths.try_emplace(dim, next[*grown]).first->second;
    requirements.equal(length, next[*grown], builder.getLoc(),
                       "must grow as the other state of its dimension does");
    requirements.atLeast(
        dim.getHighest(), length, builder.getLoc(),
        llvm::formatv(
            "would be longer than {0}, the highest size of the dimension '{1}'",
            dim.getHighest(), dim.getName().getValue()));
    keepGrowing(tie, *grown);
    return Error::success();
  }

  /// State that is scattered into takes the scatter's shape.
  void keepWhole(const Tie &tie) {
    Value next = nextOf(tie);
    auto reshape = next.getDefiningOp<ReshapeOp>();
    auto scatter =
        (reshape ? reshape.getInput() : next).getDefiningOp<ScatterRowsOp>();
    auto flat =
        scatter ? scatter.getBase().getDefiningOp<ReshapeOp>() : nullptr;
    bool isScattered = flat && flat.getInput() == tie.input &&
                       llvm::all_of(shapeOf(tie.input), [&](Extent extent) {
                         return !uses(extent, own) ||
                                llvm::is_contained(shapeOf(flat), extent);
                       });
    builder.setInsertionPointToStart(&body);
    Tensor stored =
        addInput(shapeOf(isScattered ? Value(flat) : Value(tie.input)),
                 tensorType(next).getElementType());
    if (isScattered)
      scatter.getBaseMutable().set(stored);
    Value(tie.input).replaceAllUsesWith(stored.reshape(shapeOf(tie.input)));
    builder.setInsertionPoint(exit);
    addOutput(tie.inputName,
              isScattered
                  ? builder.tensor(scatter)
                  : builder.tensor(nextOf(tie)).reshape(stored.shape()));
  }

  /// The concatenation that puts new elements after the state, if the output is
  /// one.
  ConcatOp appending(const Tie &tie, int64_t axis) const {
    Value next = nextOf(tie);
    // Attention computes in f32, and gives its cache back as it was.
    if (auto narrow = next.getDefiningOp<CastOp>())
      if (auto wide = narrow.getInput().getDefiningOp<CastOp>();
          wide && narrow.getInput().getType().getElementType().isF32() &&
          wide.getInput().getType() == next.getType() &&
          wide.getInput().getType().getElementType().isFloat())
        next = wide.getInput();
    auto joined = next.getDefiningOp<ConcatOp>();
    return joined && int64_t(joined.getAxis()) == axis &&
                   joined->getNumOperands() > 1 &&
                   joined->getOperand(0) == tie.input
               ? joined
               : nullptr;
  }

  void keepGrowing(const Tie &tie, int64_t axis) {
    Shape shape = shapeOf(tie.input);
    ConcatOp joined = appending(tie, axis);
    bool isTransposed = joined && givesColumns(joined);
    Storage storage(shape, axis, isTransposed);
    Tensor stored = addInput(storage.extents(),
                             tensorType(tie.input).getElementType()),
           next;
    auto fitted = [&](Tensor values) {
      Shape own = shape;
      own[axis] = values.dim(axis);
      return values.reshape(own);
    };
    if (joined) {
      builder.setInsertionPoint(joined);
      auto latest =
          llvm::map_to_vector(joined.getInputs().drop_front(),
                              [&](Value part) { return builder.tensor(part); });
      next = storage.write(stored, shape[axis], fitted(concat(latest, axis)));
      joined.getResult().replaceAllUsesWith(
          storage.read(next, shapeOf(joined)[axis]).reshape(shapeOf(joined)));
    } else {
      builder.setInsertionPoint(exit);
      next = storage.write(stored, 0, fitted(builder.tensor(nextOf(tie))));
    }
    builder.setInsertionPointToStart(&body);
    Value(tie.input).replaceAllUsesWith(storage.read(stored, shape[axis]));
    // Code for other sizes that chose otherwise must not take this state.
    addOutput((isTransposed ? "transposed:" : "") + tie.inputName, next);
  }

  void keepLength(DimAttr dim, Extent next) {
    std::string name = (kLengthPrefix + dim.getName().getValue()).str();
    builder.setLoc(NameLoc::get(builder.getStringAttr(name)));
    Tensor length = addInput({}, builder.getI64Type());
    builder.setInsertionPointToStart(&body);
    MeasureOp::create(builder, dim, Value(length), ExtentAttr(),
                      Extent(dim.getHighest()));
    builder.setInsertionPoint(exit);
    addOutput(name, builder.integer(next));
  }

  void setSignature() {
    SmallVector<DictionaryAttr> inputs, outputs;
    function.getAllArgAttrs(inputs);
    function.getAllResultAttrs(outputs);
    for (const std::string &name : kept) {
      StringAttr input = builder.getStringAttr(kStatePrefix + Twine(name));
      inputs.push_back(
          builder.getDictionaryAttr({{DlcDialect::kNameAttr, input}}));
      outputs.push_back(builder.getDictionaryAttr(
          {{DlcDialect::kNameAttr,
            builder.getStringAttr(kNextPrefix + Twine(name))},
           {DlcDialect::kUpdatesAttr, input}}));
    }
    function.setType(builder.getFunctionType(body.getArgumentTypes(),
                                             exit->getOperandTypes()));
    function.setAllArgAttrs(inputs);
    function.setAllResultAttrs(outputs);
    llvm::BitVector tiedInputs(inputs.size()), tiedOutputs(outputs.size());
    for (const Tie &tie : ties) {
      tiedInputs.set(tie.input.getArgNumber());
      tiedOutputs.set(tie.output);
    }
    exit->eraseOperands(tiedOutputs);
    std::ignore = function.eraseResults(tiedOutputs);
    std::ignore = function.eraseArguments(tiedInputs);
  }

  func::FuncOp function;
  Block &body;
  Operation *exit;
  TensorBuilder builder;
  std::vector<Tie> ties;
  /// The dimensions that only state has.
  llvm::SetVector<DimAttr> own;
  /// By a dimension that grows, its size after the call.
  llvm::MapVector<DimAttr, Extent> lengths;
  /// The names of the state, in the order of the new inputs and results.
  std::vector<std::string> kept;
  Requirements requirements;
};

} // namespace

Error dlc::tieState(func::FuncOp function,
                    const std::map<std::string, std::string> &outputs,
                    function_ref<bool(DimAttr)> hasRange) {
  StateBuilder state(function);
  if (Error error = state.find(outputs))
    return error;
  if (Error error = state.settleDims(hasRange))
    return error;
  return state.build();
}
