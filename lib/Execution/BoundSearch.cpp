#include "dlc/Execution/BoundSearch.h"

#include <numeric>

namespace dlc {

/// Too small a bound costs part of a run, and too large a one only addresses.
constexpr int64_t kFirstBound = 256;

/// All variants agree on the range of a bound.
static const dlc_range &rangeOf(const ModelDescription &model, size_t dim) {
  return model.variants.front().ranges[dim];
}

std::vector<int64_t> withBounds(const ModelDescription &model,
                                std::vector<int64_t> dims, const Bounds &fixed,
                                const Bounds &remembered) {
  dims.resize(model.dimNames.size());
  for (size_t dim = model.firstBound(); dim < dims.size(); ++dim) {
    const std::string &name = model.dimNames[dim];
    int64_t size = fixed.contains("")          ? fixed.at("")
                   : remembered.contains(name) ? remembered.at(name)
                                               : kFirstBound;
    const dlc_range &range = rangeOf(model, dim);
    dims[dim] = fixed.contains(name)
                    ? fixed.at(name)
                    : std::clamp(size, range.lowest, range.highest);
  }
  return dims;
}

BoundSearch::BoundSearch(Executable &executable, std::vector<int64_t> dims,
                         const Bounds &fixed, const Bounds &remembered)
    : executable(executable),
      wanted(withBounds(executable.describe(), std::move(dims), fixed,
                        remembered)),
      least(wanted), most(wanted) {
  const ModelDescription &model = executable.describe();
  for (size_t dim = model.firstBound(); dim < wanted.size(); ++dim)
    if (!fixed.contains("") && !fixed.contains(model.dimNames[dim])) {
      least[dim] = rangeOf(model, dim).lowest;
      most[dim] = rangeOf(model, dim).highest;
    }
}

/// A loop asks for only one more iteration, so what is spare is halved and not
/// dropped: the attempts stay few as a bound nears the memory limit.
Status BoundSearch::start(VariantDescription &sized) {
  for (;;) {
    Status status = executable.atSizes(wanted, sized);
    if (!status.failed())
      status = executable.prepare(sized);
    if (wanted == least || (status.code != DLC_OUT_OF_MEMORY &&
                            status.code != DLC_UNSUPPORTED_SHAPE))
      return status;
    for (size_t dim = 0; dim < wanted.size(); ++dim)
      wanted[dim] = std::midpoint(least[dim], wanted[dim]);
  }
}

Status BoundSearch::retry(Status failure, const Outcome &outcome,
                          VariantDescription &sized) {
  if (failure.code != DLC_BOUND_PASSED)
    return failure;
  size_t dim = executable.describe().firstBound() + outcome.bound;
  if (outcome.needed > most[dim])
    return failure;
  least[dim] = outcome.needed;
  wanted[dim] = std::clamp(2 * wanted[dim], least[dim], most[dim]);
  Status status = start(sized);
  if (status.failed())
    status.message = failure.message + "; with that, " + status.message;
  return status;
}

} // namespace dlc
