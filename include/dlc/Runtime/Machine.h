// How many CPUs and how much memory this process may use.
#ifndef DLC_RUNTIME_MACHINE_H
#define DLC_RUNTIME_MACHINE_H

#include "dlc/Runtime/Message.h"

namespace dlc::runtime {

constexpr uint64_t kUnlimited = UINT64_MAX;

/// The CPUs in the calling thread's affinity mask.
int allowedCpus();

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
