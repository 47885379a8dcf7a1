#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ortolan::impl {

/// What one load or one call may hold. It counts what the work asks for, whether new or kept from an earlier call, so
/// that the outcome does not depend on what ran before.
class MemoryBudget {
 public:
  enum class Work : std::uint8_t { Loading, Call };

  /// A `limit` of 0 stands for all that the process may use.
  MemoryBudget(Work work, std::size_t limit);

  /// No other budget of the process has it.
  std::uint64_t id() const { return id_; }
  std::size_t limit() const { return limit_; }

  /// Holds `bytes` for something that was charged `before`. Throws `OutOfMemory`, with nothing changed, past the limit.
  void charge(std::size_t bytes, std::size_t before);
  void refund(std::size_t bytes) { held_.fetch_sub(bytes, std::memory_order_relaxed); }

  /// For `bytes` of scratch, with which the thread of this number has `in_use`. A thread's scratch serves other calls
  /// between two chunks of this one, so it is the budget that remembers the most that each thread was charged.
  void charge_scratch(std::size_t thread, std::size_t bytes, std::size_t in_use);

 private:
  [[noreturn]] void refuse(std::size_t bytes, std::size_t others) const;

  Work work_;
  std::size_t limit_;
  std::uint64_t id_;
  std::atomic<std::size_t> held_{0};
  std::array<std::atomic<std::size_t>, 256> scratch_by_thread_{};
};

/// For the length of a scope, this thread's memory is charged to this budget, or to none if it is null.
class BudgetScope {
 public:
  explicit BudgetScope(MemoryBudget* budget);
  ~BudgetScope();
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;

  static MemoryBudget* current();

 private:
  MemoryBudget* outer_;
};

/// Throws `OutOfMemory` if `bytes` of new memory, on top of all that the process holds, would get it killed. It asks
/// the system only once in many megabytes. A budget whose limit is above the process's turns the check off.
void check_room_in_process(std::size_t bytes);

/// For a request that the system has turned down.
[[noreturn]] void fail_allocation(std::size_t bytes);

}  // namespace ortolan::impl
