#include "Common/LoopModel.h"

#include "Common/Factors.h"
#include "Common/Layout.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

bool Stream::dependsOn(size_t loop) const {
  return offset.steps[loop] != 0 ||
         llvm::any_of(bounds, [&](const Bound &bound) {
           return bound.index.steps[loop] != 0;
         });
}

/// `access` ranges over `extents`, which `loops` gives in the model's terms.
static Stream makeStream(const Access &access, Extents extents,
                         const LinearMap &loops) {
  ShapedType type = shapedType(access.source);
  Stream stream{.source = access.source,
                .element = scalarType(type.getElementType()),
                .offset = LinearIndex::constant(loops.loopCount, 0),
                .isTable = access.isTable,
                .isPosition = access.isPosition(),
                .panel = access.panel};
  if (access.isTable)
    return stream;
  Shape strides = stridesOf(access.source);
  LinearMap map = access.map.after(loops);
  stream.offset = map.flatten(strides);
  if (access.group != 1) {
    stream.element = IntegerType::get(
        type.getContext(), 8 * access.group * elementBytes(stream.element));
    auto inWords = [&](Extent &count) {
      std::optional<Extent> words = exactQuotient(count, access.group);
      if (!words)
        llvm::reportFatalInternalError("a word of terms is not aligned");
      count = *words;
    };
    // An axis of one element may have any stride, and is read only at 0.
    for (auto [stride, size] : llvm::zip_equal(strides, shapeOf(type)))
      if (size == 1)
        stride = 0;
    stream.offset = map.flatten(strides);
    llvm::for_each(stream.offset.steps, inWords);
    inWords(stream.offset.offset);
  }
  if (access.panel != 0) {
    stream.panelStride = strides[access.panelAxis];
    return stream;
  }
  for (auto [axis, size] : llvm::enumerate(shapeOf(type)))
    if (!stream.isPosition && !access.map.axes[axis].staysBelow(size, extents))
      stream.bounds.push_back({map.axes[axis], size});
  return stream;
}

LoopModel::LoopModel(NestOp op)
    : hasInnerSum(innerSumOf(op)), isInGroups(op.getInGroups()) {
  Nest nest = Nest::of(op);
  extents = nest.loopsAndOver();
  parallelCount = nest.loops.size();
  LinearMap parallel = LinearMap::identity(extents.size());
  parallel.axes.truncate(parallelCount);
  for (const Access &term : nest.terms) {
    terms.push_back(makeStream(term, extents, dealLanes(op)));
    if (op.getTermsInside())
      terms.back().bounds.clear();
  }
  for (const Access &input : nest.inputs)
    inputs.push_back(makeStream(input, nest.loops, parallel));
  for (int64_t yield : llvm::seq(nest.yields()))
    stores.push_back(
        makeStream({op.getDest(), nest.writesOf(yield)}, nest.loops, parallel));

  stores.insert(stores.end(), inputs.end() - int64_t(op.getSideWrites()),
                inputs.end());
  inputs.resize(inputs.size() - op.getSideWrites());

  if (OrderAttr order = op.getOrderAttr()) {
    Extent length = extents.back();
    int64_t lanes = order.getLanes();
    extents.back() = ceilDiv(length, lanes);
    // A short sum of a fixed length has no more lanes than terms.
    if (!surely::multipleOf(length, lanes) &&
        !(length.isFixed() && length.fixed() < lanes)) {
      extents.back() = max(extents.back(), 1);
      lastLanes = {LinearIndex::loop(extents.size(), parallelCount - 1),
                   length - (extents.back() - 1) * lanes};
    }
    for (auto [size, extent] :
         llvm::zip_equal(order.getBlock().asArrayRef(), over()))
      block.push_back(surely::atMost(extent, size) ? extent : size);
    fanIn = order.getFanIn();
    partBlocks = int64_t(op.getPartBlocks().value_or(0));
  }

  // A single result still needs a loop for its vector of one lane.
  vectorLoop = op.getVectorLoop().value_or(parallelCount);
  if (vectorLoop == parallelCount) {
    forEachIndex([&](LinearIndex &index) {
      index.steps.insert(index.steps.begin() + vectorLoop, 0);
    });
    extents.insert(extents.begin() + parallelCount++, 1);
  }
  sortByStore(op.getRowLoops().value_or(ArrayRef<int64_t>()));
  collapse();
  findRowCandidates();
  if (terms.empty())
    findTransposedInput();
}

void LoopModel::forEachIndex(function_ref<void(LinearIndex &)> visit) {
  for (Stream &stream : llvm::concat<Stream>(terms, inputs, stores)) {
    visit(stream.offset);
    for (Bound &bound : stream.bounds)
      visit(bound.index);
  }
  if (lastLanes)
    visit(lastLanes->index);
}

void LoopModel::sortByStore(ArrayRef<int64_t> kept) {
  keptLoops = kept.size();
  auto order = llvm::to_vector_of<size_t>(kept);
  for (size_t loop : llvm::seq(extents.size()))
    if (!llvm::is_contained(kept, int64_t(loop)))
      order.push_back(loop);
  auto steps = llvm::map_to_vector(stores.front().offset.steps,
                                   [](Extent step) { return step.typical(); });
  std::sort(order.begin() + keptLoops + (partBlocks != 0),
            order.begin() + parallelCount, [&](size_t a, size_t b) {
              return std::pair(-steps[a], a) < std::pair(-steps[b], b);
            });
  auto permute = [&](SmallVectorImpl<Extent> &values) {
    values = llvm::map_to_vector(order, [&](size_t i) { return values[i]; });
  };
  forEachIndex([&](LinearIndex &index) { permute(index.steps); });
  permute(extents);
  vectorLoop = llvm::find(order, vectorLoop) - order.begin();
}

void LoopModel::erase(size_t loop) {
  forEachIndex([&](LinearIndex &index) {
    index.steps.erase(index.steps.begin() + loop);
  });
  extents.erase(extents.begin() + loop);
  if (loop < parallelCount)
    --parallelCount;
  else
    block.erase(block.begin() + (loop - parallelCount));
  if (loop < vectorLoop)
    --vectorLoop;
}

/// Whether `outer` and the loop after it can be one loop.
bool LoopModel::continuesInto(size_t outer) {
  size_t inner = outer + 1;
  bool isLast = inner + 1 == extents.size();
  if (inner == parallelCount || outer == vectorLoop || outer < keptLoops ||
      (outer == 0 && partBlocks != 0) ||
      (isLast && (lastLanes || hasInnerSum || isInGroups)))
    return false;
  if (inner > parallelCount &&
      (block[inner - parallelCount] != extents[inner] ||
       !extents[inner].isFixed()))
    return false;
  if (inner == vectorLoop &&
      llvm::any_of(terms, [](const Stream &term) { return term.panel != 0; }))
    return false;
  bool continues = true;
  forEachIndex([&](LinearIndex &index) {
    continues &= index.steps[outer] == index.steps[inner] * extents[inner];
  });
  return continues;
}

void LoopModel::collapse() {
  // A ragged last loop, like that of an inner sum, matters even with one step.
  for (size_t loop = extents.size() - (lastLanes || hasInnerSum); loop-- > 0;)
    if (extents[loop] == 1 && loop != vectorLoop && loop >= keptLoops &&
        (loop < parallelCount || block.size() > 1))
      erase(loop);
  for (size_t outer = extents.size() - 1; outer-- > 0;) {
    if (!continuesInto(outer))
      continue;
    extents[outer + 1] *= extents[outer];
    if (outer >= parallelCount)
      block[outer + 1 - parallelCount] *= block[outer - parallelCount];
    erase(outer);
  }
}

void LoopModel::findRowCandidates() {
  SmallVector<size_t> all;
  for (size_t loop = partBlocks != 0; loop < parallelCount; ++loop)
    if (loop != vectorLoop)
      all.push_back(loop);
  for (const Stream &term : terms) {
    auto sharing = llvm::filter_to_vector(
        all, [&](size_t loop) { return !term.dependsOn(loop); });
    if (term.dependsOn(vectorLoop) &&
        pointsOf(sharing).typical() > pointsOf(rowCandidates).typical())
      rowCandidates = sharing;
  }
  if (rowCandidates.empty())
    rowCandidates = all;
}

void LoopModel::findTransposedInput() {
  for (auto [number, input] : llvm::enumerate(inputs)) {
    if (input.isTable || input.isPosition || !input.isStridedAlong(vectorLoop))
      continue;
    SmallVector<size_t> run;
    auto continuesRun = [&](size_t loop) {
      Extent step = input.offset.steps[loop];
      return extents[loop].isFixed() && extents[loop].fixed() > 1 &&
             llvm::none_of(input.bounds,
                           [&](const Bound &bound) {
                             return bound.index.steps[loop] != 0;
                           }) &&
             (run.empty() ? step == 1 || step == -1
                          : step == input.offset.steps[run.front()] *
                                        extents[run.front()]);
    };
    for (size_t *next = nullptr;
         (next = llvm::find_if(rowCandidates, continuesRun)) !=
         rowCandidates.end();)
      run.insert(run.begin(), *next);
    if (run.empty())
      continue;
    llvm::erase_if(rowCandidates,
                   [&](size_t loop) { return llvm::is_contained(run, loop); });
    rowCandidates.append(run);
    transposed = {number, std::ssize(run)};
    return;
  }
}

Shape LoopModel::blockCounts() const {
  Shape counts;
  for (auto [extent, size] : llvm::zip_equal(over(), block))
    counts.push_back(extent == size ? 1 : max(ceilDiv(extent, size), 1));
  return counts;
}

bool LoopModel::hasWholeBoxes(size_t loop) const {
  Extent extent = over()[loop];
  return extent == block[loop] ||
         (extent.lowest() > 0 && surely::multipleOf(extent, block[loop]));
}

Extent LoopModel::blocksPerResult() const {
  return partBlocks != 0 ? partBlocks : product(blockCounts());
}

int64_t LoopModel::treeLevels() const {
  int64_t levels = 0;
  for (int64_t left = std::min(blocksPerResult().highest(), kMaxElements);
       left > 1; left = ceilDiv(left, fanIn))
    ++levels;
  return levels;
}

SmallVector<size_t> LoopModel::outerLoops(int64_t rowLoopCount) const {
  return llvm::filter_to_vector(llvm::seq(parallelCount), [&](size_t loop) {
    return loop != vectorLoop &&
           !llvm::is_contained(rowLoops(rowLoopCount), loop);
  });
}

Extent LoopModel::pointsOf(ArrayRef<size_t> loops) const {
  Extent points = 1;
  for (size_t loop : loops)
    points *= extents[loop];
  return points;
}
