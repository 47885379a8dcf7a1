#pragma once

#include <cstddef>
#include <utility>

#include "base/checked.h"

namespace ortolan::impl {

/// Every buffer starts on a cache line, which is also the widest vector.
inline constexpr size_t kAlignment = 64;

/// Memory that is kept between calls is not charged to a budget for less than this many bytes.
inline constexpr size_t kWorthCharging = size_t{16} << 10;

/// Counts some memory against this thread's `MemoryBudget`, if it has one, until either ends.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  explicit MemoryCharge(size_t bytes) { raise_to(bytes); }
  MemoryCharge(MemoryCharge&& other) noexcept { *this = std::move(other); }
  MemoryCharge& operator=(MemoryCharge&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryCharge() {
    if (bytes_ > 0) refund();
  }

  /// Throws `OutOfMemory` if the budget does not allow it. What an earlier budget was charged is charged anew.
  void raise_to(size_t bytes);

 private:
  void refund() const;

  uint64_t budget_ = 0;
  size_t bytes_ = 0;
};

/// Aligned, uninitialised bytes.
class Buffer {
 public:
  Buffer() = default;
  /// Throws `OutOfMemory` for a size that the budget or the machine does not allow.
  explicit Buffer(size_t size) : Buffer(size, size) {}
  /// With room to grow: only the first `used` bytes are charged.
  Buffer(size_t size, size_t used);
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

/// For memory that is not a `Buffer`: throws `OutOfMemory` if the budget or the process has no room for `bytes` more.
void check_allocation(size_t bytes);

}  // namespace ortolan::impl
