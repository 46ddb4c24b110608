#include "Check.h"

#include "Record.h"
#include "dlc/Support/Error.h"

#include <set>

using namespace llvm;

namespace dlc {

static Expected<Record> record(const JobOptions &options,
                               bool observesOps = true) {
  Expected<Job> job = Job::open(options);
  if (!job)
    return job.takeError();
  return Record::make(*job, observesOps);
}

Error checkBits(JobOptions options) {
  if (options.target == kReferenceTarget)
    return userError("--check compares a target with the reference, so it "
                     "needs another --target");
  std::set<uint64_t> threadCounts = {1, 2, 3, 7};
  if (options.threads)
    threadCounts.insert(options.threads);
  // The limit is for the run that was asked for, which has been admitted.
  options.memoryLimit = 0;

  JobOptions baseline = options;
  baseline.target = kReferenceTarget;
  baseline.threads = 1;
  StringRef against = options.isSharedObject()
                          ? "a plain run (a compiled file has no reference)"
                          : "the reference";
  Expected<Record> expected = record(baseline);
  if (!expected)
    return expected.takeError();

  options.checked = true;
  size_t ops = 0;
  for (uint64_t threads : threadCounts) {
    options.threads = threads;
    // Only a run that nobody observes puts slices side by side.
    for (bool observesOps : {true, false}) {
      if (!observesOps && threads == 1)
        continue;
      Expected<Record> actual = record(options, observesOps);
      if (!actual)
        return actual.takeError();
      Expected<size_t> shared = compareRecords(*expected, *actual);
      if (!shared)
        return userError("check failed: {0} with --threads={1} disagrees with "
                         "{2}: {3}",
                         actual->target, threads, against,
                         toString(shared.takeError()));
      ops = std::max(ops, *shared);
    }
  }
  outs() << formatv("check passed: at {0} threads, {1} ops and every output "
                    "have the bits of {2}\n",
                    make_range(threadCounts.begin(), threadCounts.end()), ops,
                    against);
  return Error::success();
}

Error diffRecords(StringRef firstPath, StringRef secondPath) {
  Expected<Record> first = Record::read(firstPath);
  if (!first)
    return first.takeError();
  Expected<Record> second = Record::read(secondPath);
  if (!second)
    return second.takeError();
  std::string both = formatv("{0} ({1}) and {2} ({3})", firstPath,
                             first->target, secondPath, second->target);
  Expected<size_t> ops = compareRecords(*first, *second);
  if (!ops)
    return userError("{0} disagree: {1}", both, toString(ops.takeError()));
  outs() << formatv("{0} agree in the inputs, {1} ops and the outputs\n", both,
                    *ops);
  return Error::success();
}

} // namespace dlc
