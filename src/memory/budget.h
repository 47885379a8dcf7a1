#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "base/checked.h"

namespace ortolan::impl {

/// Memory that is kept between calls is not charged to a budget for less than this many bytes.
inline constexpr size_t kWorthCharging = size_t{16} << 10;

/// What one load or one call may hold. It counts what the work asks for, whether new or kept from an earlier call, so
/// that the outcome does not depend on what ran before.
class MemoryBudget {
 public:
  enum class Work : uint8_t { Loading, Call };

  /// A `limit` of 0 stands for all that the process may use.
  MemoryBudget(Work work, size_t limit);

  /// No other budget of the process has it.
  uint64_t id() const { return id_; }
  size_t limit() const { return limit_; }

  /// Raises the charge for something from `before` to `bytes`. Throws `OutOfMemory`, with nothing changed, past the
  /// limit.
  void charge(size_t bytes, size_t before);
  void refund(size_t bytes) { held_.fetch_sub(bytes, std::memory_order_relaxed); }

  /// Charges for `bytes` of scratch, which bring the total of the thread with this number to `in_use`. Only a thread's
  /// peak counts. The budget keeps the peaks, since a thread may serve other calls between two chunks of this one.
  void charge_scratch(size_t thread, size_t bytes, size_t in_use);

 private:
  [[noreturn]] void refuse(size_t bytes, size_t others) const;

  Work work_;
  size_t limit_;
  uint64_t id_;
  std::atomic<size_t> held_{0};
  std::array<std::atomic<size_t>, 256> scratch_by_thread_{};
};

/// Counts some memory against the budget of this thread's `CallContext`, if there is one, until either ends.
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

/// Throws `OutOfMemory` if `bytes` of new memory, on top of all that the process holds, would get it killed. It asks
/// the system only once in many megabytes. A budget whose limit is above the process's turns the check off.
void check_process_memory(size_t bytes);

/// For memory that is not a `Buffer`: throws `OutOfMemory` if the budget or the process cannot take `bytes` more.
void check_allocation(size_t bytes);

/// For a request that the system has turned down.
[[noreturn]] void fail_allocation(size_t bytes);

}  // namespace ortolan::impl
