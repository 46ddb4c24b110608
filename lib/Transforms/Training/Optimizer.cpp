#include "Optimizer.h"

using namespace mlir;
using namespace dlc;

/// Scales all gradients alike, so that together their norm is at most `limit`.
static void clip(MutableArrayRef<Parameter> parameters, Tensor limit) {
  Tensor squares = limit.scalar(0);
  for (const Parameter &parameter : parameters) {
    // One long row sums faster than the short axes of a filter.
    Tensor flat = parameter.gradient.flatten(0);
    squares = squares + (flat * flat).sum(0).reshape({}).to(limit.element());
  }
  Tensor factor = min(limit / (sqrt(squares) + 1e-6), 1);
  for (Parameter &parameter : parameters)
    parameter.gradient =
        parameter.gradient * factor.to(parameter.value.element());
}

namespace {

/// For one group. Ops on `rate` go to the start of the graph, where every
/// update can use them.
class Optimizer {
public:
  Optimizer(Tensor rate, double weightDecay, func::FuncOp main,
            const BuildStepPassOptions &options,
            SmallVector<NamedValue> &outputs)
      : rate(rate), weightDecay(weightDecay), outputs(outputs), main(main),
        options(options), firstCorrection(biasCorrection(options.momentum)),
        secondCorrection(biasCorrection(options.secondMomentum)),
        stepSize(rate / firstCorrection),
        rootOfCorrection(sqrt(secondCorrection)), kept(1 - rate * weightDecay) {
  }

  void update(const Parameter &parameter) {
    Tensor next = options.adamw ? adamw(parameter) : sgd(parameter);
    outputs.push_back({"new." + parameter.name, next});
  }

private:
  /// 1 - beta^t at step t, counted from 1. Unused by SGD, and then dropped.
  Tensor biasCorrection(double beta) const {
    TensorBuilder &builder = rate.builder();
    Tensor step = builder.make<RunArgumentOp>(
        tensorOf({}, builder.getI64Type()), RunArgument::Step);
    return -expm1((step.to(rate.element()) + 1) * log(rate.scalar(beta)));
  }

  /// Scalars are computed in f64, and rounded once to the parameter's type.
  Tensor narrowed(Tensor scalar, const Parameter &parameter) {
    Type element = parameter.value.element();
    Tensor &result = narrowedScalars[{scalar, element}];
    if (!result)
      result = scalar.to(element);
    return result;
  }

  /// Makes the state `name` of `parameter` `decay` times itself plus `addend`.
  Tensor blend(const Parameter &parameter, StringRef name, double decay,
               Tensor addend) {
    std::string state = (name + "." + parameter.name).str();
    Tensor next =
        fma(addend.builder().tensor(addInput(main, state, addend.type())),
            decay, addend);
    outputs.push_back({"new." + state, next});
    return next;
  }

  Tensor sgd(const Parameter &parameter) {
    Tensor direction = parameter.gradient;
    if (weightDecay != 0)
      direction = fma(parameter.value, weightDecay, direction);
    if (options.momentum != 0) {
      Tensor velocity =
          blend(parameter, "velocity", options.momentum, direction);
      direction = options.nesterov ? fma(velocity, options.momentum, direction)
                                   : velocity;
    }
    return fma(-direction, narrowed(rate, parameter), parameter.value);
  }

  Tensor adamw(const Parameter &parameter) {
    Tensor gradient = parameter.gradient;
    Tensor first = blend(parameter, "first_moment", options.momentum,
                         gradient * (1 - options.momentum));
    Tensor second = blend(parameter, "second_moment", options.secondMomentum,
                          gradient * gradient * (1 - options.secondMomentum));
    Tensor spread =
        sqrt(second) / narrowed(rootOfCorrection, parameter) + options.epsilon;
    return fma(-first / spread, narrowed(stepSize, parameter),
               parameter.value * narrowed(kept, parameter));
  }

  Tensor rate;
  double weightDecay;
  SmallVector<NamedValue> &outputs;
  func::FuncOp main;
  const BuildStepPassOptions &options;
  Tensor firstCorrection, secondCorrection, stepSize, rootOfCorrection, kept;
  DenseMap<std::pair<Value, Type>, Tensor> narrowedScalars;
};

} // namespace

SmallVector<NamedValue>
dlc::updateParameters(TensorBuilder &builder, func::FuncOp main,
                      MutableArrayRef<Parameter> parameters,
                      const BuildStepPassOptions &options) {
  if (options.clipNorm > 0)
    clip(parameters, builder.scalar(options.clipNorm, builder.getF64Type()));
  TensorBuilder prologue(builder.getLoc(), &main.front().front());
  SmallVector<NamedValue> outputs;
  std::vector<Optimizer> optimizers;
  for (double decay : llvm::concat<const double>(ArrayRef(options.weightDecay),
                                                 options.weightDecays)) {
    size_t group = optimizers.size();
    Value rate =
        addInput(main, group == 0 ? "rate" : "rate." + std::to_string(group),
                 tensorOf({}, builder.getF64Type()));
    optimizers.emplace_back(prologue.tensor(rate), decay, main, options,
                            outputs);
  }
  for (const Parameter &parameter : parameters) {
    // Right after its gradient, which then need not be kept.
    OpBuilder::InsertionGuard guard(builder);
    if (Operation *gradient = Value(parameter.gradient).getDefiningOp())
      builder.setInsertionPointAfter(gradient);
    optimizers[parameter.group].update(parameter);
  }
  return outputs;
}
