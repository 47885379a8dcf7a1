#include "base/cpu.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <set>
#include <span>

#ifdef __x86_64__
#include <cpuid.h>
#include <cpuinfo_x86.h>
#else
#include <sys/auxv.h>
#endif

#include "base/format.h"
#include "base/once.h"
#include "base/system.h"

namespace ortolan::impl {
namespace {

constexpr unsigned bit_if(bool is_present, Feature feature) {
  return unsigned{is_present} << static_cast<int>(feature);
}

#ifdef __x86_64__

/// cpu_features 0.7 does not know it.
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & bit_AVXVNNI) != 0;
}

unsigned read_features() {
  const cpu_features::X86Features x86 = cpu_features::GetX86Info().features;
  const bool avx2 = x86.avx2 && x86.fma3 && x86.bmi2 && x86.f16c;
  const bool avx512 = avx2 && x86.avx512f && x86.avx512vl && x86.avx512bw && x86.avx512dq;
  return bit_if(avx2, Feature::Avx2) | bit_if(avx2 && has_avx_vnni(), Feature::AvxVnni) |
         bit_if(avx512, Feature::Avx512) | bit_if(avx512 && x86.avx512vnni, Feature::Avx512Vnni);
}

/// What the calling thread's core says of itself.
Cpu ask_own_core() {
  CoreKind kind;
  const cpu_features::CacheInfo caches = cpu_features::GetX86CacheInfo();
  for (const cpu_features::CacheLevelInfo& cache : std::span(caches.levels, caches.size)) {
    if (cache.level == 1 && cache.cache_type == cpu_features::CPU_FEATURE_CACHE_DATA) kind.l1.bytes = cache.cache_size;
    if (cache.level == 2 && cache.cache_size > 0) kind.l2.bytes = cache.cache_size;
  }
  const cpu_features::X86Info info = cpu_features::GetX86Info();
  const bool is_amd = std::string_view(info.vendor) == CPU_FEATURES_VENDOR_AUTHENTIC_AMD;
  return {is_amd ? Vendor::Amd : Vendor::Other, {kind}, info.family};
}

#else

/// cpu_features would make the same two calls, but Debian's build of it prints to stdout if the second gives 0.
unsigned read_features() {
  return bit_if((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, Feature::ArmDot) |
         bit_if((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0, Feature::ArmI8mm);
}

/// An Arm core describes its caches only to the kernel.
Cpu ask_own_core() { return {Vendor::Other, {CoreKind{}}}; }

#endif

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

bool has(Feature feature) {
  return (once([] { return read_features(); }) & bit_if(true, feature)) != 0;
}

Cpu describe_cpu(const std::string& sysfs) {
  Cpu cpu = ask_own_core();
  // Only Linux knows the other cores. Those of a kind are numbered together, so the first and the last show a hybrid
  // processor, in the same time for any number of cores.
  const std::vector<int> cpus = allowed_cpus();
  const CoreKind first = kind_of(sysfs, cpus.front());
  if (first.l2.bytes > 0) cpu.core_kinds = {first};
  if (const CoreKind last = kind_of(sysfs, cpus.back()); last.l2.bytes > 0 && last != first)
    cpu.core_kinds.push_back(last);
  return cpu;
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
