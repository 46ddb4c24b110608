// Chooses the bounds of one call, and grows them until its data fits.
#ifndef DLC_EXECUTION_BOUNDSEARCH_H
#define DLC_EXECUTION_BOUNDSEARCH_H

#include "dlc/Execution/Executable.h"

#include <map>

namespace dlc {

/// Sizes by the name of a bound. The key "" stands for all the others.
using Bounds = std::map<std::string, int64_t>;

/// The highest size that a bound is compiled for when a run may grow it, and
/// the one to compile again for if that is passed.
constexpr int64_t kWideBound = int64_t{1} << 24;
constexpr int64_t kWidestBound = int64_t{1} << 40;

/// `dims` with each bound as `fixed` has it, or else as `remembered` does, or
/// else small.
std::vector<int64_t> withBounds(const ModelDescription &model,
                                std::vector<int64_t> dims, const Bounds &fixed,
                                const Bounds &remembered = {});

class BoundSearch {
public:
  /// Takes what `withBounds` does. The `fixed` bounds never change.
  BoundSearch(Executable &executable, std::vector<int64_t> dims,
              const Bounds &fixed, const Bounds &remembered = {});

  /// Prepares the first attempt, with smaller bounds if memory is short.
  Status start(VariantDescription &sized);

  /// Prepares the attempt that follows one which ended with `failure`. Returns
  /// that if no larger bound can help.
  Status retry(Status failure, const Outcome &outcome,
               VariantDescription &sized);

private:
  Executable &executable;
  /// Each has all the dimensions. `least` is what the data is known to need.
  std::vector<int64_t> wanted, least, most;
};

} // namespace dlc

#endif // DLC_EXECUTION_BOUNDSEARCH_H
