#include "Peak.h"

#include "dlc/Runtime/runtime.h"

#include <algorithm>
#include <chrono>

#ifdef __x86_64__
#define DLC_FMA "vfmadd231ps %0, %0, %0"
#define DLC_VECTOR_REGISTER "+v"
#else
#define DLC_FMA "fmla %0.4s, %0.4s, %0.4s"
#define DLC_VECTOR_REGISTER "+w"
#endif

// Each of CHAINS registers is a chain of its own, and there are enough to cover
// the instruction's latency on every port. Returns the operations done.
#define DLC_DEFINE_PROBE(NAME, LANES, CHAINS)                                  \
  static double NAME() {                                                       \
    using Vector [[gnu::vector_size(4 * (LANES))]] = float;                    \
    constexpr int kSteps = 1 << 18;                                            \
    Vector sums[CHAINS] = {};                                                  \
    for (int step = 0; step < kSteps; ++step) {                                \
      _Pragma("GCC unroll 32") for (int i = 0; i < (CHAINS);                   \
                                    ++i) asm volatile(DLC_FMA :                \
                                                      DLC_VECTOR_REGISTER(     \
                                                          sums[i]));           \
    }                                                                          \
    return 2.0 * kSteps * (CHAINS) * (LANES);                                  \
  }

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] DLC_DEFINE_PROBE(probe, 8, 14)
    [[gnu::target("avx512f")]] DLC_DEFINE_PROBE(wideProbe, 16, 24)
#else
DLC_DEFINE_PROBE(probe, 4, 24)
constexpr auto wideProbe = probe;
#endif

        double dlc::measurePeakFlops(int threads, bool useAvx512) {
  dlc_thread_pool *pool = nullptr;
  if (dlc_pool_create(threads, &pool))
    return 0;
  double (*chosen)() = useAvx512 ? wideProbe : probe;
  double flopsPerTask = chosen(), peak = 0;
  // Anything else on the machine only slows a trial, so the best one counts.
  for (int trial = 0; trial < 40; ++trial) {
    int tasks = 8 * threads;
    auto start = std::chrono::steady_clock::now();
    pool->parallel_for(
        pool->self, tasks,
        [](void *closure, int64_t, int) {
          (*static_cast<decltype(chosen) *>(closure))();
        },
        &chosen);
    std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    peak = std::max(peak, tasks * flopsPerTask / time.count());
  }
  dlc_pool_destroy(pool);
  return peak;
}
