#pragma once

#include <memory>
#include <string>

namespace ortolan::impl {

/// Empty strings, which count toward this thread's `MemoryBudget` while they live.
std::shared_ptr<std::string> allocate_strings(size_t count);

/// Counts `bytes` of characters along with the strings of `owner`, if it came from `allocate_strings`. Throws
/// `OutOfMemory` if the budget or the process has no room for them.
void charge_characters(const std::shared_ptr<const void>& owner, size_t bytes);

}  // namespace ortolan::impl
