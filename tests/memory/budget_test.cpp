#include "memory/budget.h"

#include <gtest/gtest.h>

#include <atomic>
#include <optional>
#include <thread>

#include "base/call_context.h"
#include "memory/buffer.h"
#include "memory/scratch.h"
#include "ortolan/error.h"
#include "parallel/call_threads.h"
#include "parallel/thread_pool.h"

namespace ortolan::impl {
namespace {

constexpr size_t kMegabyte = size_t{1} << 20;

TEST(MemoryBudget, IsRefundedOnlyWhatItWasCharged) {
  std::optional<Buffer> older(2 * kMegabyte);
  MemoryBudget budget(MemoryBudget::Work::Call, 3 * kMegabyte);
  const CallScope charged(&CallContext::budget, &budget);
  std::optional<Buffer> own(2 * kMegabyte);
  EXPECT_THROW(older->reuse(2 * kMegabyte), Error);
  older.reset();
  EXPECT_THROW(Buffer(2 * kMegabyte), Error);
  own.reset();
  EXPECT_EQ(Buffer(3 * kMegabyte).size(), 3 * kMegabyte);
}

TEST(MemoryBudget, CountsScratchOnceThoughItsThreadServesOtherCallsInBetween) {
  MemoryBudget one(MemoryBudget::Work::Call, 3 * kMegabyte);
  MemoryBudget other(MemoryBudget::Work::Call, 3 * kMegabyte);
  for (MemoryBudget* budget : {&one, &other, &one, &other}) {
    const CallScope charged(&CallContext::budget, budget);
    EXPECT_NO_THROW(Scratch<std::byte>(2 * kMegabyte));
    EXPECT_THROW(Buffer(2 * kMegabyte), Error);
  }
}

TEST(MemoryBudget, CountsTheScratchOfAllOfACallsThreads) {
  const PoolThreads pool(2);
  const CallThreads threads(pool);
  const auto run_within = [&](size_t limit) {
    MemoryBudget budget(MemoryBudget::Work::Call, limit);
    const CallScope charged(&CallContext::budget, &budget);
    std::atomic<int> arrived{0};
    threads.run(2, [&](int64_t /*chunk*/) {
      for (++arrived; arrived < 2;) std::this_thread::yield();
      const Scratch<std::byte> scratch(2 * kMegabyte);
    });
  };
  EXPECT_NO_THROW(run_within(5 * kMegabyte));
  EXPECT_THROW(run_within(3 * kMegabyte), Error);
}

}  // namespace
}  // namespace ortolan::impl
