#pragma once

#ifdef _WIN32
#include <windows.h>
#undef near
#undef far
#else
#include <sys/mman.h>
#endif

#include <random>
#include <span>

#include "base/checked.h"
#include "memory/pages.h"

namespace ortolan::impl::testing {

/// An array that ends at an inaccessible page, so that reading or writing past it crashes the test.
template <class T>
class Guarded {
 public:
  explicit Guarded(int64_t count) : count_(count) {
    // A whole number of pages on every system.
    constexpr int64_t kPage = 1 << 16;
    const int64_t usable = round_up(count * static_cast<int64_t>(sizeof(T)), kPage);
    bytes_ = usable + kPage;
    pages_ = static_cast<std::byte*>(map_pages(bytes_));
#ifdef _WIN32
    VirtualFree(pages_ + usable, kPage, MEM_DECOMMIT);
#else
    mprotect(pages_ + usable, kPage, PROT_NONE);
#endif
    data_ = reinterpret_cast<T*>(pages_ + usable) - count;
  }
  /// Filled with numbers that are spread evenly over low..high.
  Guarded(int64_t count, unsigned seed, double low = -1, double high = 1) : Guarded(count) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> spread(low, high);
    for (T& item : span()) item = static_cast<T>(spread(random));
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { unmap_pages(pages_, bytes_); }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }
  std::span<T> span() const { return {data_, static_cast<size_t>(count_)}; }

 private:
  int64_t count_;
  size_t bytes_;
  std::byte* pages_;
  T* data_;
};

}  // namespace ortolan::impl::testing
