#pragma once

#include <cstddef>

#include "base/checked.h"
#include "memory/pages.h"

// Small blocks come from `malloc`, and large ones are mapped.
namespace ortolan::impl {

/// A mapped block is new from the system, and so all zeros.
inline bool is_mapped(size_t capacity) { return capacity >= kHugePage; }

/// A block that holds `capacity` bytes from its `aligned_start`. Null if the system refuses.
void* allocate_block(size_t capacity);
std::byte* aligned_start(void* block, size_t capacity);
void free_block(void* block, size_t capacity);

}  // namespace ortolan::impl
