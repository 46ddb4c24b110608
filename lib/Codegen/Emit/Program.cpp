#include "Emit/Program.h"

#include "Emit/DeviceArena.h"
#include "Emit/ProgramBounds.h"
#include "dlc/Dialect/Program.h"
#include "dlc/Runtime/DeviceCode.h"
#include "dlc/Support/Error.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::emit;
using namespace dlc::kernel;

/// 512 KiB of the caller's stack. BERT takes about a hundredth of that.
constexpr uint64_t kMaxWords = 1 << 16;

static_assert(int(ENTRY_WORKSPACE) == runtime::kInArena &&
              int(ENTRY_WEIGHTS) == runtime::kInWeights &&
              int(ENTRY_NOTHING) == runtime::kIsSize &&
              int(ENTRY_FIRST_BUFFER) == runtime::kInFirstTensor);

namespace {

class Assembler {
public:
  Assembler(const ModelPlan &model, const VariantPlan &variant)
      : model(model), variant(variant) {
    for (Extent size : variant.sizes) {
      entry_value word = newWord(/*isInner=*/false);
      if (!size.isFixed())
        known[size] = word;
    }
    if (model.options.target.isGpu())
      arena.emplace(model, variant);
  }

  Program assemble() && {
    assemble(func::FuncOp(variant.main).front());
    for (RequirementAttr each : variant.requirements)
      program.requirements.push_back(
          {lower(each.getValue()), each.getMessage().str()});
    for (auto [number, tensor] : llvm::enumerate(variant.tensors)) {
      Program::Tensor &lowered = program.tensors.emplace_back();
      for (Extent extent : shapeOf(tensor.type))
        lowered.shape.push_back(lower(extent));
      for (Extent extent : tensor.capacity)
        lowered.capacity.push_back(lower(extent));
      lowered.bytes = lower(tensor.bytes());
      lowered.deviceOffset = lower(arena ? arena->tensors[number] : 0);
    }
    program.sharedBytes = lower(variant.sharedBytes);
    program.threadBytes = lower(variant.shareBytes);
    program.weightsBytes = lower(variant.weightsBytes);
    program.arenaBytes = lower(arena ? arena->bytes : 0);
    program.runArgumentsOffset = lower(arena ? arena->runArguments : 0);

    program.wordCount = isInner.size();
    program.setupCount = program.instructions.size();
    for (entry_instruction instruction : body) {
      if (instruction.opcode == ENTRY_JUMP_IF_AT_LEAST ||
          instruction.opcode == ENTRY_REPEAT)
        instruction.target += program.setupCount;
      program.instructions.push_back(instruction);
    }
    for (entry_slices &loop : program.slices) {
      loop.top += program.setupCount;
      loop.end += program.setupCount;
    }
    if (!program.slices.empty())
      program.frameBytes = roundUp(
          ENTRY_FRAME_HEADER_BYTES +
              (program.wordCount + program.mostArguments()) * sizeof(int64_t),
          kBufferAlignment);
    program.ownBytes = variant.scratchBytes + 2 * program.frameBytes;
    program.threadBytes.constant += program.ownBytes;
    return std::move(program);
  }

private:
  entry_value newWord(bool isInner) {
    this->isInner.push_back(isInner);
    return {0, this->isInner.size() - 1};
  }

  /// What depends on a loop or on data is computed where it is needed, and the
  /// rest once.
  entry_value lower(Extent extent) {
    if (extent.isFixed())
      return {extent.fixed(), 0};
    if (auto found = known.find(extent); found != known.end())
      return found->second;
    if (auto found = knownHere.find(extent); found != knownHere.end())
      return found->second;
    auto [kind, lhs, rhs] = extent.node();
    assert(kind != Extent::Node::Dim && "nothing gives this dimension a size");
    entry_value a = lower(lhs), b = lower(rhs);
    if (kind == Extent::Node::Add && b.word == 0)
      return {(Extent(a.constant) + b.constant).fixed(), a.word};

    static_assert(Extent::Node::Max - Extent::Node::Add ==
                  ENTRY_MAX - ENTRY_ADD);
    bool varies = isInner[a.word] || isInner[b.word];
    entry_value result = newWord(varies);
    (varies ? body : program.instructions)
        .push_back({ENTRY_ADD + uint64_t(kind - Extent::Node::Add), result.word,
                    a, b});
    if (!varies)
      return known[extent] = result;
    llvm::SetVector<DimAttr> dims;
    extent.collectDims(dims);
    for (DimAttr dim : dims)
      dependents[dim].insert(extent);
    return knownHere[extent] = result;
  }

  void forget(DimAttr dim) {
    for (Extent extent : dependents[dim])
      knownHere.erase(extent);
  }

  /// Ways join at the top of a loop and after `parent`. Nothing is known there
  /// of what it computes, or of what it may have changed.
  void assembleRegion(Operation *parent, function_ref<void()> assembleInside) {
    parent->walk([&](Operation *op) {
      for (DimAttr dim : dimsGivenBy(op))
        forget(dim);
    });
    llvm::SaveAndRestore outside(knownHere);
    assembleInside();
  }

  /// Returns the jump, for `landHere`.
  size_t jumpIfAtLeast(Extent a, Extent b) {
    entry_value first = lower(a), second = lower(b);
    body.push_back({ENTRY_JUMP_IF_AT_LEAST, 0, first, second});
    return body.size() - 1;
  }

  void landHere(size_t jump) { body[jump].target = body.size(); }

  /// The word of `dim`, for an instruction that changes it.
  uint64_t change(DimAttr dim) {
    forget(dim);
    auto [place, isNew] = known.try_emplace(dim);
    if (isNew)
      place->second = newWord(/*isInner=*/true);
    return place->second.word;
  }

  void set(DimAttr dim, Extent value) {
    entry_value lowered = lower(value);
    body.push_back({ENTRY_ADD, change(dim), lowered, {}});
  }

  /// All at once, since a value may be another of `dims`.
  void setAll(Extents dims, Extents values) {
    SmallVector<entry_value> copies;
    for (Extent value : values) {
      entry_value lowered = lower(value);
      body.push_back({ENTRY_ADD,
                      copies.emplace_back(newWord(/*isInner=*/true)).word,
                      lowered,
                      {}});
    }
    for (auto [dim, copy] : llvm::zip_equal(dims, copies))
      body.push_back({ENTRY_ADD, change(dim.asDim()), copy, {}});
  }

  /// Never folded away: it is what makes the range of a dimension true.
  void require(entry_value value, entry_value least, std::string refusal,
               DimAttr bound = {}) {
    body.push_back({ENTRY_REQUIRE, program.refusals.size(), value, least});
    program.refusals.push_back({std::move(refusal), model.boundNumber(bound)});
  }

  void assemble(MeasureOp op) {
    DimAttr dim = op.getDim();
    entry_value most = lower(min(op.getAtMost(), dim.getHighest()));
    if (op.getCount()) {
      ArgumentPlan count = place(variant.counts.at(op));
      entry_value start = lower(count.offset);
      body.push_back(
          {ENTRY_READ, change(dim), {int64_t(count.space), 0}, start});
    } else {
      set(dim, *op.getValue());
    }
    require(lower(dim), lower(dim.getLowest()), refusalOf(op));
    require(most, lower(dim), refusalOf(op), boundOf(op));
  }

  void assemble(RequireOp op) {
    require(lower(op.getNotNegative()), lower(0), op.getMessage().str());
  }

  void assemble(LoopOp loop) {
    Extent index = loop.getIndex();
    setAll(loop.getSizes(), loop.getFirsts());
    set(loop.getIndex(), 0);
    // What no iteration changes is then computed only once.
    lower(loop.getTotal());
    assembleRegion(loop, [&] {
      size_t top = body.size();
      SmallVector<size_t> exits{jumpIfAtLeast(index, loop.getTotal())};
      if (loop.getCondition())
        exits.push_back(jumpIfAtLeast(0, *loop.getCondition()));
      if (loop.getRoom())
        require(lower(*loop.getRoom()), lower(index + 1), refusalOf(loop),
                boundOf(loop));
      assemble(*loop.getBody());
      setAll(loop.getSizes(), loop.getNexts());
      set(loop.getIndex(), index + 1);
      body.push_back({ENTRY_REPEAT, top, {}, {}});
      for (size_t exit : exits)
        landHere(exit);
    });
  }

  void assembleSlice(ForSlicesOp loop) {
    if (loop.getLength())
      set(loop.getLengthAttr(),
          min(loop.getSize(), loop.getTotal() - loop.getStart()));
    for (auto [cut, value] :
         llvm::zip_equal(loop.getCuts(), loop.getCutValues()))
      set(cut.asDim(), value);
    assemble(*loop.getBody());
  }

  void assembleSideBySide(ForSlicesOp loop, const SlicesPlan &plan) {
    Extent start = loop.getStart();
    set(plan.base, plan.offset);
    entry_value total = lower(max(loop.getTotal(), 0)),
                step = lower(loop.getStep());
    entry_value stop = newWord(/*isInner=*/true);
    entry_slices slices{.start = lower(start).word,
                        .stop = stop.word,
                        .base = lower(plan.base).word,
                        .bytes = lower(plan.bytes),
                        .share = lower(plan.share),
                        .inner_shares = lower(plan.innerShares),
                        .flops = lower(plan.flops),
                        .barrier_flops = plan.barrierFlops,
                        .first_launch = int64_t(plan.firstLaunch)};
    llvm::SaveAndRestore outside(knownHere);
    body.push_back({ENTRY_ADD, stop.word, total, {}});
    size_t begin = body.size();
    body.push_back({ENTRY_SLICES, 0, total, step});
    slices.top = body.size();
    body.push_back({ENTRY_JUMP_IF_AT_LEAST, 0, lower(start), stop});
    assembleSlice(loop);
    set(loop.getStart(), start + loop.getStep());
    body[jumpIfAtLeast(0, 0)].target = slices.top;
    landHere(slices.top);
    slices.end = body.size();
    body[begin].target = program.slices.size();
    program.slices.push_back(slices);
  }

  void assemble(ForSlicesOp loop) {
    Extent start = loop.getStart(), total = loop.getTotal();
    set(loop.getStart(), 0);
    if (auto plan = variant.slices.find(loop); plan != variant.slices.end())
      return assembleSideBySide(loop, plan->second);
    llvm::SaveAndRestore outside(knownHere);
    size_t ifEmpty = jumpIfAtLeast(0, total), top = body.size();
    assembleSlice(loop);
    size_t ifLast = jumpIfAtLeast(start + loop.getSize(), total);
    set(loop.getStart(), start + loop.getStep());
    body[jumpIfAtLeast(0, 0)].target = top;
    landHere(ifEmpty);
    landHere(ifLast);
  }

  void assemble(SwitchOp branch) {
    SmallVector<size_t> exits;
    for (Region &region : branch.getCases()) {
      size_t ifLater =
          jumpIfAtLeast(branch.getWhich(), region.getRegionNumber() + 1);
      assembleRegion(branch, [&] { assemble(region.front()); });
      exits.push_back(jumpIfAtLeast(0, 0));
      landHere(ifLater);
    }
    for (size_t exit : exits)
      landHere(exit);
  }

  ArgumentPlan place(const ArgumentPlan &argument) const {
    return arena ? arena->place(argument) : argument;
  }

  /// The launches of the plan are in the order of the IR.
  void assemble(LaunchOp) {
    size_t number = program.arguments.size();
    const LaunchPlan &launch = variant.launches[number];
    std::vector<entry_argument> arguments;
    for (ArgumentPlan argument : launch.arguments) {
      argument = place(argument);
      arguments.push_back({argument.space, lower(argument.offset)});
    }
    program.arguments.push_back(std::move(arguments));
    program.owners.emplace_back();
    for (const ArgumentPlan &argument : launch.arguments)
      if (arena)
        program.owners.back().push_back(
            {lower(argument.ownerOffset), lower(argument.ownerBytes)});
    entry_value tasks = lower(launch.tasks), pieces = lower(launch.pieces);
    body.push_back({ENTRY_LAUNCH, number, tasks, pieces});
  }

  void assemble(Block &block) {
    for (Operation &op : block)
      llvm::TypeSwitch<Operation *>(&op)
          .Case<ForSlicesOp, SwitchOp, LoopOp, MeasureOp, RequireOp, LaunchOp>(
              [&](auto typed) { assemble(typed); })
          .Case([&](DefineOp define) {
            entry_value value = lower(define.getValue());
            known[define.getDim()] = value;
          });
  }

  const ModelPlan &model;
  const VariantPlan &variant;
  std::optional<DeviceArena> arena;
  /// Its instructions are those of the setup, until the body joins them.
  Program program;
  std::vector<entry_instruction> body;
  DenseMap<Extent, entry_value> known;
  /// What the body has computed on every way to its present end.
  DenseMap<Extent, entry_value> knownHere;
  /// For each dimension, all that `knownHere` has ever held of it.
  DenseMap<DimAttr, DenseSet<Extent>> dependents;
  /// For each word, whether the body sets it.
  std::vector<bool> isInner = {false};
};

} // namespace

llvm::Expected<Program> Program::of(const ModelPlan &model,
                                    const VariantPlan &variant) {
  Program program = Assembler(model, variant).assemble();
  if (program.wordCount > kMaxWords)
    return userError("a run would compute {0} sizes and offsets; the limit is "
                     "{1}, so fix some dimensions",
                     program.wordCount, kMaxWords);
  if (llvm::Error error =
          highestOver(program, program.sharedBytes, variant.sizes)
              .moveInto(program.mostSharedBytes))
    return error;
  program.mostThreadBytes = program.ownBytes + variant.shareBytes.highest();
  if (llvm::Error error =
          highestOver(program, program.arenaBytes, variant.sizes)
              .moveInto(program.mostArenaBytes))
    return error;
  return program;
}

size_t Program::mostArguments() const {
  size_t most = 1;
  for (const std::vector<entry_argument> &each : arguments)
    most = std::max(most, each.size());
  return most;
}

int64_t Program::stackBytes(bool isGpu) const {
  constexpr int64_t kStackAlignment = 16;
  size_t argumentBytes =
      isGpu ? sizeof(runtime::DeviceArgument) + sizeof(runtime::DeviceOwner)
            : sizeof(void *);
  return kernel::roundUp(wordCount * sizeof(int64_t), kStackAlignment) +
         kernel::roundUp(mostArguments() * argumentBytes, kStackAlignment);
}

int64_t Program::sizedBytes(bool isGpu) const {
  size_t bytes = sizeof(dlc_sized_variant) + wordCount * sizeof(int64_t);
  for (const Tensor &tensor : tensors)
    bytes += sizeof(dlc_tensor_info) + tensor.shape.size() * sizeof(int64_t);
  if (isGpu)
    bytes += sizeof(runtime::DeviceProgram) + tensors.size() * sizeof(uint64_t);
  return int64_t(bytes);
}
