#pragma once

#include <cstdint>
#include <string>

// The limits of this process's cgroups, of version 1 or 2, and of all their ancestors. `root` is where /proc and /sys
// lie, without a closing slash.
namespace ortolan::impl {

inline constexpr std::int64_t kNoLimit = INT64_MAX;

/// In bytes.
std::int64_t cgroup_memory_limit(const std::string& root = "");

/// The cores that the CPU quota pays for, rounded up.
std::int64_t cgroup_core_limit(const std::string& root = "");

}  // namespace ortolan::impl
