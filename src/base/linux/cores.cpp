#include "base/linux/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <set>

#include "base/format.h"
#include "base/linux/system_file.h"

namespace ortolan::impl {
namespace {

/// The numbers of the logical CPUs in this thread's affinity mask, in order.
std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
    }
  } else {
    cpus.resize(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
    std::iota(cpus.begin(), cpus.end(), 0);
  }
  return cpus;
}

/// The logical CPUs of the same physical core, as a mask like "0001,00000001". Empty if unknown.
std::string siblings_of(const std::string& sysfs, int cpu) {
  return read_system_file(format("{}/cpu{}/topology/thread_siblings", sysfs, cpu));
}

/// At least 1.
int64_t cpus_in(const std::string& mask) {
  int64_t count = 0;
  for (const char digit : mask) count += std::popcount(std::strtoul(std::string(1, digit).c_str(), nullptr, 16));
  return std::max<int64_t>(count, 1);
}

CoreKind kind_of(const std::string& sysfs, int cpu) {
  const int64_t threads_per_core = cpus_in(siblings_of(sysfs, cpu));
  CoreKind kind;
  // Linux lists caches by level, and a level has at most two.
  for (int index = 0; index < 4 && kind.l2.bytes == 0; ++index) {
    const auto read = [&](const char* name) {
      return read_system_file(format("{}/cpu{}/cache/index{}/{}", sysfs, cpu, index, name));
    };
    const std::string level = read("level");
    if ((level != "1\n" && level != "2\n") || read("type") == "Instruction\n") continue;
    const int64_t kilobytes = std::strtoll(read("size").c_str(), nullptr, 10);
    const int64_t cores = std::max<int64_t>(cpus_in(read("shared_cpu_map")) / threads_per_core, 1);
    (level == "1\n" ? kind.l1 : kind.l2) = {kilobytes * 1024, cores};
  }
  return kind;
}

}  // namespace

std::vector<CoreKind> allowed_core_kinds(const std::string& sysfs) {
  // Cores of a kind are numbered together, so the first and the last show a hybrid processor, in the same time for any
  // number of cores.
  const std::vector<int> cpus = allowed_cpus();
  std::vector<CoreKind> kinds;
  for (const int cpu : {cpus.front(), cpus.back()}) {
    const CoreKind kind = kind_of(sysfs, cpu);
    if (kind.l2.bytes > 0 && std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  }
  return kinds;
}

int64_t allowed_cores(const std::string& sysfs) {
  std::set<std::string> cores;
  for (const int cpu : allowed_cpus()) {
    const std::string siblings = siblings_of(sysfs, cpu);
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return std::ssize(cores);
}

}  // namespace ortolan::impl
