#pragma once

#include <cstddef>
#include <utility>

#include "base/checked.h"
#include "memory/budget.h"

namespace ortolan::impl {

/// Every buffer starts on a cache line, which is also the widest vector.
inline constexpr size_t kAlignment = 64;

enum class Allocator : uint8_t {
  /// Uninitialised bytes, in a block that was freed lately if there is one of that size.
  General,
  /// The same, filled with zeros.
  Zeroed,
  /// Zeros, end to end with other weights on shared huge pages. A matrix of a few hundred kilobytes is otherwise on
  /// small pages, each of which costs a fault at load and a TLB miss in every call.
  Weights,
};

/// Aligned bytes, which are charged to the call or the load that makes them.
class Buffer {
 public:
  Buffer() = default;
  /// Throws `OutOfMemory` for a size that the budget or the machine does not allow.
  explicit Buffer(size_t size, Allocator allocator = Allocator::General) : Buffer(size, size, allocator) {}
  /// With spare capacity: only the first `used` bytes are charged.
  Buffer(size_t size, size_t used, Allocator allocator = Allocator::General);
  /// Aligned bytes that something else owns.
  static Buffer borrowing(const void* data, size_t size);

  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(is_borrowed_, other.is_borrowed_);
    charge_ = std::move(other.charge_);
    return *this;
  }
  ~Buffer();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  /// For a buffer that is kept between calls: charges the running one for its first `used` bytes.
  void reuse(size_t used) {
    if (used >= kWorthCharging) charge_.raise_to(used);
  }

 private:
  void* block_ = nullptr;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  bool is_borrowed_ = false;
  MemoryCharge charge_;
};

}  // namespace ortolan::impl
