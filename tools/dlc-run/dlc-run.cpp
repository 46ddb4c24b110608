// Runs a model, and reports on its results.
#include "Accuracy.h"
#include "Check.h"
#include "Feeds.h"
#include "Npy.h"
#include "Record.h"
#include "Timing.h"
#include "dlc/Driver/ModelFiles.h"
#include "dlc/Driver/ReferenceExecutable.h"
#include "dlc/Runtime/runtime.h"
#include "dlc/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace dlc;
using namespace llvm;

namespace {

struct Options : JobOptions {
  FeedFiles feedFiles;
  std::string output, trace, record, otherModel;
  bool benchmarks = false, profiles = false, checks = false, diffs = false,
       showsLayerErrors = false, listsDevices = false, namesDevice = false;
};

void addFlags(Flags &flags, Options &options) {
  flags.add("--input NAME=FILE.npy", "the value of an input",
            [&](StringRef text) -> Error {
              options.feedFiles.bindings.push_back(text.str());
              return splitBinding(text).takeError();
            });
  flags.add("--inputs FILE.npz", "values of inputs, by name",
            [&](StringRef path) {
              options.feedFiles.archives.push_back(path.str());
              return Error::success();
            });
  flags.add("--random-inputs", "draw the other inputs from the seed",
            options.randomInputs);
  flags.add("--output FILE.npz", "save the outputs; FILE.npy saves an only one",
            options.output);
  options.addTo(flags);
  flags.add(
      "--state-file FILE.npz",
      "go on from this state, if the file exists,\nand save the next one there",
      options.stateFile);
  flags.add(
      "--device=N", "the GPU for sm_80 and sm_90; 0 by default",
      [&](StringRef text) -> Error {
        options.namesDevice = true;
        if (text.getAsInteger(10, options.device) || options.device > INT32_MAX)
          return userError("expected a number that --list-devices prints");
        return Error::success();
      });
  flags.add("--list-devices", "print the GPUs that can be used",
            options.listsDevices);
  flags.add("--seed=S", "for random ops and inputs; 0 by default",
            options.seed);
  flags.add("--step=N", "for random ops; 0 by default", options.step);
  flags.add("--benchmark", "time the model", options.benchmarks);
  flags.add("--profile[=FILE.json]",
            "time each kernel; the file is for Perfetto", [&](StringRef path) {
              options.profiles = true;
              options.trace = path;
              return Error::success();
            });
  flags.add("--check",
            "compare several thread counts with the\nreference, and name the "
            "first op that differs",
            options.checks);
  flags.add("--record FILE.json", "save a digest of each op", options.record);
  flags.add(
      "--diff",
      "take two records in place of MODEL, and name\nthe first op that differs",
      options.diffs);
  flags.add("--dump NODE", "make a node's value the output node:NODE",
            [&](StringRef node) {
              options.graph.exposedNodes.insert(node.str());
              return Error::success();
            });
  flags.add("--layer-errors", "print each node's error against float64",
            options.showsLayerErrors);
  flags.add("--compare OTHER", "print how far another model's outputs are",
            options.otherModel);
}

void printOutput(const HostTensor &tensor) {
  constexpr size_t kShown = 6;
  std::vector<std::string> values;
  for (size_t i = 0; i < std::min(tensor.size(), kShown); ++i)
    values.push_back(tensor.format(i));
  if (tensor.size() > kShown)
    values.emplace_back("...");
  outs() << formatv("{0}: {1}\n  values [{2}]\n  sha256 {3}\n", tensor.name,
                    formatType(tensor), join(values, ", "), tensor.digest());
}

Error save(OutputSet &outputs, StringRef path, ArrayRef<HostTensor> tensors) {
  if (!hasExtension(path, ".npy"))
    return writeNpz(outputs, path, tensors);
  if (tensors.size() != 1)
    return userError("{0} can hold one output, but there are {1}: use .npz",
                     path, tensors.size());
  return writeNpy(outputs, path, tensors.front());
}

Error runOnce(Job &job, OutputSet &outputs, StringRef recordPath) {
  if (recordPath.empty())
    return job.run();
  Expected<Record> record = Record::make(job);
  if (!record)
    return record.takeError();
  return outputs.write(recordPath,
                       [&](raw_ostream &out) { record->print(out); });
}

Error report(Job &job, OutputSet &outputs, const Options &options) {
  for_each(job.results(), printOutput);
  outs().flush();
  const std::pair<bool, std::function<Error()>> steps[] = {
      {!options.output.empty(),
       [&] { return save(outputs, options.output, job.results()); }},
      {!options.stateFile.empty(),
       [&] { return writeNpz(outputs, options.stateFile, job.nextState()); }},
      {options.benchmarks, [&] { return benchmark(job); }},
      {options.profiles, [&] { return profile(job, outputs, options.trace); }},
      // A comparison that fails is when the files are needed most.
      {true, [&] { return outputs.commit(); }},
      {!options.otherModel.empty(),
       [&] { return compareOutputs(job, options, options.otherModel); }},
      {options.showsLayerErrors, [&] { return printLayerErrors(options); }},
      {options.checks, [&] { return checkBits(options); }}};
  for (const auto &[isWanted, step] : steps)
    if (Error error = isWanted ? step() : Error::success())
      return error;
  return Error::success();
}

Error listDevices() {
  dlc_context *context = nullptr;
  if (dlc_status status = dlc_context_create(nullptr, &context))
    return userError("{0}", dlc_status_text(status));
  std::unique_ptr<dlc_context, void (*)(dlc_context *)> owner(
      context, dlc_context_destroy);
  int count = 0;
  dlc_status status = dlc_device_count(context, &count);
  for (int index = 0; status == DLC_OK && index < count; ++index) {
    dlc_device_info gpu{sizeof gpu};
    status = dlc_device_describe(context, index, &gpu);
    if (status == DLC_OK)
      outs() << formatv("{0}: {1}, sm_{2}, {3} MiB\n", index, gpu.name,
                        gpu.capability, gpu.memory_bytes >> 20);
  }
  return status == DLC_OK ? Error::success()
                          : userError("{0}", dlc_context_error(context));
}

Error claimOutputs(const Options &options, OutputSet &outputs) {
  std::vector<std::string> paths = {options.output, options.record,
                                    options.trace, options.stateFile};
  erase(paths, "");
  for (const std::string &model : {options.model, options.otherModel})
    if (Error error = protectModel(outputs, model, paths))
      return error;
  for (const std::string &path : paths)
    if (Error error = outputs.claim(path))
      return error;
  return Error::success();
}

Error run(ArrayRef<std::string> arguments, Options &options) {
  if (options.listsDevices)
    return arguments.empty() ? listDevices()
                             : userError("--list-devices takes no model");
  if (options.diffs)
    return arguments.size() == 2
               ? diffRecords(arguments[0], arguments[1])
               : userError("--diff takes two files that --record wrote");
  if (Error error = onlyModel(arguments).moveInto(options.model))
    return error;
  if (Error error = options.bindSingleDims("a run"))
    return error;
  OutputSet outputs;
  if (Error error = options.feedFiles.read(options, outputs))
    return error;
  if (Error error = claimOutputs(options, outputs))
    return error;
  if (sys::fs::exists(options.stateFile))
    if (Error error = readNpz(options.stateFile).moveInto(options.state))
      return error;
  Expected<Job> job = Job::open(options);
  if (!job)
    return job.takeError();
  // What comes from the cache has had its hash checked there.
  for (const std::string &path : {options.model, options.otherModel})
    if (options.checks && isSharedObjectFile(path))
      if (Error error = verifyWeights(path))
        return userError("check failed: {0}", toString(std::move(error)));
  if (options.namesDevice && !job->runsOnGpu())
    return userError("--device chooses a GPU, but the target is {0}",
                     job->description().target);
  if (Error error = runOnce(*job, outputs, options.record))
    return error;
  return report(*job, outputs, options);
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
            "  dlc-run net.onnx --input x=photo.npy --output result.npz\n"
            "  dlc-run net.onnx --random-inputs --dim batch=8 --benchmark\n"
            "  dlc-run net.onnx --inputs feeds.npz --profile=trace.json\n"
            "  dlc-run net.onnx --random-inputs --target=aarch64-sve --check\n"
            "  dlc-run net.onnx --inputs feeds.npz --record here.json\n"
            "  dlc-run --diff here.json there.json\n"};
  Options options;
  addFlags(tool.flags, options);
  return tool.main(argc, argv, [&](ArrayRef<std::string> arguments) {
    return run(arguments, options);
  });
}
