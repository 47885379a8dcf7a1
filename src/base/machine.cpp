#include "base/machine.h"

#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <set>
#include <string>
#include <vector>

#include "base/checked.h"
#include "base/format.h"

namespace ortolan::impl {
namespace {

std::string read_small_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::string text(4096, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file));
  static_cast<void>(std::fclose(file));
  return text;
}

/// The number at the start of `text`; 0 for "max" or nothing.
int64_t leading_number(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); }

/// The folders of this process's cgroup (version 2) and of all its ancestors, any of which may set a limit.
std::vector<std::string> cgroup_folders() {
  std::vector<std::string> folders{"/sys/fs/cgroup"};
  const std::string groups = read_small_file("/proc/self/cgroup");
  const size_t line = groups.find("0::/");
  if (line == std::string::npos) return folders;
  std::string path = groups.substr(line + 3, groups.find('\n', line) - line - 3);
  for (; path.size() > 1; path.resize(path.rfind('/'))) folders.push_back(folders.front() + path);
  return folders;
}

int64_t lower_limit(int64_t limit, int64_t candidate) { return candidate > 0 ? std::min(limit, candidate) : limit; }

int64_t physical_cores_in_affinity_mask() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string siblings =
        read_small_file(format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return static_cast<int64_t>(cores.size());
}

}  // namespace

int usable_cores() {
  int64_t cores = physical_cores_in_affinity_mask();
  const auto apply_quota = [&](const std::string& quota, const std::string& period) {
    if (leading_number(period) > 0) cores = lower_limit(cores, ceil_div(leading_number(quota), leading_number(period)));
  };
  for (const std::string& folder : cgroup_folders()) {
    const std::string quota = read_small_file(folder + "/cpu.max");
    apply_quota(quota, quota.substr(quota.find(' ') + 1));
  }
  apply_quota(read_small_file("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"),
              read_small_file("/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

size_t usable_memory() {
  static const auto kBytes = [] {
    int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (const std::string& folder : cgroup_folders()) {
      limit = lower_limit(limit, leading_number(read_small_file(folder + "/memory.max")));
    }
    return lower_limit(limit, leading_number(read_small_file("/sys/fs/cgroup/memory/memory.limit_in_bytes")));
  }();
  return static_cast<size_t>(kBytes);
}

size_t private_memory() {
  std::string pages = read_small_file("/proc/self/statm");
  char* next = pages.data();
  static_cast<void>(std::strtoull(next, &next, 10));
  const size_t resident = std::strtoull(next, &next, 10);
  const size_t of_files = std::strtoull(next, &next, 10);
  return (resident - std::min(resident, of_files)) * sysconf(_SC_PAGESIZE);
}

bool has_arm_dot_product() {
#ifdef HWCAP_ASIMDDP
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

int64_t coarse_clock_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace ortolan::impl
