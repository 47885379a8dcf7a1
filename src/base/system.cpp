#include "base/system.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>

#include "base/cgroups.h"
#include "base/cpu.h"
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
