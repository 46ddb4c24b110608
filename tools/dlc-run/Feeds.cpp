#include "Feeds.h"

#include "Npy.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;

namespace dlc {

/// A name may hold '=', and so may a path. The best place to split has an input
/// before it and a file after it. Among equals, the longest name wins.
static size_t findSeparator(StringRef binding, ArrayRef<std::string> names) {
  size_t best = 0;
  std::pair<bool, bool> bestFit;
  for (size_t at = binding.find('='); at != StringRef::npos;
       at = binding.find('=', at + 1)) {
    std::pair fit(is_contained(names, binding.take_front(at)),
                  sys::fs::exists(binding.drop_front(at + 1)));
    if (fit >= bestFit)
      std::tie(best, bestFit) = std::pair(at, fit);
  }
  return best;
}

Error FeedFiles::read(JobOptions &options, OutputSet &outputs) const {
  std::vector<std::string> names;
  if (any_of(bindings, [](StringRef text) { return text.count('=') > 1; }))
    if (Error error = Job::inputNames(options).moveInto(names))
      return error;
  for (StringRef binding : bindings) {
    size_t separator = findSeparator(binding, names);
    StringRef path = binding.drop_front(separator + 1);
    Expected<HostTensor> tensor = readNpy(path, binding.take_front(separator));
    if (!tensor)
      return tensor.takeError();
    options.feeds.push_back(std::move(*tensor));
    outputs.protect(path, "the input");
  }
  for (StringRef path : archives) {
    Expected<std::vector<HostTensor>> tensors = readNpz(path);
    if (!tensors)
      return tensors.takeError();
    append_range(options.feeds, *tensors);
    outputs.protect(path, "the inputs");
  }
  return Error::success();
}

} // namespace dlc
