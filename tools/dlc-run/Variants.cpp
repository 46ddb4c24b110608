#include "Variants.h"

#include "dlc/Dialect/Dialect.h"
#include "dlc/Support/Error.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace dlc {
namespace {

/// What the inputs and the flags say, and else the highest of `variant`. The
/// bounds are at their lowest, until a search chooses them.
std::vector<int64_t> sizesFor(const ModelDescription &model,
                              const VariantDescription &variant,
                              const JobOptions &options) {
  std::vector<int64_t> sizes = variant.dims;
  for (auto [name, range, size] : zip(model.dimNames, variant.ranges, sizes)) {
    if (range.input < 0) {
      size = range.lowest;
      continue;
    }
    auto given = options.graph.shapes.find(variant.inputs[range.input].name);
    if (auto chosen = options.chosenSizes.find(name);
        chosen != options.chosenSizes.end())
      size = chosen->second;
    else if (given != options.graph.shapes.end() &&
             range.axis < std::ssize(given->second))
      size = given->second[range.axis];
  }
  return sizes;
}

std::string sizesText(const ModelDescription &model,
                      const VariantDescription &variant) {
  std::vector<std::string> sizes;
  for (auto [dim, name, size] : enumerate(model.dimNames, variant.dims))
    sizes.push_back(
        name + "=" +
        rangeText({variant.ranges.empty() ? size : variant.ranges[dim].lowest,
                   size}));
  return join(sizes, " ");
}

/// The inputs but for the state.
Signature fedPart(const ModelDescription &model,
                  const VariantDescription &variant) {
  Signature signature = Signature::of(variant);
  signature.inputs.resize(signature.inputs.size() - model.stateCount);
  return signature;
}

Expected<VariantDescription> tryVariant(Executable &executable,
                                        const VariantDescription &variant,
                                        const JobOptions &options) {
  const ModelDescription &model = executable.describe();
  if (Error error = checkFeeds(fedPart(model, variant), options))
    return error;
  VariantDescription sized;
  if (Status status =
          executable.atSizes(sizesFor(model, variant, options), sized);
      status.failed())
    return userError("{0}: {1}", options.model, status.message);
  for (auto [name, size] : zip_equal(model.dimNames, sized.dims))
    if (auto wanted = options.chosenSizes.find(name);
        wanted != options.chosenSizes.end() && wanted->second != size)
      return userError("{0} lacks {1}={2}", options.model, name,
                       wanted->second);
  Error misfit = checkFeeds(fedPart(model, sized), options);
  if (!misfit)
    return sized;
  if (variant.ranges.empty())
    return misfit;
  return userError("{0} at {1}{2}", toString(std::move(misfit)),
                   sizesText(model, sized),
                   options.randomInputs ? " (--at chooses sizes)" : "");
}

} // namespace

Error checkFeeds(const Signature &signature, const JobOptions &options) {
  for (const std::string &name : make_first_range(options.graph.shapes)) {
    if (findNamed(signature.inputs, name))
      continue;
    std::vector<std::string> known;
    for (const InputSignature &input : signature.inputs)
      if (!input.hasDefault)
        known.push_back("'" + input.name + "'");
    return userError("{0} has no input '{1}'; it takes {2}", options.model,
                     name, known.empty() ? "none" : join(known, ", "));
  }
  for (const InputSignature &input : signature.inputs) {
    const HostTensor *feed = findNamed(options.feeds, input.name);
    bool isState = options.graph.state.contains(input.name);
    if (feed && isState)
      return userError("input '{0}' is state, so it takes no value",
                       input.name);
    if ((input.decidesShapes || isState) && !feed)
      continue;
    auto given = options.graph.shapes.find(input.name);
    bool hasShape = given != options.graph.shapes.end();
    if (!feed && !options.randomInputs && (!input.hasDefault || hasShape))
      return userError("input '{0}' has no value: give --input {0}=FILE.npy, "
                       "--inputs FILE.npz or --random-inputs",
                       input.name);
    // A .npy file does not say which of the one-byte types of ml_dtypes it
    // holds.
    auto isOpaque = [](uint64_t type) {
      return runtime::elementType(type).kind == 'V' &&
             runtime::elementType(type).bytes == 1;
    };
    if (feed && feed->type != input.type &&
        !(isOpaque(feed->type) && isOpaque(input.type)))
      return userError("input '{0}' is {1}, but {2} takes {3}", input.name,
                       runtime::elementType(feed->type).name, options.model,
                       runtime::elementType(input.type).name);
    if (hasShape && input.shape && !equal(given->second, *input.shape))
      return userError("input '{0}' has shape {1}, but {2} takes {3}",
                       input.name, listText(given->second), options.model,
                       listText(*input.shape));
  }
  return Error::success();
}

Expected<VariantDescription> chooseVariant(Executable &executable,
                                           const JobOptions &options) {
  const ModelDescription &model = executable.describe();
  for (const std::string &name : make_first_range(options.chosenSizes))
    if (!is_contained(model.dimNames, name))
      return userError("{0} has no dimension '{1}'{2}", options.model, name,
                       options.isSharedObject() ? "" : " with a range");
  std::string firstMisfit;
  std::vector<std::string> compiled;
  for (const VariantDescription &variant : model.variants) {
    Expected<VariantDescription> sized =
        tryVariant(executable, variant, options);
    if (sized)
      return sized;
    std::string misfit = toString(sized.takeError());
    if (firstMisfit.empty())
      firstMisfit = misfit;
    compiled.push_back(sizesText(model, variant));
  }
  if (model.dimNames.empty())
    return userError("{0}", firstMisfit);
  return userError("{0}; it was compiled for {1}", firstMisfit,
                   join(compiled, ", "));
}

} // namespace dlc
