#include "dlc/Runtime/Machine.h"

#include "Fixture.h"

using namespace dlc::runtime;

class Machine : public RuntimeTest {
protected:
  std::pair<uint64_t, uint64_t> limits() const {
    CgroupLimits read = readCgroupLimits(folder.c_str());
    return {read.cpus, read.memoryBytes};
  }
};

TEST_F(Machine, HasNoLimitsWithoutCgroups) {
  EXPECT_EQ(limits(), std::pair(kUnlimited, kUnlimited));
}

TEST_F(Machine, TakesTheTightestAncestorInVersion2) {
  write("proc/self/cgroup", "0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/outer/inner/memory.max", "5000\n");
  write("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/outer/memory.max", "max\n");
  write("sys/fs/cgroup/memory.max", "9000\n");
  EXPECT_EQ(limits(), std::pair(3UL, 5000UL));
}

TEST_F(Machine, FindsAContainersOwnGroupInVersion1) {
  write("proc/self/cgroup", "5:memory:/host/path\n4:cpu,cpuacct:/job\n0::/\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(limits(), std::pair(1UL, 7000UL));
}

TEST_F(Machine, ListsOneCpuOfEachCoreFirst) {
  CpuMask mask;
  for (int cpu : {1, 2, 3, 4, 5}) {
    mask.add(cpu);
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) +
              "/topology/thread_siblings_list",
          std::to_string(cpu & ~1) + "-" + std::to_string(cpu | 1) + "\n");
  }
  auto listed = [&](int most) {
    std::vector<int> cpus(most);
    cpus.resize(spreadOverCores(mask, cpus.data(), most, folder.c_str()));
    return cpus;
  };
  EXPECT_EQ(listed(2), (std::vector{1, 2}));
  EXPECT_EQ(listed(9), (std::vector{1, 2, 4, 3, 5}));
}

TEST_F(Machine, NamesTheLimitThatRefuses) {
  Message message;
  MemoryLimits given{.machine = 8 << 20, .cgroup = 2 << 20};
  EXPECT_EQ(given.admit(2 << 20, message), DLC_OK);
  EXPECT_EQ(given.admit(3 << 20, message), DLC_OUT_OF_MEMORY);
  EXPECT_STREQ(message.text(), "the run needs 3145728 bytes (3.0 MiB), but the "
                               "cgroup allows 2097152 bytes (2.0 MiB)");
}

TEST_F(Machine, DefaultThreadsHonourTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(dlc_default_threads(), 1);
  });
}
