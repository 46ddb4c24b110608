// The numeric ops of `ai.onnx.ml`, which surround scikit-learn's networks.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

/// The input as floats. f64 keeps its precision until the result is rounded.
static Tensor features(Node &node) {
  Tensor x = node.input(0);
  return x.isFloat() ? x : x.to(node.graph().getF32Type());
}

static Tensor asF32(Tensor x) { return x.to(x.builder().getF32Type()); }

/// `[samples, features]`, where a vector is one sample.
static Tensor asSamples(Tensor x) {
  return x.rank() == 1 ? x.unsqueeze(0) : x.withRank(2);
}

/// A list of one value for all the features of `x`, or of one for each.
static Tensor perFeature(Tensor x, Tensor list, StringRef name) {
  if (list.size() == 1)
    return list.reshape({});
  if (!graphOf(x).equate(x.dim(-1), list.size()))
    refuse("{0} has {1} entries but the input has {2} features", name,
           list.size(), x.dim(-1));
  return list;
}

static Tensor floatsOf(Node &node, StringRef name, Type element) {
  return node.graph().floats(node.numbers(name), element);
}

static Tensor integersOf(Node &node, StringRef name) {
  return node.graph().integers(Shape(node.integers(name)));
}

/// Equality by which NaN is itself.
static Tensor matches(Tensor a, Tensor b) {
  return a.isFloat() ? equal(a, b) | (unequal(a, a) & unequal(b, b))
                     : equal(a, b);
}

static Tensor importScaler(Node &node) {
  Tensor x = features(node);
  auto list = [&](StringRef name) {
    return perFeature(x, floatsOf(node, name, x.element()), name);
  };
  Tensor centred = node.has("offset") ? x - list("offset") : x;
  return asF32(node.has("scale") ? centred * list("scale") : centred);
}

static Tensor importNormalizer(Node &node) {
  Tensor x = features(node);
  StringRef kind = node.choice("norm", {"MAX", "L1", "L2"});
  Tensor norm = kind == "MAX"  ? abs(x).reduce(Reduction::Max, {-1})
                : kind == "L1" ? abs(x).sum({-1})
                               : sqrt((x * x).sum({-1}));
  return asF32(x / where(equal(norm, 0), 1, norm));
}

static Tensor importBinarizer(Node &node) {
  Tensor x = node.input(0);
  Tensor compared = x.isFloat() ? x : x.to(node.graph().getF64Type());
  return (compared > node.number("threshold", 0)).to(x.element());
}

static Tensor importImputer(Node &node) {
  Tensor x = node.input(0);
  node.ignore(x.isFloat() ? "replaced_value_int64" : "replaced_value_float");
  StringRef name =
      x.isFloat() ? "imputed_value_floats" : "imputed_value_int64s";
  Tensor imputed = x.isFloat() ? floatsOf(node, name, x.element())
                               : integersOf(node, name).to(x.element());
  Tensor missing =
      x.isFloat()
          ? x.scalar(node.number("replaced_value_float", 0))
          : node.graph().integer(node.integer("replaced_value_int64", 0));
  return where(matches(x.to(missing.element()), missing),
               perFeature(x, imputed, name), x);
}

static Tensor importArrayFeatureExtractor(Node &node) {
  Tensor x = node.stored(0);
  Tensor picked = x.take(-1, fromEnd(node.stored(1).flatten(0), x.dim(-1)));
  return x.rank() == 1 ? picked.unsqueeze(0) : picked;
}

/// Each input is cut or padded with zeros to its number of features.
static Tensor importFeatureVectorizer(Node &node) {
  IntList widths = node.integers("inputdimensions");
  checkCount("inputdimensions", widths.size(), std::max(node.inputCount(), 1));
  SmallVector<Tensor> parts;
  for (auto [index, width] : llvm::enumerate(widths)) {
    Tensor x = asF32(node.input(static_cast<int>(index)));
    x = x.rank() == 1 ? x.unsqueeze(0) : x.flatten(1);
    parts.push_back(x.pad(1, 0, checkedProduct({width}) - x.dim(1), 0));
  }
  return concat(parts, 1);
}

static Tensor importOneHotEncoder(Node &node) {
  if (node.has("cats_strings"))
    refuse("categories that are strings are not supported");
  if (!node.flag("zeros", true))
    refuse("zeros=0, which stops a run at an unknown category, is not "
           "supported; scikit-learn's handle_unknown='ignore' avoids it");
  Tensor x = node.input(0).to(node.graph().getI64Type());
  return asF32(equal(x.unsqueeze(-1), integersOf(node, "cats_int64s")));
}

/// The list whose attribute is `prefix` and a type.
static Tensor encoderList(Node &node, const std::string &prefix) {
  if (node.has(prefix + "_tensor"))
    return node.tensor(prefix + "_tensor").flatten(0);
  if (node.has(prefix + "_floats"))
    return floatsOf(node, prefix + "_floats", node.graph().getF32Type());
  if (node.has(prefix + "_int64s"))
    return integersOf(node, prefix + "_int64s");
  refuse("{0} that are strings are not supported", prefix);
}

/// Of equal keys the last counts.
static Tensor importLabelEncoder(Node &node) {
  Graph &graph = node.graph();
  Tensor keys = encoderList(node, "keys");
  Tensor values = fitted(encoderList(node, "values"), keys.shape());
  for (StringRef name : {"default_float", "default_int64", "default_string"})
    node.ignore(name);
  Tensor fallback =
      node.has("default_tensor") ? node.tensor("default_tensor").reshape({})
      : values.isFloat() ? values.scalar(node.number("default_float", -0.0F))
                         : graph.integer(node.integer("default_int64", -1))
                               .to(values.element());
  Tensor found =
      where(matches(node.input(0).unsqueeze(-1), keys), keys.positions(0), -1)
          .reduce(Reduction::Max, {-1}, /*keepDims=*/false);
  return where(found >= 0, values.take(0, found), fallback);
}

/// `[samples, count]`.
static Tensor linearScores(Node &node, int64_t count) {
  Tensor x = asSamples(features(node));
  Tensor coefficients = floatsOf(node, "coefficients", x.element());
  if (count == 0 || coefficients.size().fixed() % count != 0)
    refuse("{0} coefficients cannot form {1} rows", coefficients.size(), count);
  Extent width = coefficients.size().fixed() / count;
  Tensor scores =
      gemm(fitted(x, {x.dim(0), width}), coefficients.reshape({count, width}),
           /*transposeLhs=*/false, /*transposeRhs=*/true);
  Tensor intercepts = floatsOf(node, "intercepts", x.element());
  return intercepts.size() == 0 ? scores : scores + fitted(intercepts, {count});
}

static Tensor importLinearRegressor(Node &node) {
  node.choice("post_transform", {"NONE"});
  return asF32(linearScores(node, node.count("targets", 1)));
}

static Tensor importLinearClassifier(Node &node) {
  if (node.has("classlabels_strings"))
    refuse("class labels that are strings are not supported");
  // It says how the model was trained; `post_transform` says what it computes.
  node.ignore("multi_class");
  Tensor labels = integersOf(node, "classlabels_ints");
  int64_t classes = labels.size().fixed();
  if (classes == 2 && node.numbers("intercepts").size() == 1)
    refuse("one row of coefficients for two classes is not supported, since "
           "runtimes disagree on the other class's score");
  Tensor scores = linearScores(node, classes);
  StringRef transform =
      node.choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX"});
  node.setOutput(1, asF32(transform == "NONE" ? scores
                          : transform == "LOGISTIC"
                              ? sigmoid(scores)
                              : node.graph().infer<SoftmaxOp>(scores, 1)));
  Tensor isBest = matches(scores, scores.reduce(Reduction::Max, {1}));
  return labels.take(0, where(isBest, scores.positions(1), Extent(classes))
                            .reduce(Reduction::Min, {1}, /*keepDims=*/false));
}

Rules classicalRules() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", importArrayFeatureExtractor},
      {"ai.onnx.ml.Binarizer", importBinarizer},
      {"ai.onnx.ml.FeatureVectorizer", importFeatureVectorizer},
      {"ai.onnx.ml.Imputer", importImputer},
      {"ai.onnx.ml.LabelEncoder", importLabelEncoder},
      {"ai.onnx.ml.LinearClassifier", importLinearClassifier},
      {"ai.onnx.ml.LinearRegressor", importLinearRegressor},
      {"ai.onnx.ml.Normalizer", importNormalizer},
      {"ai.onnx.ml.OneHotEncoder", importOneHotEncoder},
      {"ai.onnx.ml.Scaler", importScaler},
  };
}

} // namespace dlc::importer
