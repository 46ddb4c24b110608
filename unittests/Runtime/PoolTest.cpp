#include "Pool.h"
#include "Fixture.h"
#include "dlc/Runtime/Machine.h"

#include <atomic>
#include <latch>
#include <set>

using dlc::runtime::CpuMask;

namespace {

struct Pool {
  explicit Pool(int threads, bool mayCrowd = true) {
    EXPECT_EQ(dlc::runtime::createPool(threads, mayCrowd, &pool), DLC_OK);
  }
  ~Pool() { dlc_pool_destroy(pool); }

  template <typename Body> void forEach(int64_t count, Body body) {
    pool->parallel_for(
        pool->self, count,
        [](void *closure, int64_t index, int worker) {
          (*static_cast<Body *>(closure))(index, worker);
        },
        &body);
  }

  /// The plain counters let the thread sanitizer judge the pool's ordering, and
  /// its promise that no worker runs two tasks at once.
  bool runsEachTaskOnce(int64_t count) {
    std::vector<int> runs(count), perWorker(pool->threads);
    forEach(count, [&](int64_t index, int worker) {
      ++runs[index];
      ++perWorker.at(worker);
    });
    return runs == std::vector(count, 1) &&
           std::reduce(perWorker.begin(), perWorker.end()) == count;
  }

  /// Returns only if every thread takes part, and says who did each task.
  std::vector<int> meet() { return meet(pool->threads); }

  std::vector<int> meet(int threads) {
    std::latch everyone(threads);
    std::vector<int> workers(threads);
    forEach(threads, [&](int64_t index, int worker) {
      workers[index] = worker;
      everyone.arrive_and_wait();
    });
    return workers;
  }

  dlc_thread_pool *pool = nullptr;
};

/// The scheduler's state letter of each worker in this process.
std::string workerStates() {
  std::string states;
  for (const auto &task :
       std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id, name, state;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    if (name == "(dlc-worker)")
      states += state;
  }
  return states;
}

void awaitWorkerStates(const std::string &states) {
  while (workerStates() != states)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// How often each worker has slept.
std::set<std::string> sleepCounts() {
  std::set<std::string> counts;
  for (const auto &task :
       std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string name, line;
    std::getline(status, name);
    while (name.ends_with("dlc-worker") && std::getline(status, line))
      if (line.starts_with("voluntary_ctxt_switches"))
        counts.insert(task.path().string() + line);
  }
  return counts;
}

TEST(Pool, RunsEachTaskOnce) {
  for (int threads : {1, 2, 3, 7, 9, 16, 37}) {
    Pool pool(threads);
    for (int round = 0; round < 20; ++round)
      for (int64_t count : {0, 1, 2, 3, 15, 16, 17, 1000})
        ASSERT_TRUE(pool.runsEachTaskOnce(count)) << threads << " " << count;
  }
}

TEST(Pool, StartsNoMoreThreadsThanThereAreCpus) {
  int cpus = CpuMask::allowed().count();
  Pool pool(std::min<int>(4 * cpus, DLC_MAX_THREADS), /*mayCrowd=*/false);
  EXPECT_TRUE(pool.runsEachTaskOnce(1000));
  awaitWorkerStates(std::string(cpus - 1, 'S'));
  EXPECT_EQ(std::ssize(workerStates()), cpus - 1);
}

TEST(Pool, EachWorkerStartsWithItsOwnShare) {
  EXPECT_EQ(Pool(4).meet(), (std::vector{0, 1, 2, 3}));
}

TEST(Pool, TakesOverTheShareOfAStuckWorker) {
  std::latch rest(99);
  std::atomic<int> done = 0;
  Pool(2).forEach(100, [&](int64_t index, int) {
    index == 0 ? rest.wait() : rest.count_down();
    ++done;
  });
  EXPECT_EQ(done, 100);
}

TEST(Pool, SleepsWhenIdleAndWakesAgain) {
  {
    Pool pool(3);
    pool.meet();
    awaitWorkerStates("SS");
    EXPECT_EQ(pool.meet(), (std::vector{0, 1, 2}));
  }
  awaitWorkerStates("");
}

TEST(Pool, WakesOnlyTheWorkersThatACallNeeds) {
  Pool pool(20);
  pool.meet();
  for (int tasks : {3, 11, 20}) {
    awaitWorkerStates(std::string(19, 'S'));
    std::set<std::string> undisturbed = sleepCounts();
    pool.meet(tasks);
    awaitWorkerStates(std::string(19, 'S'));
    std::set<std::string> after = sleepCounts();
    std::erase_if(undisturbed,
                  [&](const auto &each) { return !after.contains(each); });
    EXPECT_EQ(std::ssize(undisturbed), 20 - tasks);
  }
}

TEST(Pool, FinishesTheSharesOfStuckWorkersInEveryTeam) {
  constexpr int kThreads = 27, kTasks = 10 * kThreads;
  std::atomic<int> begun = 0, byCaller = 0;
  Pool(kThreads).forEach(kTasks, [&](int64_t, int worker) {
    ++begun;
    byCaller += worker == 0;
    while (worker != 0 && begun != kTasks)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  EXPECT_GT(byCaller, kTasks - kThreads);
}

TEST(Pool, PinsItsWorkersOnlyWhenAskedAndNeverTheCaller) {
  int cpus = CpuMask::allowed().count();
  if (cpus < 2)
    GTEST_SKIP() << "one CPU";
  auto cpusOfEach = [](const char *setting) {
    setenv("DLC_PIN_THREADS", setting, 1);
    Pool pool(2);
    unsetenv("DLC_PIN_THREADS");
    std::latch both(2);
    std::vector<int> counts(2);
    pool.forEach(2, [&](int64_t, int worker) {
      both.arrive_and_wait();
      counts[worker] = CpuMask::allowed().count();
    });
    return counts;
  };
  EXPECT_EQ(cpusOfEach("0"), (std::vector{cpus, cpus}));
  EXPECT_EQ(cpusOfEach("1"), (std::vector{cpus, 1}));
}

TEST(Pool, ServesCallersThatOverlapOrNest) {
  Pool pool(3);
  std::vector<std::jthread> callers;
  for (int i = 0; i < 3; ++i)
    callers.emplace_back([&] {
      for (int round = 0; round < 100; ++round)
        pool.forEach(
            4, [&](int64_t, int) { EXPECT_TRUE(pool.runsEachTaskOnce(9)); });
    });
}

TEST(Pool, WorksInTheChildOfAFork) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "the thread sanitizer cannot start threads after a fork";
#endif
  Pool pool(3);
  pool.meet();
  EXPECT_EXIT(_exit(pool.meet() == std::vector({0, 1, 2}) ? 0 : 1),
              testing::ExitedWithCode(0), "");
  EXPECT_TRUE(pool.runsEachTaskOnce(100));
}

TEST(Pool, CanBeDestroyedInTheChildOfAFork) {
  Pool pool(3);
  pool.meet();
  EXPECT_EXIT((dlc_pool_destroy(pool.pool), _exit(0)),
              testing::ExitedWithCode(0), "");
}

} // namespace
