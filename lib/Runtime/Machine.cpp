#include "dlc/Runtime/Machine.h"

#include "dlc/Runtime/runtime.h"

#include <algorithm>
#include <cinttypes>
#include <climits>
#include <cstdlib>
#include <sys/sysinfo.h>

namespace dlc::runtime {
namespace {

/// The first two numbers of a file. 0 stands for none, "max" and -1.
struct Numbers {
  uint64_t first = 0, second = 0;
};

Numbers readNumbers(const char *directory, const char *name) {
  char path[PATH_MAX + 32], line[64] = "";
  snprintf(path, sizeof path, "%s/%s", directory, name);
  FILE *file = fopen(path, "re");
  if (!file)
    return {};
  Numbers numbers;
  if (fgets(line, sizeof line, file) && line[0] != '-') {
    char *rest = nullptr;
    numbers.first = strtoull(line, &rest, 10);
    numbers.second = strtoull(rest, nullptr, 10);
  }
  fclose(file);
  return numbers;
}

void tighten(CgroupLimits &limits, const char *directory) {
  auto [quota, period] = readNumbers(directory, "cpu.max");
  if (!quota) {
    quota = readNumbers(directory, "cpu.cfs_quota_us").first;
    period = readNumbers(directory, "cpu.cfs_period_us").first;
  }
  if (quota && period)
    limits.cpus = std::min(limits.cpus, (quota + period - 1) / period);
  for (const char *name : {"memory.max", "memory.limit_in_bytes"})
    if (uint64_t bytes = readNumbers(directory, name).first)
      limits.memoryBytes = std::min(limits.memoryBytes, bytes);
}

/// Going up also finds a container's own cgroup, which is mounted at the top
/// while /proc gives the path that the host sees.
void tightenUpwards(CgroupLimits &limits, const char *root, const char *mount,
                    const char *group) {
  char directory[PATH_MAX];
  size_t top =
      snprintf(directory, sizeof directory, "%s/sys/fs/cgroup%s", root, mount);
  snprintf(directory + top, sizeof directory - top, "%s",
           strcmp(group, "/") ? group : "");
  for (;;) {
    tighten(limits, directory);
    char *slash = strrchr(directory + top, '/');
    if (!slash)
      return;
    *slash = '\0';
  }
}

void appendBytes(Message &message, uint64_t bytes) {
  message.append("%" PRIu64 " bytes (%.1f MiB)", bytes,
                 static_cast<double>(bytes) / (1 << 20));
}

} // namespace

CpuMask CpuMask::allowed() {
  CpuMask mask;
  if (sched_getaffinity(0, sizeof mask.sets, mask.sets) != 0)
    mask.add(0);
  return mask;
}

int spreadOverCores(const CpuMask &mask, int *cpus, int most,
                    const char *root) {
  int count = 0;
  CpuMask cores, listed;
  for (int cpu = 0; cpu < CpuMask::kCpus && count < most; ++cpu) {
    if (!mask.has(cpu))
      continue;
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory,
             "%s/sys/devices/system/cpu/cpu%d/topology", root, cpu);
    // A core goes by the first of its CPUs.
    int core =
        static_cast<int>(readNumbers(directory, "thread_siblings_list").first);
    if (cores.has(core))
      continue;
    cores.add(core);
    listed.add(cpus[count++] = cpu);
  }
  for (int cpu = 0; cpu < CpuMask::kCpus && count < most; ++cpu)
    if (mask.has(cpu) && !listed.has(cpu))
      cpus[count++] = cpu;
  return count;
}

CgroupLimits readCgroupLimits(const char *root) {
  CgroupLimits limits;
  char line[PATH_MAX];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *file = fopen(line, "re");
  if (!file)
    return limits;
  // Each line is "number:controller,controller:/path".
  while (fgets(line, sizeof line, file)) {
    char *rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    char *group = strsep(&rest, "\n");
    if (!group)
      continue;
    while (char *controller = strsep(&controllers, ",")) {
      if (!*controller)
        tightenUpwards(limits, root, "", group);
      else if (!strcmp(controller, "cpu"))
        tightenUpwards(limits, root, "/cpu", group);
      else if (!strcmp(controller, "memory"))
        tightenUpwards(limits, root, "/memory", group);
    }
  }
  fclose(file);
  return limits;
}

MemoryLimits MemoryLimits::read(uint64_t user) {
  MemoryLimits limits;
  if (user)
    limits.user = user;
  struct sysinfo info;
  if (sysinfo(&info) == 0)
    limits.machine = (uint64_t{info.totalram} + info.totalswap) * info.mem_unit;
  limits.cgroup = readCgroupLimits().memoryBytes;
  return limits;
}

uint64_t MemoryLimits::tightest() const {
  return std::min({user, machine, cgroup});
}

dlc_status MemoryLimits::admit(uint64_t need, Message &error) const {
  uint64_t most = tightest();
  if (need <= most)
    return DLC_OK;
  error.fail(DLC_OUT_OF_MEMORY, "the run needs ");
  appendBytes(error, need);
  error.append(", but %s ", most == user      ? "the memory limit is"
                            : most == machine ? "this machine has"
                                              : "the cgroup allows");
  appendBytes(error, most);
  return DLC_OUT_OF_MEMORY;
}

} // namespace dlc::runtime

int dlc_default_threads() {
  uint64_t cpus = dlc::runtime::CpuMask::allowed().count();
  return static_cast<int>(std::min<uint64_t>(
      {cpus, dlc::runtime::readCgroupLimits().cpus, DLC_MAX_THREADS}));
}
