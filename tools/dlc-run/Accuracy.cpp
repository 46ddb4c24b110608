#include "Accuracy.h"

#include "dlc/Support/Error.h"

#include <cmath>

using namespace llvm;

namespace dlc {
namespace {

void printRow(StringRef relative, StringRef largest, StringRef differing,
              StringRef name) {
  outs() << formatv("{0,12} {1,12} {2,10}  {3}\n", relative, largest, differing,
                    name);
}

void printHeading(StringRef title) {
  outs() << title << '\n';
  printRow("relative L2", "largest", "differing", "tensor");
}

void printDistance(const HostTensor &actual, const HostTensor &expected) {
  double errorSquares = 0, squares = 0, largest = 0;
  size_t differing = 0, width = actual.elementBytes();
  for (size_t i = 0, count = actual.size(); i < count; ++i) {
    double a = actual.at(i), b = expected.at(i);
    if (std::isfinite(b))
      squares += b * b;
    // Bits also tell apart two zeros, and integers that round to one double.
    bool isSame = actual.type == expected.type
                      ? !memcmp(actual.data() + i * width,
                                expected.data() + i * width, width)
                      : a == b;
    if (isSame || (std::isnan(a) && std::isnan(b)))
      continue;
    ++differing;
    double error = std::isnan(a - b) ? INFINITY : std::abs(a - b);
    errorSquares += error * error;
    largest = std::max(largest, error);
  }
  double relative = errorSquares > 0 ? std::sqrt(errorSquares / squares) : 0;
  printRow(formatv("{0:e2}", relative).str(), formatv("{0:e2}", largest).str(),
           std::to_string(differing), actual.name);
}

Expected<Job> openAndRun(const JobOptions &options) {
  Expected<Job> job = Job::open(options);
  if (job)
    if (Error error = job->run())
      return error;
  return job;
}

} // namespace

Error printLayerErrors(JobOptions options) {
  if (options.isSharedObject())
    return userError("--layer-errors needs the source of {0}", options.model);
  options.graph.exposeEveryNode = true;
  Expected<Job> narrow = openAndRun(options);
  if (!narrow)
    return narrow.takeError();
  options.graph.widenToFloat64 = true;
  Expected<Job> wide = openAndRun(options);
  if (!wide)
    return wide.takeError();

  printHeading("error against float64:");
  // The nodes come after the model's own outputs, which should end the table.
  auto firstNode = find_if(narrow->outputs, [](const HostTensor &tensor) {
    return tensor.name.starts_with(kExposedNodePrefix);
  });
  std::rotate(narrow->outputs.begin(), firstNode, narrow->outputs.end());
  for (const HostTensor &actual : narrow->outputs)
    if (const HostTensor *expected = findNamed(wide->outputs, actual.name);
        expected && expected->shape == actual.shape)
      printDistance(actual, *expected);
  return Error::success();
}

Error compareOutputs(const Job &job, JobOptions options, StringRef otherModel) {
  std::string model = std::exchange(options.model, otherModel.str());
  options.feeds = job.inputs;
  options.graph.shapes.clear();
  options.graph.dims.clear();
  options.graph.ranges.clear();
  options.graph.bounds.clear();
  options.chosenSizes.clear();
  Expected<Job> other = openAndRun(options);
  if (!other)
    return other.takeError();
  if (other->outputs.size() != job.outputs.size())
    return userError("{0} has {1} outputs, but {2} has {3}", model,
                     job.outputs.size(), otherModel, other->outputs.size());
  for (auto [mine, theirs] : zip_equal(job.outputs, other->outputs))
    if (mine.shape != theirs.shape)
      return userError("output '{0}' is {1} in {2}, but {3} in {4}", mine.name,
                       formatType(mine), model, formatType(theirs), otherModel);
  printHeading(("distance from " + otherModel + ":").str());
  for (auto [mine, theirs] : zip_equal(job.outputs, other->outputs))
    printDistance(mine, theirs);
  return Error::success();
}

} // namespace dlc
