#include "CPU/Workload.h"

#include "Common/Factors.h"

using namespace dlc;
using namespace dlc::kernel;

/// In vector instructions: a task outweighs the cost of claiming it. Sweep:
/// half as much costs 2%.
constexpr int64_t kMinTaskWork = int64_t{1} << 13;
/// Each step then waits for memory, so fewer of them make a task.
constexpr int64_t kMinStreamingWork = int64_t{1} << 10;
/// Sweep: half as many cost ResNet-18 3%, and twice as many 1%.
constexpr int64_t kTasksPerKernel = 64;
/// A smaller product is done before another thread has fetched the factor that
/// both need. Sweep: twice as much costs MobileNetV2 6%. A depthwise layer has
/// no such factor, and sharing its small maps gains MobileNetV2 1.5%.
constexpr int64_t kMinSharedWork = int64_t{1} << 16;

Workload::Workload(NestOp op, const Target &target)
    : op(op), model(op), target(target), lanes(target, op),
      allRowLoops(std::ssize(model.rowCandidates)),
      columnVectors(ceilDiv(model.columns(), lanes.least)) {}

Extent Workload::termCount() const {
  Extent all = product(model.over());
  return model.partBlocks == 0
             ? all
             : min(all, model.partBlocks * product(model.block));
}

int64_t Workload::termBytes() const {
  return elementBytes(op.getBody().getArgument(0).getType());
}

bool Workload::isOuterProduct() const {
  return op.isContraction() &&
         llvm::any_of(TermSlice(productsOf(op)->getOperands()).terms,
                      [&](unsigned term) {
                        return !model.terms[term].dependsOn(model.vectorLoop);
                      });
}

bool Workload::isWide() const {
  return model.inputs.size() > 8 || model.stores.size() > 4;
}

bool Workload::isPacking() const {
  if (!isCopy(op) || model.rowCandidates.size() < 2 ||
      model.columns().highest() > target.tileVectors * 2 * lanes.most)
    return false;
  Extents steps = model.inputs.front().offset.steps;
  llvm::ArrayRef<size_t> loops = model.rowLoops(2);
  return steps[model.vectorLoop] == 1 &&
         steps[loops[0]].typical() < steps[loops[1]].typical();
}

bool Workload::waitsForMemory() const {
  return readsCache() || llvm::any_of(model.terms, [&](const Stream &term) {
           return term.panel != 0 &&
                  llvm::all_of(model.rowCandidates, [&](size_t loop) {
                    return term.dependsOn(loop);
                  });
         });
}

Extent Workload::vectorWork() const {
  Extent work = countArithmetic(op.getBody()) + 2 * std::ssize(model.inputs) +
                2 * std::ssize(model.stores);
  // Without VNNI, x86 multiplies words and adds them in two instructions.
  int64_t each = op.getDot() && target.dots == Target::Pairs ? 2 : 1;
  if (op.isReduction())
    work += max(termCount(), 0) * opsInStep(op) * each;
  return min(work, kMaxTaskWork);
}

Extent Workload::vectorCount() const {
  return ceilDiv(product(model.extents.take_front(model.parallelCount)),
                 lanes.least);
}

Extent Workload::leastTaskWork(int64_t rowLoops) const {
  if (waitsForMemory())
    return kMinStreamingWork;
  // Packing is worth sharing sooner, since its readers are shared.
  Extent least = kMinTaskWork / (isPacking() ? 4 : 1);
  if (!isOuterProduct() || rowCount(rowLoops) == 1)
    return least;
  return max(least, 2 * kMinSharedWork *
                        oneIfAtLeast(floorDiv(kMinSharedWork, vectorWork()),
                                     vectorCount() + 1));
}

Extent Workload::taskWork(int64_t rowLoops) const {
  return min(max(ceilDiv(vectorCount(), kTasksPerKernel) * vectorWork(),
                 leastTaskWork(rowLoops)),
             kMaxTaskWork);
}

Extent Workload::unitWork(int64_t rowLoops, Extent rowBlock,
                          Extent columnBlock) const {
  return vectorWork() * min(rowBlock, rowCount(rowLoops)) *
         ceilDiv(min(columnBlock, model.columns()), lanes.least);
}
