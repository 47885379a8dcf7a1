#include "base/system.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>

#include "base/linux/cgroups.h"
#include "base/linux/cores.h"
#include "base/linux/system_file.h"
#include "base/once.h"

namespace ortolan::impl {

std::string read_system_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::string text;
  std::array<char, 4096> piece;
  while (std::feof(file) == 0 && std::ferror(file) == 0)
    text.append(piece.data(), std::fread(piece.data(), 1, piece.size(), file));
  static_cast<void>(std::fclose(file));
  return text;
}

int usable_cores() { return static_cast<int>(std::min(allowed_cores(), cgroup_core_limit())); }

std::vector<CoreKind> core_kinds() { return allowed_core_kinds(); }

bool system_offers(Feature feature) {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return feature == Feature::Amx && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  // Older C libraries lack the name of the second. cpu_features would make the same two calls, but Debian's build of
  // it prints to stdout if the second gives 0.
  constexpr unsigned long kI8mm = 1 << 13;
  if (feature == Feature::ArmDot) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return feature == Feature::ArmI8mm && (getauxval(AT_HWCAP2) & kI8mm) != 0;
#endif
}

size_t usable_memory() {
  return once([] { return std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), cgroup_memory_limit()); });
}

size_t private_memory() {
  std::string pages = read_system_file("/proc/self/statm");
  char* next = pages.data();
  static_cast<void>(std::strtoull(next, &next, 10));
  const size_t resident = std::strtoull(next, &next, 10);
  const size_t of_files = std::strtoull(next, &next, 10);
  return (resident - std::min(resident, of_files)) * sysconf(_SC_PAGESIZE);
}

int64_t coarse_clock_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace ortolan::impl
