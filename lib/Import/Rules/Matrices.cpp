// Matrix products, Einsum included.
#include "Rules.h"

using namespace mlir;

namespace dlc::importer {

/// `gemm` for floats, and the same sum, wrapping around, for integers.
static Tensor multiply(Tensor a, Tensor b, bool transposeA = false,
                       bool transposeB = false) {
  if (a.isFloat())
    return gemm(a, b, transposeA, transposeB);
  // The float product checks the shapes, and is then unused.
  Type f32 = graphOf(a).getF32Type();
  Shape shape = gemm(a.to(f32), b.to(f32), transposeA, transposeB).shape();
  return (upright(a, transposeA).unsqueeze(-1) *
          upright(b, transposeB).unsqueeze(-3))
      .reduce(Reduction::Sum, {-2})
      .reshape(shape);
}

Tensor matMul(Tensor a, Tensor b,
              function_ref<Tensor(Tensor, Tensor)> product) {
  Tensor result = product(a.rank() == 1 ? a.unsqueeze(0) : a,
                          b.rank() == 1 ? b.unsqueeze(1) : b);
  if (a.rank() == 1)
    result = result.squeeze(-2);
  return b.rank() == 1 ? result.squeeze(-1) : result;
}

static Tensor importMatMul(Node &node) {
  Tensor a = node.input(0);
  return matMul(a, node.input(1),
                [](Tensor x, Tensor y) { return multiply(x, y); });
}

static Tensor scaled(Tensor x, double factor) {
  if (factor == 1)
    return x;
  if (x.isFloat())
    return x * factor;
  if (factor != std::trunc(factor) || std::abs(factor) >= 0x1p63)
    refuse("cannot scale integers by {0}", factor);
  return x * graphOf(x).integer(static_cast<int64_t>(factor)).to(x.element());
}

static Tensor importFusedMatMul(Node &node) {
  auto factor = [&](int index, StringRef swaps, StringRef rotates) {
    Tensor x = node.input(index);
    if (node.flag(rotates) && x.rank() > 2)
      x = firstAxisTo(x, x.rank() - 2);
    return upright(x, node.flag(swaps) && x.rank() > 1);
  };
  Tensor a = factor(0, "transA", "transBatchA");
  Tensor y = matMul(a, factor(1, "transB", "transBatchB"),
                    [](Tensor x, Tensor y) { return gemm(x, y); });
  return scaled(y, node.number("alpha", 1));
}

static Tensor importGemm(Node &node) {
  Tensor result =
      scaled(multiply(node.input(0).withRank(2), node.input(1).withRank(2),
                      node.flag("transA"), node.flag("transB")),
             node.number("alpha", 1));
  double beta = node.number("beta", 1);
  // It only permits a smaller bias.
  if (node.opset() < 7)
    node.ignore("broadcast");
  if (!node.hasInput(2) || beta == 0) {
    node.ignoreInput(2);
    return result;
  }
  return (result + scaled(node.input(2), beta)).broadcast(result.shape());
}

namespace {

/// A tensor with a label for each axis. The axes of an ellipsis have the labels
/// 1, 2, ... from its end, which no letter takes.
struct Term {
  Tensor tensor;
  std::string labels;

  int64_t axis(char label) const {
    return static_cast<int64_t>(labels.find(label));
  }
  Shape extents(StringRef some) const {
    return llvm::map_to_vector(
        some, [&](char label) { return tensor.dim(axis(label)); });
  }
  Tensor inOrder(StringRef order) const {
    return tensor.transpose(
        llvm::map_to_vector(order, [&](char label) { return axis(label); }));
  }
};

} // namespace

static std::string parseLabels(StringRef term, int64_t ellipsisRank) {
  auto [before, after] = term.split("...");
  std::string labels = before.str();
  if (term.contains("..."))
    for (int64_t label = ellipsisRank; label > 0; --label)
      labels += static_cast<char>(label);
  if (!llvm::all_of(before.str() + after.str(), llvm::isAlpha))
    refuse("the term '{0}' is not made of letters and one ellipsis", term);
  return labels + after.str();
}

/// The `labels` that are, or are not, among `others`.
static std::string select(StringRef labels, StringRef others, bool among) {
  std::string selected;
  llvm::copy_if(labels, std::back_inserter(selected),
                [&](char label) { return others.contains(label) == among; });
  return selected;
}

/// Takes the diagonal wherever a label is repeated.
static void takeDiagonals(Term &term) {
  for (int64_t axis = std::ssize(term.labels) - 1; axis > 0; --axis) {
    int64_t first = term.axis(term.labels[axis]);
    if (first == axis)
      continue;
    if (!graphOf(term.tensor)
             .equate(term.tensor.dim(first), term.tensor.dim(axis)))
      refuse("a diagonal of shape {0} is not square",
             listText(term.tensor.shape()));
    term.tensor =
        term.tensor.takeAlong(axis, term.tensor.positions(first)).squeeze(axis);
    term.labels.erase(axis, 1);
  }
}

static Term sumAllBut(const Term &term, StringRef kept) {
  IntList axes;
  for (char label : select(term.labels, kept, false))
    axes.push_back(term.axis(label));
  return {term.tensor.reduce(Reduction::Sum, axes, /*keepDims=*/false),
          select(term.labels, kept, true)};
}

/// The product of two terms, summed over every label that is not `needed`. The
/// matrix product takes the last such label, and the others are summed after
/// it: merged into one axis, their extents would decide the order of the sum.
static Term contract(Term a, Term b, const std::string &needed) {
  a = sumAllBut(a, needed + b.labels);
  b = sumAllBut(b, needed + a.labels);
  std::string shared = select(a.labels, b.labels, true);
  std::string summed =
      StringRef(select(shared, needed, false)).take_back().str();
  std::string batch = select(shared, summed, false);
  std::string rows = select(a.labels, shared, false);
  std::string columns = select(b.labels, shared, false);
  Shape depth =
      a.extents(summed) == Shape{1} ? b.extents(summed) : a.extents(summed);
  auto asMatrices = [&](const Term &term, const std::string &own) {
    Shape shape = term.extents(batch + own);
    return term.inOrder(batch + own + summed)
        .broadcast(joined(shape, depth))
        .flatten(std::ssize(shape))
        .regroup(std::ssize(batch), std::ssize(own),
                 {product(term.extents(own))});
  };
  Tensor lhs = asMatrices(a, rows);
  Tensor rhs = asMatrices(b, columns);
  Shape outer = joined(a.extents(rows), b.extents(columns));
  return sumAllBut(
      {multiply(lhs, rhs, false, true).regroup(std::ssize(batch), 2, outer),
       batch + rows + columns},
      needed);
}

static Tensor importEinsum(Node &node) {
  std::string equation = select(node.string("equation"), " ", false);
  auto [left, right] = StringRef(equation).split("->");
  SmallVector<StringRef> written = llvm::to_vector(llvm::split(left, ','));
  checkCount("the equation", std::max<size_t>(written.size(), 1),
             node.inputCount());
  written.resize(node.inputCount());

  SmallVector<Term> terms;
  std::string all;
  int64_t widestEllipsis = 0;
  for (auto [index, labels] : llvm::enumerate(written)) {
    Tensor tensor = node.input(static_cast<int>(index));
    int64_t ellipsis = tensor.rank() - std::ssize(parseLabels(labels, 0));
    Term &term = terms.emplace_back(tensor, parseLabels(labels, ellipsis));
    tensor.withRank(std::ssize(term.labels));
    widestEllipsis = std::max(widestEllipsis, ellipsis);
    all += term.labels;
    takeDiagonals(term);
  }

  bool isExplicit = StringRef(equation).contains("->");
  std::string result = parseLabels(isExplicit ? right : "...", widestEllipsis);
  for (char label = 'A'; label <= 'z' && !isExplicit; ++label)
    if (llvm::count(all, label) == 1)
      result += label;
  for (char label : result)
    if (llvm::count(result, label) != 1 || !llvm::is_contained(all, label))
      refuse("the result's label '{0}' is repeated or not among the inputs'",
             label);

  Term total = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string needed = result;
    for (const Term &later : ArrayRef(terms).drop_front(next + 1))
      needed += later.labels;
    total = contract(total, terms[next], needed);
  }
  return sumAllBut(total, result).inOrder(result);
}

Rules matrixRules() {
  return {
      {"Einsum", importEinsum},
      {"Gemm", importGemm},
      {"MatMul", importMatMul},
      {"com.microsoft.FusedMatMul", importFusedMatMul},
  };
}

} // namespace dlc::importer
