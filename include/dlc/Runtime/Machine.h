// How many CPUs and how much memory this process may use.
#ifndef DLC_RUNTIME_MACHINE_H
#define DLC_RUNTIME_MACHINE_H

#include "dlc/Runtime/Message.h"

#include <sched.h>

namespace dlc::runtime {

constexpr uint64_t kUnlimited = UINT64_MAX;

struct CpuMask {
  /// The most that Linux can be built for.
  static constexpr int kCpus = 8192;
  cpu_set_t sets[kCpus / CPU_SETSIZE] = {};

  /// The calling thread's affinity mask, or CPU 0 if it cannot be read.
  static CpuMask allowed();

  void add(int cpu) { CPU_SET_S(cpu, sizeof sets, sets); }
  bool has(int cpu) const { return CPU_ISSET_S(cpu, sizeof sets, sets); }
  int count() const { return CPU_COUNT_S(sizeof sets, sets); }
};

/// Lists up to `most` CPUs of `mask`, one of each core before any second one,
/// and returns how many. `root` is where `/sys` is looked for.
int spreadOverCores(const CpuMask &mask, int *cpus, int most,
                    const char *root = "");

struct CgroupLimits {
  /// The quota, rounded up to whole CPUs.
  uint64_t cpus = kUnlimited;
  uint64_t memoryBytes = kUnlimited;
};

/// The tightest limits of the process's cgroups and their ancestors, in
/// version 1 or 2. `root` is where `/proc` and `/sys` are looked for.
CgroupLimits readCgroupLimits(const char *root = "");

/// The three things that may refuse a run its memory.
struct MemoryLimits {
  uint64_t user = kUnlimited, machine = kUnlimited, cgroup = kUnlimited;

  /// A `user` limit of 0 is none.
  static MemoryLimits read(uint64_t user);

  uint64_t tightest() const;
  dlc_status admit(uint64_t need, Message &error) const;
};

} // namespace dlc::runtime

#endif // DLC_RUNTIME_MACHINE_H
