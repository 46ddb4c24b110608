#include "Emit/Program.h"

#include "Emit/DeviceArena.h"
#include "Emit/ProgramBounds.h"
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
              int(ENTRY_NOTHING) == runtime::kIsSize);

namespace {

class Assembler {
public:
  Assembler(const ModelPlan &model, const VariantPlan &variant)
      : variant(variant) {
    for (Extent size : variant.sizes) {
      entry_value word = newWord(/*isInner=*/false);
      if (!size.isFixed())
        known[size] = word;
    }
    if (model.options.target.isGpu())
      arena.emplace(variant);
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
      lowered.bytes = lower(tensorBytes(tensor.type));
      lowered.deviceOffset = lower(arena ? arena->tensors[number] : 0);
    }
    program.sharedBytes = lower(variant.sharedBytes);
    program.weightsBytes = lower(variant.weightsBytes);
    program.arenaBytes = lower(arena ? arena->bytes : 0);
    program.runArgumentsOffset = lower(arena ? arena->runArguments : 0);

    program.wordCount = isInner.size();
    program.setupCount = program.instructions.size();
    for (entry_instruction instruction : body) {
      if (instruction.opcode == ENTRY_JUMP_IF_AT_LEAST)
        instruction.target += program.setupCount;
      program.instructions.push_back(instruction);
    }
    return std::move(program);
  }

private:
  entry_value newWord(bool isInner) {
    this->isInner.push_back(isInner);
    return {0, this->isInner.size() - 1};
  }

  /// What depends on a loop is computed where it is needed, and the rest once.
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
    bool dependsOnLoop = isInner[a.word] || isInner[b.word];
    entry_value result = newWord(dependsOnLoop);
    (dependsOnLoop ? body : program.instructions)
        .push_back({ENTRY_ADD + uint64_t(kind - Extent::Node::Add), result.word,
                    a, b});
    return (dependsOnLoop ? knownHere : known)[extent] = result;
  }

  /// Returns the jump, for `landHere`.
  size_t jumpIfAtLeast(Extent a, Extent b) {
    entry_value first = lower(a), second = lower(b);
    body.push_back({ENTRY_JUMP_IF_AT_LEAST, 0, first, second});
    return body.size() - 1;
  }

  void landHere(size_t jump) { body[jump].target = body.size(); }

  void set(DimAttr dim, Extent value) {
    entry_value lowered = lower(value);
    auto [place, isNew] = known.try_emplace(dim);
    if (isNew)
      place->second = newWord(/*isInner=*/true);
    body.push_back({ENTRY_ADD, place->second.word, lowered, {}});
  }

  void assemble(ForSlicesOp loop) {
    Extent start = loop.getStart(), total = loop.getTotal();
    set(loop.getStart(), 0);
    llvm::SaveAndRestore outside(knownHere);
    size_t ifEmpty = jumpIfAtLeast(0, total), top = body.size();
    if (loop.getLength())
      set(loop.getLengthAttr(), min(loop.getSize(), total - start));
    assemble(*loop.getBody());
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
      llvm::SaveAndRestore outside(knownHere);
      assemble(region.front());
      exits.push_back(jumpIfAtLeast(0, 0));
      landHere(ifLater);
    }
    for (size_t exit : exits)
      landHere(exit);
  }

  /// The launches of the plan are in the order of the IR.
  void assemble(LaunchOp) {
    size_t number = program.arguments.size();
    const LaunchPlan &launch = variant.launches[number];
    std::vector<entry_argument> arguments;
    for (ArgumentPlan argument : launch.arguments) {
      argument = arena ? arena->place(argument) : argument;
      arguments.push_back({argument.space, lower(argument.offset)});
    }
    program.arguments.push_back(std::move(arguments));
    entry_value tasks = lower(launch.tasks);
    body.push_back({ENTRY_LAUNCH, number, tasks, {}});
  }

  void assemble(Block &block) {
    for (Operation &op : block)
      llvm::TypeSwitch<Operation *>(&op)
          .Case<ForSlicesOp, SwitchOp, LaunchOp>(
              [&](auto typed) { assemble(typed); })
          .Case([&](DefineOp define) {
            entry_value value = lower(define.getValue());
            known[define.getDim()] = value;
          });
  }

  const VariantPlan &variant;
  std::optional<DeviceArena> arena;
  /// Its instructions are those of the setup, until the body joins them.
  Program program;
  std::vector<entry_instruction> body;
  DenseMap<Extent, entry_value> known;
  /// What the body has computed on every way to its present end.
  DenseMap<Extent, entry_value> knownHere;
  /// For each word, whether a loop changes it.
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

int64_t Program::stackBytes() const {
  constexpr int64_t kStackAlignment = 16;
  return kernel::roundUp(wordCount * sizeof(int64_t), kStackAlignment) +
         kernel::roundUp(mostArguments() * sizeof(void *), kStackAlignment);
}

int64_t Program::sizedBytes(bool isGpu) const {
  size_t bytes = sizeof(dlc_sized_variant) + wordCount * sizeof(int64_t);
  for (const Tensor &tensor : tensors)
    bytes += sizeof(dlc_tensor_info) + tensor.shape.size() * sizeof(int64_t);
  if (!isGpu)
    return int64_t(bytes);
  bytes += sizeof(runtime::DeviceProgram) + tensors.size() * sizeof(uint64_t);
  for (const std::vector<entry_argument> &each : arguments)
    bytes += sizeof(runtime::DeviceLaunch) +
             each.size() * sizeof(runtime::DeviceArgument);
  return int64_t(bytes);
}
