#include "dlc/Dialect/ConstantSweeper.h"

#include "mlir/IR/Operation.h"

using namespace mlir;
using namespace dlc;

static DialectResourceBlobManager::BlobEntry *entryOf(Attribute value) {
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
  return resource ? resource.getRawHandle().getResource() : nullptr;
}

void ConstantSweeper::own(Attribute value) {
  if (auto *entry = entryOf(value); entry && owned.insert(entry).second)
    bytes += cast<DenseResourceElementsAttr>(value).getData().size();
}

void ConstantSweeper::ownThoseOf(Operation *graph) {
  for (Attribute value : constantsOf(graph))
    own(value);
}

void ConstantSweeper::sweep(ArrayRef<Attribute> kept) {
  auto dropped = std::exchange(owned, {});
  for (Attribute value : kept)
    if (dropped.erase(entryOf(value)))
      owned.insert(entryOf(value));
  for (auto *entry : dropped)
    entry->setBlob({});
  bytes = 0;
}

SmallVector<Attribute> ConstantSweeper::constantsOf(Operation *graph) {
  SmallVector<Attribute> values;
  graph->walk([&](Operation *op) {
    if (op->getNumOperands() == 0)
      values.push_back(op->getAttr("value"));
  });
  return values;
}
