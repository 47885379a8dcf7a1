#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/cpu.h"

// What the operating system allows this process, and what it knows of it. The folder of each system defines these.
// All text is UTF-8.
namespace ortolan::impl {

/// The physical cores that this process may keep busy, within its affinity mask and its cgroup's quota.
int usable_cores();

/// Those that this process may run on; none if the system does not tell.
std::vector<CoreKind> core_kinds();

/// For the extensions that only the system knows of, which are Arm's, or that need its permission, as AMX does.
bool system_offers(Feature feature);

/// The bytes that this process may use: the machine's memory, or its cgroup's limit if that is lower.
std::size_t usable_memory();

/// The bytes that this process has in memory, without the pages of files, which the system can drop.
std::size_t private_memory();

/// A monotonic clock that ticks every few milliseconds, and takes a few nanoseconds to read.
std::int64_t coarse_clock_ms();

/// Empty if it is not set.
std::string environment_variable(const std::string& name);

/// Has these called around every `fork`, where the system has that. Each may be null.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// The handle of a shared library, which stays loaded. If that is null, `reason` says why.
void* load_library(const std::string& path, std::string& reason);
/// Null if there is none. A null `library` stands for the program.
void* find_symbol(void* library, const std::string& name);

}  // namespace ortolan::impl
