#include "Optimizer.h"

using namespace mlir;
using namespace dlc;

/// Scales all gradients alike, so that together their norm is at most `limit`.
static void clip(MutableArrayRef<Parameter> parameters, Tensor limit) {
  Tensor squares = limit.with(0);
  for (const Parameter &parameter : parameters) {
    // One long row sums faster than the short axes of a filter.
    Tensor flat =
        parameter.gradient.reshaped(parameter.value.type().getNumElements());
    squares =
        squares +
        (flat * flat).sum(0).reshaped({}).cast(limit.type().getElementType());
  }
  Tensor factor = (limit / (squares.apply<SqrtOp>() + 1e-6)).apply<MinOp>(1);
  for (Parameter &parameter : parameters)
    parameter.gradient = parameter.gradient *
                         factor.cast(parameter.value.type().getElementType());
}

namespace {

/// Ops on `rate` go to the start of the graph, where every update can use them.
class Optimizer {
public:
  Optimizer(Tensor rate, func::FuncOp main, const BuildStepPassOptions &options)
      : rate(rate), main(main), options(options),
        firstCorrection(biasCorrection(options.momentum)),
        secondCorrection(biasCorrection(options.secondMomentum)),
        stepSize(rate / firstCorrection),
        rootOfCorrection(secondCorrection.apply<SqrtOp>()),
        kept(1 - rate * options.weightDecay) {}

  void update(const Parameter &parameter) {
    Tensor next = options.adamw ? adamw(parameter) : sgd(parameter);
    outputs.push_back({"new." + parameter.name, next.value});
  }

  SmallVector<NamedValue> outputs;

private:
  /// 1 - beta^t at step t, counted from 1. Unused by SGD, and then dropped.
  Tensor biasCorrection(double beta) const {
    Emitter &builder = *rate.builder;
    Value step = RunArgumentOp::create(
        builder, rate.type().clone(builder.getI64Type()), RunArgument::Step);
    Tensor t = rate.with(step).cast(builder.getF64Type()) + 1;
    return -(t * rate.with(beta).apply<LogOp>()).apply<Expm1Op>();
  }

  /// Scalars are computed in f64, and rounded once to the parameter's type.
  Tensor narrowed(Tensor scalar, const Parameter &parameter) {
    Type element = parameter.value.type().getElementType();
    Tensor &result = narrowedScalars[{scalar.value, element}];
    if (!result.value)
      result = scalar.cast(element);
    return result;
  }

  /// Makes the state `name` of `parameter` `decay` times itself plus `addend`.
  Tensor blend(const Parameter &parameter, StringRef name, double decay,
               Tensor addend) {
    std::string state = (name + "." + parameter.name).str();
    Tensor next = addend.with(addInput(main, state, addend.type()))
                      .apply<FmaOp>(decay, addend);
    outputs.push_back({"new." + state, next.value});
    return next;
  }

  Tensor sgd(const Parameter &parameter) {
    Tensor direction = parameter.gradient;
    if (options.weightDecay != 0)
      direction = parameter.value.apply<FmaOp>(options.weightDecay, direction);
    if (options.momentum != 0) {
      Tensor velocity =
          blend(parameter, "velocity", options.momentum, direction);
      direction = options.nesterov
                      ? velocity.apply<FmaOp>(options.momentum, direction)
                      : velocity;
    }
    return (-direction)
        .apply<FmaOp>(narrowed(rate, parameter), parameter.value);
  }

  Tensor adamw(const Parameter &parameter) {
    Tensor gradient = parameter.gradient;
    Tensor first = blend(parameter, "first_moment", options.momentum,
                         gradient * (1 - options.momentum));
    Tensor second = blend(parameter, "second_moment", options.secondMomentum,
                          gradient * gradient * (1 - options.secondMomentum));
    Tensor spread =
        second.apply<SqrtOp>() / narrowed(rootOfCorrection, parameter) +
        options.epsilon;
    return (-first / spread)
        .apply<FmaOp>(narrowed(stepSize, parameter),
                      parameter.value * narrowed(kept, parameter));
  }

  Tensor rate;
  func::FuncOp main;
  const BuildStepPassOptions &options;
  Tensor firstCorrection, secondCorrection, stepSize, rootOfCorrection, kept;
  DenseMap<std::pair<Value, Type>, Tensor> narrowedScalars;
};

} // namespace

SmallVector<NamedValue>
dlc::updateParameters(Emitter &builder, func::FuncOp main,
                      MutableArrayRef<Parameter> parameters,
                      const BuildStepPassOptions &options) {
  Tensor rate{
      &builder,
      addInput(main, "rate", RankedTensorType::get({}, builder.getF64Type()))};
  if (options.clipNorm > 0)
    clip(parameters, rate.with(options.clipNorm));
  Emitter prologue(builder.getLoc(), &main.front().front());
  Optimizer optimizer({&prologue, rate.value}, main, options);
  for (const Parameter &parameter : parameters) {
    // Right after its gradient, which then need not be kept.
    OpBuilder::InsertionGuard guard(builder);
    if (Operation *gradient = parameter.gradient.value.getDefiningOp())
      builder.setInsertionPointAfter(gradient);
    optimizer.update(parameter);
  }
  return optimizer.outputs;
}
