#include "parallel/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <limits>
#include <thread>
#include <vector>

#include "base/error.h"
#include "parallel/call_threads.h"
#include "parallel/job.h"
#include "parallel/spin.h"

namespace ortolan::impl {
namespace {

bool runs_each_chunk_once(const Threads& threads, int64_t count) {
  std::vector<int> runs(count);
  threads.run(count, [&](int64_t chunk) { ++runs[chunk]; });
  return std::ranges::count(runs, 1) == count;
}

TEST(ThreadPool, ServesManyCallersAtOnce) {
  std::vector<std::jthread> callers;
  for (int width = 1; width <= 12; ++width) {
    callers.emplace_back([width] {
      for (int64_t count = 0; count < 200; ++count) EXPECT_TRUE(runs_each_chunk_once(PoolThreads(width), count));
    });
  }
}

TEST(ThreadPool, LeavesTheCoresToCallersThatFillThem) {
  std::latch arrived(kMaxThreads);
  std::latch done(1);
  std::vector<std::jthread> others;
  others.reserve(kMaxThreads);
  for (int i = 0; i < kMaxThreads; ++i) {
    others.emplace_back([&] {
      const BusyCaller busy;
      arrived.count_down();
      done.wait();
    });
  }
  arrived.wait();
  EXPECT_EQ(PoolThreads(2).width(), 1);
  const std::thread::id caller = std::this_thread::get_id();
  PoolThreads(2).run(20, [&](int64_t) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  done.count_down();
  others.clear();
  // Callers count for a moment after they have left.
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(PoolThreads(2).width(), 2);
}

TEST(ThreadPool, WorkersTakeOverTheCallersContextForItsChunksAlone) {
  const PoolThreads pool(2);
  const auto count_flushing_threads = [](const Threads& threads) {
    std::atomic<int> arrived{0};
    std::atomic<int> flushing{0};
    threads.run(2, [&](int64_t /*chunk*/) {
      for (++arrived; arrived < 2;) std::this_thread::yield();
      const volatile float least = std::numeric_limits<float>::min();
      const bool flushes = least / 2 == 0;
      EXPECT_EQ(call_context().flushes_denormals, flushes);
      flushing += flushes;
    });
    return flushing.load();
  };
  {
    const CallScope scope({.flushes_denormals = true});
    EXPECT_EQ(count_flushing_threads(CallThreads(pool)), 2);
  }
  EXPECT_EQ(count_flushing_threads(pool), 0);
}

TEST(ThreadPool, ASpinningThreadRunsItsIdleHook) {
  static std::atomic<uint32_t> epoch{0};
  set_idle_hook([] { return ++epoch > 0; });
  EXPECT_TRUE(spin_until_changed(epoch, epoch, std::chrono::steady_clock::now() + std::chrono::seconds(10)));
  set_idle_hook(nullptr);
}

TEST(ThreadPool, RunsNestedJobsInline) {
  const PoolThreads threads(3);
  threads.run(6, [&](int64_t) {
    const std::thread::id outer = std::this_thread::get_id();
    threads.run(4, [&](int64_t) { EXPECT_EQ(std::this_thread::get_id(), outer); });
  });
}

TEST(ThreadPool, PassesOnAnErrorAndWorksAfterwards) {
  const PoolThreads threads(4);
  const auto fail_at_end = [](int64_t chunk) {
    if (chunk == 63) invalid_argument("chunk {}", chunk);
  };
  EXPECT_THROW(threads.run(64, fail_at_end), Error);
  EXPECT_TRUE(runs_each_chunk_once(threads, 64));
}

TEST(ParallelFor, CoversTheRangeAndKeepsSmallWorkWhole) {
  std::vector<int> visits(100'003);
  parallel_for(PoolThreads(3), std::ssize(visits), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  EXPECT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
  parallel_for(PoolThreads(3), 100, 1, [](int64_t begin, int64_t end) { EXPECT_EQ(end - begin, 100); });
}

}  // namespace
}  // namespace ortolan::impl
