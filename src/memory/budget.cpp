#include "memory/budget.h"

#include <algorithm>
#include <string>

#include "base/call_context.h"
#include "base/error.h"
#include "base/system.h"

namespace ortolan::impl {
namespace {

constexpr size_t kBytesBetweenChecks = size_t{16} << 20;
// The part of the process's memory that is left to code, stacks, page tables and what comes between two checks.
constexpr size_t kHeadroomDivisor = 32;

std::atomic<uint64_t> last_id{0};
thread_local size_t bytes_since_check = 0;

std::string for_people(size_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (count >= 1e9) return format("{:.1f} GB", count / 1e9);
  return count >= 1e6 ? format("{:.1f} MB", count / 1e6) : format("{:.1f} KB", count / 1e3);
}

std::string cannot_allocate(size_t bytes) { return format("cannot allocate {} bytes ({})", bytes, for_people(bytes)); }

}  // namespace

MemoryBudget::MemoryBudget(Work work, size_t limit)
    : work_(work),
      limit_(limit > 0 ? limit : usable_memory()),
      id_(last_id.fetch_add(1, std::memory_order_relaxed) + 1) {}

void MemoryBudget::charge(size_t bytes, size_t before) {
  const size_t more = bytes - before;
  size_t held = held_.load(std::memory_order_relaxed);
  do {
    if (more > limit_ - held) refuse(bytes, held - before);
  } while (!held_.compare_exchange_weak(held, held + more, std::memory_order_relaxed));
}

void MemoryBudget::charge_scratch(size_t thread, size_t bytes, size_t in_use) {
  std::atomic<size_t>& charged = scratch_by_thread_[thread % scratch_by_thread_.size()];
  const size_t before = charged.load(std::memory_order_relaxed);
  if (in_use <= before) return;
  const size_t more = std::min(in_use - before, bytes);
  charge(bytes, bytes - more);
  charged.fetch_add(more, std::memory_order_relaxed);
}

void MemoryBudget::refuse(size_t bytes, size_t others) const {
  const bool is_call = work_ == Work::Call;
  const bool is_default = limit_ == usable_memory();
  fail(ErrorCode::OutOfMemory, "{}: {} holds {} already, and {} {}. {}, or {}.", cannot_allocate(bytes),
       is_call ? "the call" : "loading", for_people(others), is_default ? "this process may use" : "memory_limit is",
       for_people(limit_), is_call ? "Feed smaller inputs" : "Set cache_dir to keep the weights on disk",
       is_default ? "check the shapes that the model computes" : "raise memory_limit in the session's options");
}

void MemoryCharge::raise_to(size_t bytes) {
  MemoryBudget* const budget = call_context().budget;
  if (budget == nullptr) return;
  const size_t before = budget_ == budget->id() ? bytes_ : 0;
  if (bytes <= before) return;
  budget->charge(bytes, before);
  budget_ = budget->id();
  bytes_ = bytes;
}

void MemoryCharge::refund() const {
  MemoryBudget* const budget = call_context().budget;
  if (budget != nullptr && budget->id() == budget_) budget->refund(bytes_);
}

void check_process_memory(size_t bytes) {
  bytes_since_check += std::min(bytes, kBytesBetweenChecks);
  if (bytes_since_check < kBytesBetweenChecks) return;
  bytes_since_check = 0;
  const size_t usable = usable_memory();
  if (const MemoryBudget* budget = call_context().budget; budget != nullptr && budget->limit() > usable) return;
  const size_t held = private_memory();
  if (bytes <= usable && held + bytes <= usable - usable / kHeadroomDivisor) return;
  fail(ErrorCode::OutOfMemory,
       "{}: this process holds {} already, and may use {}. Feed smaller inputs, free some memory, or set cache_dir to "
       "keep the weights on disk.",
       cannot_allocate(bytes), for_people(held), for_people(usable));
}

void check_allocation(size_t bytes) {
  const MemoryCharge trial(bytes);
  check_process_memory(bytes);
}

void fail_allocation(size_t bytes) {
  fail(ErrorCode::OutOfMemory,
       "{}: the system refuses. Feed smaller inputs, or raise the process's limits (ulimit -v).",
       cannot_allocate(bytes));
}

}  // namespace ortolan::impl
