#include "Common/Inlining.h"

#include "Common/Layout.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

std::optional<LinearMap> kernel::invert(const LinearMap &map, Extents shape,
                                        Extents extents) {
  if (product(shape) != product(extents) || !map.covers(shape, extents))
    return std::nullopt;
  LinearMap inverse{shape.size(), {}};
  for (auto [loop, extent] : llvm::enumerate(extents)) {
    inverse.axes.push_back(LinearIndex::constant(shape.size(), 0));
    if (extent == 1)
      continue;
    std::optional<size_t> axis = axisWalkedBy(map, loop);
    if (!axis || shape[*axis] != extent)
      return std::nullopt;
    inverse.axes.back().steps[*axis] = 1;
  }
  return inverse;
}

std::optional<LinearMap> kernel::invertWrites(NestOp op, const Nest &nest) {
  if (!nest.tile.empty())
    return std::nullopt;
  return invert(nest.writes, shapeOf(op.getResult()), nest.loops);
}

bool kernel::isInside(const Access &access, Extents extents) {
  return access.isTable || access.isPosition() ||
         access.map.staysInside(shapeOf(access.source), extents);
}

/// Removes the arguments of `block`, from `first` on, that are unused or repeat
/// an earlier access.
static void pruneArguments(Block &block, unsigned first,
                           std::vector<Access> &accesses) {
  for (size_t i = accesses.size(); i-- > 0;) {
    BlockArgument argument = block.getArgument(first + i);
    size_t twin = llvm::find(accesses, accesses[i]) - accesses.begin();
    if (twin != i)
      argument.replaceAllUsesWith(block.getArgument(first + twin));
    if (argument.use_empty()) {
      block.eraseArgument(first + i);
      accesses.erase(accesses.begin() + i);
    }
  }
}

void kernel::storePruned(Nest &nest, NestOp op) {
  pruneArguments(op.getBody().front(), op.isReduction(), nest.inputs);
  if (op.isReduction())
    pruneArguments(op.getTerm().front(), 0, nest.terms);
  nest.storeIn(op);
}

Value kernel::inlineBody(OpBuilder &builder, NestOp source,
                         const LinearMap &loops,
                         std::vector<Access> &hostAccesses, Value known,
                         Value value) {
  Block &body = source.getBody().front();
  Nest nest = Nest::of(source);
  IRMapping mapping;
  for (auto [input, argument] :
       llvm::zip_equal(nest.inputs, body.getArguments())) {
    if (input.source == known) {
      mapping.map(argument, value);
      continue;
    }
    if (!input.isTable)
      input.map = input.map.after(loops);
    hostAccesses.push_back(input);
    mapping.map(argument, builder.getBlock()->addArgument(argument.getType(),
                                                          argument.getLoc()));
  }
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  return mapping.lookup(body.back().getOperand(0));
}

void kernel::mergeMaps(ArrayRef<NestOp> maps) {
  NestOp host = maps.front();
  Nest nest = Nest::of(host);
  Block &body = host.getBody().front();
  Operation *yield = body.getTerminator();
  OpBuilder builder(yield);
  for (NestOp map : maps.drop_front())
    yield->insertOperands(yield->getNumOperands(),
                          inlineBody(builder, map, nest.writes, nest.inputs));
  for (auto [input, argument] :
       llvm::zip_equal(nest.inputs, body.getArguments()))
    for (auto [number, value] : llvm::enumerate(yield->getOperands()))
      if (input.source == NestOp(maps[number]).getDest())
        argument.replaceAllUsesWith(value);
  storePruned(nest, host);
  for (NestOp map : maps.drop_front())
    nest.inputs.push_back({map.getDest(), nest.writes});
  nest.storeIn(host);
  host.setSideWrites(maps.size() - 1);
  host->moveBefore(maps.back());
  for (NestOp map : maps.drop_front())
    map.erase();
}
