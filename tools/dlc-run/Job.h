// A model that is ready to run, with its inputs and room for its outputs.
#ifndef DLC_RUN_JOB_H
#define DLC_RUN_JOB_H

#include "HostTensor.h"
#include "Tool.h"
#include "dlc/Codegen/Manifest.h"
#include "dlc/Execution/BoundSearch.h"

namespace dlc {

template <typename Range> auto *findNamed(Range &range, llvm::StringRef name) {
  auto found =
      llvm::find_if(range, [&](auto &item) { return item.name == name; });
  return found == range.end() ? nullptr : &*found;
}

struct JobOptions : ModelFlags {
  std::string model;
  std::vector<HostTensor> feeds;
  /// What an earlier run left in `stateFile`, or nothing at first.
  std::vector<HostTensor> state;
  std::string stateFile;
  bool randomInputs = false, checked = false;
  /// Whether a bound has passed what code is usually compiled for.
  bool widensBounds = false;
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

  /// The first run grows the bounds as the data needs, and gives the outputs
  /// their real shapes.
  llvm::Error run();

  /// With `isOfLoop`, slices of the loop that `launch` begins ran side by side.
  using LaunchListener = std::function<void(size_t launch, bool isOfLoop)>;
  llvm::Error runAndListen(const LaunchListener &afterLaunch);

  /// Passes on the value of each pinned op that a launch completes.
  using ValueListener = std::function<void(int64_t op, const HostTensor &)>;
  llvm::Error runAndObserve(const ValueListener &onValue);

  llvm::Expected<std::vector<Launch>> launches() const;
  const ModelDescription &description() const { return executable->describe(); }
  bool runsOnGpu() const { return variant.memory.device != 0; }
  bool runsInProcess() const { return isInProcess; }

  /// The outputs but for the state.
  llvm::ArrayRef<HostTensor> results() const {
    return llvm::ArrayRef(outputs).drop_back(description().stateCount);
  }
  /// The state after the run, under the names of its inputs.
  std::vector<HostTensor> nextState() const;

  /// Each ends with the state, so every run begins from the same.
  std::vector<HostTensor> inputs, outputs;
  uint64_t seed = 0, step = 0;

private:
  llvm::Error loadSharedObject(JobOptions options);
  llvm::Error loadSource(JobOptions options);
  Status load(const ModelLocation &location, const JobOptions &options);
  llvm::Error allocate(const JobOptions &options);
  llvm::Error addState(const JobOptions &options);
  void allocateOutputs();
  Status attempt(Call call, Outcome &outcome);
  llvm::Error run(const Call &call);
  llvm::Error settleBounds();
  /// Whether code for a wider range of that bound would help.
  bool canWiden(const Outcome &outcome) const;

  std::string model;
  JobOptions given;
  std::unique_ptr<Executable> executable;
  bool isInProcess = true;
  /// At the sizes of the inputs.
  VariantDescription variant;
  /// Set until a run has shown that the bounds suffice.
  std::unique_ptr<BoundSearch> search;
};

} // namespace dlc

#endif // DLC_RUN_JOB_H
