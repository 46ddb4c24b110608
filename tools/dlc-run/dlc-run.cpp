// Runs a model, and reports on its results.
#include "Job.h"
#include "Npy.h"
#include "dlc/Driver/ReferenceExecutable.h"
#include "dlc/Support/Error.h"
#include "llvm/ADT/StringExtras.h"

using namespace dlc;
using namespace llvm;

namespace {

struct Options : JobOptions {
  std::string output;
};

void addFlags(Flags &flags, Options &options) {
  flags.add("--input NAME=FILE.npy", "the value of an input",
            [&](StringRef text) -> Error {
              auto binding = splitBinding(text);
              if (!binding)
                return binding.takeError();
              auto tensor = readNpy(binding->second, binding->first);
              if (!tensor)
                return tensor.takeError();
              options.feeds.push_back(std::move(*tensor));
              return Error::success();
            });
  flags.add("--inputs FILE.npz", "values of inputs, by name",
            [&](StringRef path) -> Error {
              auto tensors = readNpz(path);
              if (!tensors)
                return tensors.takeError();
              append_range(options.feeds, *tensors);
              return Error::success();
            });
  flags.add("--random-inputs", "draw the other inputs from the seed",
            options.randomInputs);
  flags.add("--output FILE.npz", "save the outputs; FILE.npy saves an only one",
            options.output);
  options.addTo(flags);
  flags.add("--seed=S", "for random ops and inputs; 0 by default",
            options.seed);
  flags.add("--step=N", "for random ops; 0 by default", options.step);
}

void printOutput(const Tensor &tensor) {
  constexpr size_t kShown = 6;
  std::vector<std::string> values;
  for (size_t i = 0; i < std::min(tensor.size(), kShown); ++i)
    values.push_back(tensor.format(i));
  if (tensor.size() > kShown)
    values.emplace_back("...");
  outs() << formatv("{0}: {1}\n  values [{2}]\n  sha256 {3}\n", tensor.name,
                    formatType(tensor), join(values, ", "), tensor.digest());
}

Error save(StringRef path, ArrayRef<Tensor> tensors) {
  if (!path.ends_with(".npy"))
    return writeNpz(path, tensors);
  if (tensors.size() != 1)
    return userError("{0} can hold one output, but there are {1}: use .npz",
                     path, tensors.size());
  return writeNpy(path, tensors.front());
}

Error run(ArrayRef<std::string> arguments, Options &options) {
  if (Error error = onlyModel(arguments).moveInto(options.model))
    return error;
  if (Error error = options.bindSingleDims("a run"))
    return error;
  Expected<Job> job = Job::open(options);
  if (!job)
    return job.takeError();
  if (Error error = job->run())
    return error;
  for_each(job->outputs, printOutput);
  return options.output.empty() ? Error::success()
                                : save(options.output, job->outputs);
}

} // namespace

int main(int argc, char **argv) {
  // This is how the Python package reaches the reference interpreter.
  if (argc == 4 && StringRef(argv[1]) == "--serve")
    return serveExecutable(
        [&](const RunSettings &settings, std::unique_ptr<Executable> &model) {
          return openReference(argv[2], settings, model);
        });
  Tool tool{"dlc-run",
            "Usage: dlc-run MODEL [options]\n\n"
            "Runs an .onnx, .mlir or compiled .so model, and prints a few "
            "values and a\ndigest of each output.",
            "  dlc-run net.onnx --input x=photo.npy --output result.npz\n"};
  Options options;
  addFlags(tool.flags, options);
  return tool.main(argc, argv, [&](ArrayRef<std::string> arguments) {
    return run(arguments, options);
  });
}
