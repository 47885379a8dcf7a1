#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// What the operating system allows this process, and what it knows of it.
namespace ortolan::impl {

/// The text of a file in /proc or /sys; empty if it cannot be read.
std::string read_system_file(const std::string& path);

/// The physical cores that this process may keep busy, within its affinity mask and its cgroup's quota.
int usable_cores();

/// The bytes that this process may use: the machine's memory, or its cgroup's limit if that is lower.
std::size_t usable_memory();

/// The bytes that this process has in memory, without the pages of files, which the system can drop.
std::size_t private_memory();

/// A monotonic clock that ticks every few milliseconds, and takes a few nanoseconds to read.
std::int64_t coarse_clock_ms();

}  // namespace ortolan::impl
