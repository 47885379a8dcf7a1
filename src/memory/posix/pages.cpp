#include "memory/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/checked.h"

namespace ortolan::impl {

void* map_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

void unmap_pages(void* pages, size_t size) { munmap(pages, size); }

#ifdef MADV_HUGEPAGE

void prefer_huge_pages(void* start, size_t size) { madvise(start, size, MADV_HUGEPAGE); }

void release_pages(void* start, size_t size) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, start, size) == nullptr) return;
  size -= size % page;
  madvise(start, size, MADV_NOHUGEPAGE);  // Or the system would put the huge page together again.
  madvise(start, size, MADV_DONTNEED);
}

#else

// Without huge pages, those that were never touched cost no memory.
void prefer_huge_pages(void* /*start*/, size_t /*size*/) {}
void release_pages(void* /*start*/, size_t /*size*/) {}

#endif

// A bump allocator. Each piece is unmapped by its owner, so only the rest of the latest mapping needs tracking.
std::byte* map_weight_pages(size_t size) {
  static std::mutex mutex;
  static std::byte* next = nullptr;
  static size_t rest = 0;

  const std::unique_lock lock(mutex, std::try_to_lock);  // A forked child might wait for ever.
  if (!lock) return nullptr;
  size = round_up(static_cast<int64_t>(size), sysconf(_SC_PAGESIZE));
  if (size > rest) {
    const size_t capacity = std::max(size, 32 * kHugePage);
    auto* const mapping = static_cast<std::byte*>(map_pages(capacity + kHugePage));
    if (mapping == nullptr) return nullptr;
    if (rest > 0) munmap(next, rest);
    next = mapping + -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
    rest = capacity + kHugePage - (next - mapping);
    if (next != mapping) munmap(mapping, next - mapping);
    prefer_huge_pages(next, rest);
  }
  rest -= size;
  return std::exchange(next, next + size);
}

void shrink_heap() {
#ifdef __GLIBC__
  // malloc_trim skips the free end of every heap but the main thread's. With a chunk in use behind it, this thread's
  // is a gap like any other.
  constexpr size_t kNeverMapped = size_t{120} << 10;
  std::array<void*, 128> chunks{};
  for (void*& chunk : chunks) chunk = std::malloc(kNeverMapped);
  for (size_t i = 0; i + 1 < chunks.size(); ++i) std::free(chunks[i]);
  malloc_trim(0);
  std::free(chunks.back());
#endif
}

}  // namespace ortolan::impl
