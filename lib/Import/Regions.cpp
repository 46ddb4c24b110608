#include "Regions.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace dlc::importer {

Subgraph::Subgraph(Graph &graph)
    : graph(graph), level(graph.level),
      outerRequirements(graph.sizes().required().list().size()),
      outerNames(graph.dimNames) {
  level.block = &graph.subgraphs.emplace_back().emplaceBlock();
}

Subgraph::~Subgraph() {
  if (outerNames)
    graph.dimNames = std::move(*outerNames);
}

void Subgraph::add(function_ref<void()> build) {
  auto swap = [&] {
    std::swap(graph.level, level);
    graph.setInsertionPointToEnd(graph.level.block);
  };
  swap();
  llvm::scope_exit leave(swap);
  build();
}

Tensor Subgraph::argument(RankedTensorType type) {
  Value value = block().addArgument(type, graph.getLoc());
  graph.varying.insert(value);
  return graph.tensor(value);
}

void Subgraph::finish(Region &region, ArrayRef<Tensor> results) {
  region.takeBody(*block().getParent());
  level.conditions.required().storeIn(block(), outerRequirements);
  auto builder = OpBuilder::atBlockEnd(&block());
  YieldOp::create(builder, graph.getLoc(), llvm::to_vector_of<Value>(results));
  outerNames.reset();
}

static Tensor withoutRows(Tensor x) {
  Shape shape = x.shape();
  shape[0] = 0;
  return x.scalar(0).broadcast(shape);
}

Tensors branch(Graph &graph, Extent holds, function_ref<Tensors(bool)> build) {
  std::array<Subgraph, 2> cases{Subgraph(graph), Subgraph(graph)};
  std::array<Tensors, 2> results;
  for (size_t which : {1, 0})
    cases[which].add([&] { results[which] = build(which != 0); });
  checkCount("one branch's list of outputs", results[0].size(),
             std::ssize(results[1]));

  SmallVector<Type> types, elements;
  llvm::MapVector<std::pair<Extent, Extent>, DimAttr> joinedDims;
  for (auto [no, yes] : llvm::zip_equal(results[0], results[1])) {
    if (!no && !yes)
      refuse("both branches give an empty sequence");
    if (!no || !yes)
      cases[!yes].add([&] { (no ? yes : no) = withoutRows(no ? no : yes); });
    if (no.rank() != yes.rank() || no.element() != yes.element())
      refuse("one branch gives {0}{1} and the other {2}{3}, but a condition "
             "that only a run knows needs one rank and element type",
             yes.element(), listText(yes.shape()), no.element(),
             listText(no.shape()));
    Shape shape;
    for (auto [a, b] : llvm::zip_equal(no.shape(), yes.shape())) {
      if (a != b && !joinedDims.contains({a, b}))
        joinedDims[{a, b}] =
            graph.newDim(std::max<int64_t>(std::min(a.lowest(), b.lowest()), 0),
                         std::max(a.highest(), b.highest()));
      shape.push_back(a == b ? a : Extent(joinedDims[{a, b}]));
    }
    elements.push_back(no.element());
    types.push_back(tensorOf(shape, computedAs(no.element())));
  }

  for (size_t which : {1, 0})
    cases[which].add([&] {
      for (auto [both, dim] : joinedDims) {
        Extent own = which != 0 ? both.second : both.first;
        graph.give(dim, own, own);
      }
      for (auto [x, type] : llvm::zip_equal(results[which], types))
        x = cropped(widened(x), shapeOf(type));
    });
  auto op = SwitchOp::create(graph, types, holds, 2);
  for (size_t which : {1, 0})
    cases[which].finish(op.getCases()[which], results[which]);
  return graph.resultsOf(op, elements);
}

} // namespace dlc::importer
