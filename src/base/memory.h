#pragma once

#include <cstddef>
#include <utility>

#include "base/checked.h"

namespace ortolan::impl {

/// Every buffer starts on a cache line, which is also the widest vector.
inline constexpr size_t kAlignment = 64;

/// Aligned, uninitialised bytes.
class Buffer {
 public:
  Buffer() = default;
  /// Throws `OutOfMemory` for a size that the machine cannot hold.
  explicit Buffer(size_t size);
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  void* block_ = nullptr;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

/// Throws `OutOfMemory` if `bytes` is more than the process may use.
void check_allocation(size_t bytes);

}  // namespace ortolan::impl
