#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <span>

#include "base/checked.h"

namespace ortolan::impl::testing {

/// An array that ends at an inaccessible page, so that reading or writing past it crashes the test.
template <class T>
class Guarded {
 public:
  explicit Guarded(int64_t count) : count_(count) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t usable = round_up(count * static_cast<int64_t>(sizeof(T)), page);
    bytes_ = usable + page;
    pages_ = static_cast<std::byte*>(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages_ + usable, page, PROT_NONE);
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
  ~Guarded() { munmap(pages_, bytes_); }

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
