#include "base/system.h"

#include <dlfcn.h>
#include <mach-o/loader.h>
#include <mach/mach.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <ctime>

#include "base/build_id.h"
#include "base/format.h"

namespace ortolan::impl {
namespace {

/// 0 if this release of macOS lacks it. A setting has 32 or 64 bits, the lowest first.
int64_t setting(const std::string& name) {
  int64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

/// Level 0 is the performance cores. A job would wait for its chunks on the others, which are several times slower.
int usable_cores() { return static_cast<int>(std::max<int64_t>(setting("hw.perflevel0.physicalcpu"), 1)); }

std::vector<CoreKind> core_kinds() {
  const auto read = [](const char* name) { return setting(format("hw.perflevel0.{}", name)); };
  return {{{read("l1dcachesize")}, {read("l2cachesize"), std::max<int64_t>(read("cpusperl2"), 1)}}};
}

bool system_offers(Feature feature) {
  if (feature == Feature::ArmDot) return setting("hw.optional.arm.FEAT_DotProd") != 0;
  return feature == Feature::ArmI8mm && setting("hw.optional.arm.FEAT_I8MM") != 0;
}

size_t usable_memory() { return setting("hw.memsize"); }

size_t private_memory() {
  task_vm_info_data_t info{};
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return info.phys_footprint;
}

int64_t coarse_clock_ms() { return static_cast<int64_t>(clock_gettime_nsec_np(CLOCK_UPTIME_RAW_APPROX) / 1'000'000); }

/// The loader refuses a library without this UUID.
std::string_view build_id() {
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&build_id), &own);
  const auto* const header = static_cast<const mach_header_64*>(own.dli_fbase);
  const char* next = reinterpret_cast<const char*>(header + 1);
  for (uint32_t i = 0; i < header->ncmds; ++i) {
    const auto* const command = reinterpret_cast<const load_command*>(next);
    if (command->cmd == LC_UUID) return {next, command->cmdsize};
    next += command->cmdsize;
  }
  return {reinterpret_cast<const char*>(header), header->sizeofcmds};
}

}  // namespace ortolan::impl
