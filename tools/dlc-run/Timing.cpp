#include "Timing.h"

#include "Peak.h"
#include "dlc/Support/Error.h"

using namespace llvm;

namespace dlc {
namespace {

using Clock = std::chrono::steady_clock;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// At least 3 runs and at most `limit`, and in between as many as take a
/// second.
Error repeat(int limit, function_ref<Error()> run) {
  Clock::time_point start = Clock::now();
  for (int runs = 0; runs < 3 || (runs < limit && secondsSince(start) < 1);
       ++runs)
    if (Error error = run())
      return error;
  return Error::success();
}

double median(std::vector<double> samples) {
  sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

std::string conditions(const Job &job) {
  int threads = job.description().threads;
  return formatv("{0}, {1} thread{2}{3}", job.description().target, threads,
                 threads == 1 ? "" : "s",
                 job.runsInProcess() ? "" : ", emulated");
}

/// The time at which a run began, and then that at which each launch ended.
using Timeline = std::vector<double>;

Error writeTrace(OutputSet &outputs, StringRef path, ArrayRef<Launch> launches,
                 ArrayRef<Timeline> runs) {
  json::Array events;
  auto add = [&](StringRef name, double start, double end, json::Object args) {
    events.push_back(json::Object{{"name", name},
                                  {"ph", "X"},
                                  {"pid", 1},
                                  {"tid", 1},
                                  {"ts", start * 1e6},
                                  {"dur", (end - start) * 1e6},
                                  {"args", std::move(args)}});
  };
  for (const Timeline &run : runs) {
    add("run", run.front(), run.back(), {});
    for (auto [i, launch] : enumerate(launches))
      if (launch.tasks != 0)
        add(launch.name, run[i], run[i + 1],
            launch.isExact ? json::Object{{"kernel", launch.kernel},
                                          {"flops", launch.flops},
                                          {"tasks", launch.tasks}}
                           : json::Object{{"kernel", launch.kernel}});
  }
  return outputs.write(path, [&](raw_ostream &out) {
    out << json::Value(json::Object{{"traceEvents", std::move(events)}});
  });
}

/// The time of a launch that `isShared` is part of that of the one before it.
void printProfile(ArrayRef<Launch> launches, ArrayRef<Timeline> runs,
                  const std::vector<bool> &isShared, double peak) {
  std::vector<double> seconds;
  double totalSeconds = 0, totalFlops = 0;
  for (auto [i, launch] : enumerate(launches)) {
    std::vector<double> samples;
    for (const Timeline &run : runs)
      samples.push_back(run[i + 1] - run[i]);
    totalSeconds += seconds.emplace_back(median(samples));
    totalFlops += static_cast<double>(launch.flops);
  }
  // No speed is shown where only the data knows how much was done.
  if (!all_of(launches, [](const Launch &each) { return each.isExact; }))
    totalFlops = 0;
  auto printRow = [&](auto... cells) {
    outs() << formatv("{0,10} {1,6} {2,8} {3,7} {4,6}  {5,-16} {6}\n",
                      cells...);
  };
  auto printTime = [&](double time, double flops, StringRef tasks,
                       StringRef kernel, StringRef node) {
    double speed = time > 0 ? flops / time : 0;
    printRow(formatv("{0:F3}", time * 1e3).str(),
             formatv("{0:P1}", time > 0 ? time / totalSeconds : 0).str(),
             speed > 0 ? formatv("{0:F1}", speed / 1e9).str() : "-",
             speed > 0 && peak > 0 ? formatv("{0:P0}", speed / peak).str()
                                   : "-",
             tasks, kernel, node);
  };
  printRow("ms", "share", "GFLOP/s", "of peak", "tasks", "kernel", "node");
  for (size_t first = 0, end; first < launches.size(); first = end) {
    // Threads report a loop of slices as its first launch.
    double time = 0, flops = 0;
    for (end = first; end == first || (end < launches.size() && isShared[end]);
         ++end) {
      time += seconds[end];
      flops +=
          launches[end].isExact ? static_cast<double>(launches[end].flops) : 0;
    }
    for (const Launch &launch : launches.slice(first, end - first)) {
      std::string tasks = launch.isExact ? std::to_string(launch.tasks) : "-";
      if (launch.tasks == 0)
        continue;
      if (time >= 0)
        printTime(std::exchange(time, -1), flops, tasks, launch.kernel,
                  launch.name);
      else
        printRow("^", "^", "^", "^", tasks, launch.kernel, launch.name);
    }
  }
  printTime(totalSeconds, totalFlops, "", "total", "");
}

} // namespace

Error benchmark(Job &job) {
  std::vector<double> seconds;
  Error error = repeat(100'000, [&] {
    Clock::time_point start = Clock::now();
    Error failure = job.run();
    seconds.push_back(secondsSince(start));
    return failure;
  });
  if (!error)
    outs() << formatv("benchmark ({0}): median {1:F3} ms, fastest {2:F3} ms, "
                      "slowest {3:F3} ms, {4} runs\n",
                      conditions(job), median(seconds) * 1e3,
                      *min_element(seconds) * 1e3, *max_element(seconds) * 1e3,
                      seconds.size());
  return error;
}

Error profile(Job &job, OutputSet &outputs, StringRef tracePath) {
  Expected<std::vector<Launch>> launches = job.launches();
  if (!launches)
    return launches.takeError();
  std::vector<Timeline> runs;
  std::vector<bool> isShared(launches->size());
  Clock::time_point start = Clock::now();
  if (Error error = repeat(50, [&] {
        Timeline &times = runs.emplace_back(launches->size() + 1);
        double latest = times[0] = secondsSince(start);
        // A launch that runs in slices is shown once, with the time of them
        // all.
        Error failure = job.runAndListen([&](size_t launch, bool isOfLoop) {
          for (int64_t next = 1;
               isOfLoop && next < (*launches)[launch].sideBySide &&
               launch + next < isShared.size();
               ++next)
            isShared[launch + next] = true;
          double now = secondsSince(start);
          times[launch + 1] += now - std::exchange(latest, now);
        });
        std::partial_sum(times.begin(), times.end(), times.begin());
        return failure;
      }))
    return error;

  const ModelDescription &model = job.description();
  outs() << formatv("profile ({0}): medians of {1} runs", conditions(job),
                    runs.size());
  double peak = 0;
  if (job.runsInProcess() && model.target != kReferenceTarget &&
      !job.runsOnGpu()) {
    peak = measurePeakFlops(
        model.threads, StringRef(model.target).split('+').first == "x86-64-v4");
    outs() << formatv("; measured f32 FMA peak {0:F1} GFLOP/s", peak / 1e9);
  }
  outs() << '\n';
  printProfile(*launches, runs, isShared, peak);
  return tracePath.empty() ? Error::success()
                           : writeTrace(outputs, tracePath, *launches, runs);
}

} // namespace dlc
