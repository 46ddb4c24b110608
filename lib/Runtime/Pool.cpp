// The thread pool. A model makes a hundred calls of a fraction of a millisecond
// each, so a call takes no lock and, while the workers spin, no system call.
//
// Each worker has a share: a contiguous range of the indices. It takes its own
// from the front, so that it meets the data it wrote in the layer before, and
// then takes from the back of the others. A call ends when its tasks are done,
// whoever did them, so a worker that is asleep or descheduled delays nothing.
#include "Pool.h"

#include "Heap.h"
#include "dlc/Runtime/Machine.h"
#include "dlc/Runtime/runtime.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>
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

/// A number that threads can wait on.
struct alignas(kCacheLine) Signal {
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

  /// Follows a sequentially consistent change of `value`.
  void wake() {
    if (sleepers)
      syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
};

class Pool;

struct alignas(kCacheLine) Worker {
  /// The unclaimed indices: the first in the low half, the end in the high.
  std::atomic<uint64_t> share{0};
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

class Pool {
public:
  dlc_thread_pool interface{};

  bool initialize(int threads, bool crowds) {
    mayCrowd = crowds;
    interface = {threads, this,
                 [](void *self, int64_t count, dlc_task task, void *closure) {
                   static_cast<Pool *>(self)->parallelFor(count, task, closure);
                 }};
    return workers.reserve(threads);
  }

  ~Pool() {
    if (startedAtFork != forkCount)
      return;
    stopping = true;
    ++calls.value;
    calls.wake();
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
      work(0);
      unfinished.await(oversubscribed, [](uint32_t left) { return !left; });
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
                      : std::min(interface.threads, allowedCpus());
    oversubscribed = active > dlc_default_threads();
    calls.sleepers = unfinished.sleepers = 0;
    for (int worker = 0; worker < active; ++worker) {
      workers[worker].share = 0;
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
  }

  static void *serve(void *argument) {
    auto *self = static_cast<Worker *>(argument);
    Pool &pool = *self->pool;
    pthread_setname_np(pthread_self(), "dlc-worker");
    uint32_t served = pool.calls.value;
    while (!pool.stopping) {
      pool.work(static_cast<int>(self - pool.workers.data()));
      served = pool.calls.await(pool.oversubscribed, [&](uint32_t latest) {
        return latest != served;
      });
    }
    return nullptr;
  }

  void distribute(uint64_t count) {
    unfinished.value.store(count, std::memory_order_relaxed);
    uint64_t threads = active, first = 0;
    for (uint64_t worker = 0; worker < threads; ++worker) {
      // Rounding up gives the caller, who is awake, the first task.
      uint64_t end = ((worker + 1) * count + threads - 1) / threads;
      workers[worker].share.store(end << 32 | first, std::memory_order_release);
      first = end;
    }
    ++calls.value;
    calls.wake();
  }

  /// A late worker may be here during any later call. That is harmless: it
  /// reads `call` only after a claim, and a call outlives its claimed tasks.
  void work(int self) {
    for (int offset = 0; offset < active; ++offset) {
      Worker &victim = workers[(self + offset) % active];
      uint32_t done = 0;
      for (uint32_t index; victim.claim(offset == 0, index); ++done)
        call.task(call.closure, call.base + index, self);
      if (done && (unfinished.value -= done) == 0)
        return unfinished.wake();
    }
  }

  Array<Worker> workers;
  /// The workers that get a share, and those that have a thread.
  int active = 0, running = 0;
  uint32_t startedAtFork = 0;
  bool mayCrowd = false, oversubscribed = false;
  std::atomic<bool> stopping{false};

  alignas(kCacheLine) std::atomic<uint32_t> owner{0};
  struct {
    dlc_task task;
    void *closure;
    int64_t base;
  } call{};
  Signal calls, unfinished;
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
