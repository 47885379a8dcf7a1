#pragma once

#include <cstddef>

#ifdef ORTOLAN_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace ortolan::impl {

/// Tells AddressSanitizer that, of `size` bytes, only the first `used` may be touched. Without this, memory that is
/// rounded up or reused would hide overruns from it. In other builds it does nothing.
inline void poison_beyond([[maybe_unused]] const void* start, [[maybe_unused]] std::size_t used,
                          [[maybe_unused]] std::size_t size) {
#ifdef ORTOLAN_ADDRESS_SANITIZER
  __asan_poison_memory_region(static_cast<const char*>(start) + used, size - used);
  __asan_unpoison_memory_region(start, used);
#endif
}

inline void poison(const void* start, std::size_t size) { poison_beyond(start, 0, size); }
/// Pages must be unpoisoned before they are unmapped.
inline void unpoison(const void* start, std::size_t size) { poison_beyond(start, size, size); }

}  // namespace ortolan::impl
