#pragma once

#include <string>
#include <vector>

#include "base/cpu.h"

// What Linux says of the CPUs in this thread's affinity mask. `sysfs` is where it describes each logical CPU; that may
// be missing, as in a sandbox.
namespace ortolan::impl {

inline constexpr const char* kCpuFolder = "/sys/devices/system/cpu";

std::vector<CoreKind> allowed_core_kinds(const std::string& sysfs = kCpuFolder);

/// The physical ones.
std::int64_t allowed_cores(const std::string& sysfs = kCpuFolder);

}  // namespace ortolan::impl
