// A model that is ready to run, with its inputs and room for its outputs.
#ifndef DLC_RUN_JOB_H
#define DLC_RUN_JOB_H

#include "HostTensor.h"
#include "Tool.h"
#include "dlc/Codegen/Manifest.h"

namespace dlc {

template <typename Range> auto *findNamed(Range &range, llvm::StringRef name) {
  auto found =
      llvm::find_if(range, [&](auto &item) { return item.name == name; });
  return found == range.end() ? nullptr : &*found;
}

struct JobOptions : ModelFlags {
  std::string model;
  std::vector<HostTensor> feeds;
  bool randomInputs = false, checked = false;
  uint64_t seed = 0, step = 0, device = 0;

  bool isSharedObject() const;
};

class Job {
public:
  /// Compiles the model if the cache lacks it.
  static llvm::Expected<Job> open(JobOptions options);

  /// It compiles nothing.
  static llvm::Expected<std::vector<std::string>>
  inputNames(const JobOptions &options);

  llvm::Error run();

  using LaunchListener = std::function<void(size_t launch)>;
  llvm::Error runAndListen(const LaunchListener &afterLaunch);

  /// Passes on the value of each pinned op that a launch completes.
  using ValueListener = std::function<void(int64_t op, const HostTensor &)>;
  llvm::Error runAndObserve(const ValueListener &onValue);

  llvm::Expected<std::vector<Launch>> launches() const;
  const ModelDescription &description() const { return executable->describe(); }
  bool runsOnGpu() const { return variant.memory.device != 0; }
  bool runsInProcess() const { return isInProcess; }

  std::vector<HostTensor> inputs, outputs;
  uint64_t seed = 0, step = 0;

private:
  llvm::Error loadSharedObject(JobOptions options);
  llvm::Error loadSource(JobOptions options);
  Status load(const ModelLocation &location, const JobOptions &options);
  llvm::Error allocate(const JobOptions &options);
  llvm::Error run(Call call);

  std::string model;
  std::unique_ptr<Executable> executable;
  bool isInProcess = true;
  /// At the sizes of the inputs.
  VariantDescription variant;
};

} // namespace dlc

#endif // DLC_RUN_JOB_H
