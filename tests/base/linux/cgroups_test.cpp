#include "base/linux/cgroups.h"

#include "support/temporary_root.h"

namespace ortolan::impl {
namespace {

class Cgroups : public TemporaryRoot {
 protected:
  void set_quota(const std::string& folder, const std::string& quota) const {
    write(folder + "/cpu.cfs_quota_us", quota);
    write(folder + "/cpu.cfs_period_us", "100000");
  }
};

TEST_F(Cgroups, NoFilesSetNoLimit) {
  EXPECT_EQ(cgroup_memory_limit(root), kNoLimit);
  EXPECT_EQ(cgroup_core_limit(root), kNoLimit);
}

TEST_F(Cgroups, Version1TakesTheLowestLimitOfAllAncestors) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:memory:/jobs/a:b/step\n3:cpu,cpuacct:/jobs/7\n0::/");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("/sys/fs/cgroup/memory/jobs/a:b/memory.limit_in_bytes", "3000");
  write("/sys/fs/cgroup/memory/jobs/a:b/step/memory.limit_in_bytes", "5000");
  write("/sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1000");
  set_quota("/sys/fs/cgroup/cpu", "-1");
  set_quota("/sys/fs/cgroup/cpu/jobs", "800000");
  set_quota("/sys/fs/cgroup/cpu/jobs/7", "250000");
  set_quota("/sys/fs/cgroup/cpu/other", "100000");
  EXPECT_EQ(cgroup_memory_limit(root), 3000);
  EXPECT_EQ(cgroup_core_limit(root), 3);
}

TEST_F(Cgroups, AContainerSeesItsOwnGroupAtTheMount) {
  write("/proc/self/cgroup", "4:memory:/docker/abc/inner\n3:cpu,cpuacct:/docker/abc/inner");
  write("/proc/self/mountinfo", std::string(5000, 'x') + R"(
40 36 0:36 /docker/abc /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory
41 36 0:37 /docker/abc /my\040groups/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct
42 36 0:37 /docker/ab /neighbour ro - cgroup cgroup rw,cpu,cpuacct)");
  write("/sys/fs/cgroup/memory/inner/memory.limit_in_bytes", "5000");
  write("/sys/fs/cgroup/memory/docker/memory.limit_in_bytes", "1000");
  set_quota("/my groups/cpu,cpuacct/inner", "200000");
  set_quota("/neighbour", "100000");
  EXPECT_EQ(cgroup_memory_limit(root), 5000);
  EXPECT_EQ(cgroup_core_limit(root), 2);

  write("/sys/fs/cgroup/memory/memory.stat", "cache 1\nhierarchical_memory_limit 4000\nhierarchical_memsw_limit 2");
  EXPECT_EQ(cgroup_memory_limit(root), 4000);
}

TEST_F(Cgroups, Version2TakesTheLowestLimitOfAllAncestors) {
  write("/proc/self/cgroup", "1:name=systemd:/other\n0::/jobs/7");
  write("/sys/fs/cgroup/jobs/memory.max", "3000");
  write("/sys/fs/cgroup/jobs/7/memory.max", "max");
  write("/sys/fs/cgroup/jobs/cpu.max", "max 100000");
  write("/sys/fs/cgroup/jobs/7/cpu.max", "50000 100000");
  EXPECT_EQ(cgroup_memory_limit(root), 3000);
  EXPECT_EQ(cgroup_core_limit(root), 1);
}

}  // namespace
}  // namespace ortolan::impl
