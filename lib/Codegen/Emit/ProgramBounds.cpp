#include "Emit/ProgramBounds.h"

#include "dlc/Support/Error.h"

#include <queue>

using namespace dlc;
using namespace dlc::emit;

/// About 30 ms. Stopping early leaves the bound true, but higher.
constexpr uint64_t kMaxInstructions = 1 << 22;
/// A bound that is no more than this share above a real value is good enough.
constexpr int64_t kSlack = 128;

namespace {

/// A run that overflows is refused, so an end that does may simply stop there.
struct Interval {
  Interval(__int128 low = 0, __int128 high = 0)
      : low(saturate(low)), high(saturate(high)) {}
  static int64_t saturate(__int128 value) {
    return int64_t(std::clamp<__int128>(value, -INT64_MAX, INT64_MAX));
  }
  int64_t low, high;
};

Interval compute(uint64_t opcode, Interval a, Interval b) {
  auto overCorners = [&](auto function) -> Interval {
    auto [low, high] =
        std::minmax({function(a.low, b.low), function(a.low, b.high),
                     function(a.high, b.low), function(a.high, b.high)});
    return {low, high};
  };
  if (opcode == ENTRY_ADD)
    return {__int128(a.low) + b.low, __int128(a.high) + b.high};
  if (opcode == ENTRY_MULTIPLY)
    return overCorners([](__int128 x, __int128 y) { return x * y; });
  if (opcode == ENTRY_MIN)
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (opcode == ENTRY_MAX)
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  Interval quotient = overCorners([](int64_t x, int64_t y) {
    return llvm::divideFloorSigned(x, std::max<int64_t>(y, 1));
  });
  return b.low > 0 ? quotient
                   : Interval(std::min<int64_t>(quotient.low, 0),
                              std::max<int64_t>(quotient.high, 0));
}

/// A part of the ranges, with its bound.
struct Box {
  int64_t bound = 0;
  llvm::SmallVector<Interval, 4> sizes;

  bool operator<(const Box &other) const { return bound < other.bound; }
};

class Search {
public:
  Search(const Program &program, entry_value value)
      : program(program), value(value), words(program.wordCount) {}

  llvm::Expected<int64_t> run(Box whole) {
    for (add(std::move(whole)); !boxes.empty();) {
      Box box = boxes.top();
      Box corner = box;
      for (Interval &size : corner.sizes)
        size.low = size.high;
      if (measure(corner))
        reached = std::max(reached, corner.bound);
      if (box.bound - box.bound / kSlack <= reached || done > kMaxInstructions)
        return std::min(box.bound, kUnbounded);
      boxes.pop();
      split(std::move(box));
    }
    return userError("it can run at none of the given sizes: {0}", refusal);
  }

private:
  Interval of(entry_value operand) const {
    return compute(ENTRY_ADD, words[operand.word],
                   {operand.constant, operand.constant});
  }

  /// Sets the bound. False if no size in `box` meets the requirements.
  bool measure(Box &box) {
    llvm::copy(box.sizes, words.begin() + 1);
    for (const entry_instruction &each :
         llvm::ArrayRef(program.instructions).take_front(program.setupCount))
      words[each.target] = compute(each.opcode, of(each.a), of(each.b));
    done += program.setupCount + 1;
    box.bound = of(value).high;
    return llvm::all_of(program.requirements, [&](const auto &each) {
      if (of(each.notNegative).high >= 0)
        return true;
      refusal = each.refusal;
      return false;
    });
  }

  void add(Box box) {
    if (measure(box))
      boxes.push(std::move(box));
  }

  /// Along the dimension whose ends differ by the largest factor.
  void split(Box box) {
    Interval &size = *llvm::max_element(box.sizes, [](Interval a, Interval b) {
      return __int128(a.high + 1) * (b.low + 1) <
             __int128(b.high + 1) * (a.low + 1);
    });
    auto [low, high] = size;
    // A single point is exact, and so is left only if it is refused.
    if (low == high)
      return;
    auto middle =
        std::clamp(int64_t(std::sqrt(double(low + 1) * double(high + 1))) - 1,
                   low, high - 1);
    size = {low, middle};
    add(box);
    size = {middle + 1, high};
    add(box);
  }

  const Program &program;
  entry_value value;
  std::vector<Interval> words;
  std::priority_queue<Box> boxes;
  int64_t reached = 0;
  uint64_t done = 0;
  llvm::StringRef refusal;
};

} // namespace

llvm::Expected<int64_t> emit::highestOver(const Program &program,
                                          entry_value value, Extents sizes) {
  Box whole;
  for (Extent size : sizes)
    whole.sizes.emplace_back(size.lowest(), size.highest());
  return Search(program, value).run(std::move(whole));
}
