// The thread pool. A model makes a hundred calls of a fraction of a millisecond
// each, so a call takes no lock and, while the workers spin, no system call.
//
// Each worker has a share: a contiguous range of the indices. It takes its own
// from the front, so that it meets the data it wrote in the layer before, and
// then takes from the back of its neighbours'. The caller goes on to all the
// others. A call ends when its tasks are done, whoever did them, so a worker
// that is asleep or descheduled delays nothing.
//
// Workers come in teams, which count their tasks and are woken by their first.
// So no cache line is written by all threads, and none wakes them all.
#include "Pool.h"

#include "Heap.h"
#include "dlc/Runtime/Machine.h"
#include "dlc/Runtime/runtime.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace dlc::runtime {
namespace {

/// Long enough to span the wait for another worker's last task.
constexpr int64_t kSpinNanoseconds = 400'000;
/// Below the size of a huge page, so that a stack costs what it uses.
constexpr size_t kStackBytes = 1 << 20;
/// Adjacent cache lines are fetched in pairs.
constexpr size_t kCacheLine = 128;
/// The cores that share a last-level cache on AMD's CPUs. A power of two.
constexpr int kTeamSize = 8;

/// Threads do not survive a fork, which a pool notices by this count.
std::atomic<uint32_t> forkCount{0};

[[gnu::constructor]] void countForks() {
  pthread_atfork(nullptr, nullptr, [] { ++forkCount; });
}

int64_t nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb" ::: "memory");
#endif
}

/// A number that one thread can wait on.
struct Signal {
  std::atomic<uint32_t> value{0}, sleepers{0};

  /// Spins and then sleeps until `isReady(value)`, and returns that value.
  template <typename Predicate> uint32_t await(bool yields, Predicate isReady) {
    int64_t deadline = 0;
    for (uint32_t spins = 1;; ++spins) {
      uint32_t seen = value.load(std::memory_order_acquire);
      if (isReady(seen))
        return seen;
      if (yields)
        sched_yield();
      else
        relax();
      if (!yields && spins % 32)
        continue;
      int64_t now = nanoseconds();
      if (!deadline)
        deadline = now + kSpinNanoseconds;
      if (now < deadline)
        continue;
      ++sleepers;
      syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr);
      --sleepers;
      deadline = 0;
    }
  }

  /// Follows a change of `value` that is sequentially consistent or fenced.
  void wake() {
    if (sleepers)
      syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, 1);
  }
};

class Pool;

struct alignas(kCacheLine) Worker {
  /// The unclaimed indices: the first in the low half, the end in the high.
  std::atomic<uint64_t> share{0};
  /// The number of the last call that gave it a share.
  Signal calls;
  Pool *pool = nullptr;
  pthread_t thread{};

  bool claim(bool fromFront, uint32_t &index) {
    uint64_t range = share.load(std::memory_order_relaxed);
    for (;;) {
      uint32_t first = range, end = range >> 32;
      if (first == end)
        return false;
      index = fromFront ? first : end - 1;
      if (share.compare_exchange_weak(
              range, fromFront ? range + 1 : range - (uint64_t{1} << 32),
              std::memory_order_acquire, std::memory_order_relaxed))
        return true;
    }
  }
};

struct alignas(kCacheLine) Team {
  /// The tasks of its members' shares.
  std::atomic<uint32_t> unfinished{0};
};

int teamsOf(int workers) { return (workers + kTeamSize - 1) / kTeamSize; }

class Pool {
public:
  dlc_thread_pool interface{};

  bool initialize(int threads, bool crowds) {
    mayCrowd = crowds;
    interface = {threads, this,
                 [](void *self, int64_t count, dlc_task task, void *closure) {
                   static_cast<Pool *>(self)->parallelFor(count, task, closure);
                 }};
    const char *pin = getenv("DLC_PIN_THREADS");
    pins = pin && !strcmp(pin, "1");
    return workers.reserve(threads) && teams.reserve(teamsOf(threads)) &&
           (!pins || cpus.reserve(threads));
  }

  ~Pool() {
    if (startedAtFork != forkCount)
      return;
    stopping = true;
    for (int worker = 1; worker < running; ++worker) {
      ++workers[worker].calls.value;
      workers[worker].calls.wake();
    }
    for (int worker = 1; worker < running; ++worker)
      pthread_join(workers[worker].thread, nullptr);
  }

private:
  void parallelFor(int64_t count, dlc_task task, void *closure) {
    if (count < 2 || interface.threads == 1 || !acquire()) {
      for (int64_t index = 0; index < count; ++index)
        task(closure, index, 0);
      return;
    }
    if (!running || startedAtFork != forkCount)
      start();
    for (int64_t base = 0; base < count; base += INT32_MAX) {
      call = {task, closure, base};
      distribute(std::min<int64_t>(count - base, INT32_MAX));
      workNearby(0, callNumber);
      workAnywhere();
      busyTeams.await(oversubscribed, [](uint32_t left) { return !left; });
    }
    owner.store(0, std::memory_order_release);
  }

  /// An owner from before a fork does not exist in this process.
  bool acquire() {
    uint32_t mine = forkCount.load(std::memory_order_relaxed) + 1;
    return owner.exchange(mine, std::memory_order_acquire) != mine;
  }

  /// If the system refuses a thread, the others take over its share.
  void start() {
    startedAtFork = forkCount;
    // Threads that took turns on a CPU would only hold up each other's tasks.
    active = mayCrowd ? interface.threads
                      : std::min(interface.threads, CpuMask::allowed().count());
    oversubscribed = active > dlc_default_threads();
    busyTeams.sleepers = callNumber = 0;
    for (int worker = 0; worker < active; ++worker) {
      workers[worker].share = 0;
      workers[worker].calls.value = workers[worker].calls.sleepers = 0;
      workers[worker].pool = this;
    }
    // The host's signal handlers expect the host's threads.
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE})
      sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    for (running = 1; running < active; ++running)
      if (pthread_create(&workers[running].thread, &attributes, serve,
                         &workers[running]))
        break;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    if (pins)
      pinWorkers();
  }

  /// The first CPU is left to the caller, whose thread is not the pool's.
  void pinWorkers() {
    int count = spreadOverCores(CpuMask::allowed(), cpus.data(), running);
    for (int worker = 1; worker < count; ++worker) {
      CpuMask one;
      one.add(cpus[worker]);
      pthread_setaffinity_np(workers[worker].thread, sizeof one.sets, one.sets);
    }
  }

  static void *serve(void *argument) {
    auto *self = static_cast<Worker *>(argument);
    Pool &pool = *self->pool;
    pthread_setname_np(pthread_self(), "dlc-worker");
    int number = static_cast<int>(self - pool.workers.data());
    for (uint32_t served = 0;;) {
      served = self->calls.await(pool.oversubscribed, [&](uint32_t latest) {
        return latest != served;
      });
      if (pool.stopping)
        return nullptr;
      if (number % kTeamSize == 0)
        pool.wakeTeam(number);
      pool.workNearby(number, served);
    }
  }

  void distribute(uint64_t count) {
    int needed = static_cast<int>(std::min<uint64_t>(count, active));
    // Rounding up gives the caller, who is awake, the largest share.
    auto startOf = [&](int worker) {
      return (std::min(worker, needed) * count + needed - 1) / needed;
    };
    busyTeams.value.store(teamsOf(needed), std::memory_order_relaxed);
    for (int first = 0; first < needed; first += kTeamSize)
      teams[first / kTeamSize].unfinished.store(startOf(first + kTeamSize) -
                                                    startOf(first),
                                                std::memory_order_relaxed);
    ++callNumber;
    // Downwards, so that the first of a team finds its members called.
    for (int worker = needed; worker-- > 0;) {
      workers[worker].share.store(startOf(worker + 1) << 32 | startOf(worker),
                                  std::memory_order_release);
      workers[worker].calls.value.store(callNumber, std::memory_order_release);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (int first = kTeamSize; first < needed; first += kTeamSize)
      workers[first].calls.wake();
    wakeTeam(0);
  }

  void wakeTeam(int first) {
    uint32_t latest = workers[first].calls.value;
    for (int member = first + 1; member < std::min(first + kTeamSize, active);
         ++member)
      if (workers[member].calls.value == latest)
        workers[member].calls.wake();
  }

  /// Its own share, its team's, and then one in each team that is 1, 2, 4, ...
  /// away. A new call sends it back to its own.
  void workNearby(int self, uint32_t served) {
    for (int distance = 0; distance < 2 * active;
         distance += distance < kTeamSize ? 1 : distance) {
      if (workers[self].calls.value.load(std::memory_order_relaxed) != served)
        return;
      if ((self ^ distance) < active)
        workOn(self ^ distance, self);
    }
  }

  void workAnywhere() {
    for (int first = kTeamSize; first < active; first += kTeamSize)
      if (teams[first / kTeamSize].unfinished.load(std::memory_order_relaxed))
        for (int member = std::min(first + kTeamSize, active); member > first;)
          workOn(--member, 0);
  }

  /// A late worker may be here during any later call. That is harmless: it
  /// reads `call` only after a claim, and a call outlives its claimed tasks.
  void workOn(int holder, int self) {
    uint32_t done = 0;
    for (uint32_t index; workers[holder].claim(holder == self, index); ++done)
      call.task(call.closure, call.base + index, self);
    if (done && (teams[holder / kTeamSize].unfinished -= done) == 0 &&
        --busyTeams.value == 0)
      busyTeams.wake();
  }

  Array<Worker> workers;
  Array<Team> teams;
  Array<int> cpus;
  /// The workers that get a share, and those that have a thread.
  int active = 0, running = 0;
  uint32_t startedAtFork = 0;
  bool mayCrowd = false, oversubscribed = false, pins = false;
  std::atomic<bool> stopping{false};

  alignas(kCacheLine) std::atomic<uint32_t> owner{0};
  uint32_t callNumber = 0;
  alignas(kCacheLine) struct {
    dlc_task task;
    void *closure;
    int64_t base;
  } call{};
  alignas(kCacheLine) Signal busyTeams;
};

} // namespace
} // namespace dlc::runtime

using namespace dlc::runtime;

dlc_status dlc::runtime::createPool(int threads, bool mayCrowd,
                                    dlc_thread_pool **pool) {
  if (!pool || threads < 0 || threads > DLC_MAX_THREADS)
    return DLC_BAD_ARGUMENT;
  Pool *created = create<Pool>();
  if (!created || !created->initialize(
                      threads ? threads : dlc_default_threads(), mayCrowd)) {
    destroy(created);
    return DLC_OUT_OF_MEMORY;
  }
  *pool = &created->interface;
  return DLC_OK;
}

dlc_status dlc_pool_create(int threads, dlc_thread_pool **pool) {
  return createPool(threads, /*mayCrowd=*/false, pool);
}

void dlc_pool_destroy(dlc_thread_pool *pool) {
  if (pool)
    destroy(static_cast<Pool *>(pool->self));
}
