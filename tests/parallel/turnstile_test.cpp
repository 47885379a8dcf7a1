#include "parallel/turnstile.h"

#include <gtest/gtest.h>

#include <latch>
#include <thread>
#include <vector>

namespace ortolan::impl {
namespace {

template <class Work>
void on_threads(int count, const Work& work) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work);
  for (std::thread& thread : threads) thread.join();
}

TEST(Turnstile, AdmitsNoMoreThreadsThanItHasPlaces) {
  Turnstile turnstile(2, std::chrono::seconds(5));
  std::atomic<int> inside = 0;
  std::atomic<int> crowded = 0;
  on_threads(8, [&] {
    for (int i = 0; i < 50; ++i) {
      const Turnstile::Pass pass(&turnstile);
      crowded += ++inside > 2 ? 1 : 0;
      std::this_thread::yield();
      --inside;
    }
  });
  EXPECT_EQ(crowded, 0);
}

TEST(Turnstile, ThreadsThatWaitForEachOtherAllGetIn) {
  Turnstile turnstile(1);
  std::latch all_inside(4);
  on_threads(4, [&] {
    const Turnstile::Pass pass(&turnstile);
    all_inside.arrive_and_wait();
  });
  EXPECT_TRUE(all_inside.try_wait());
}

}  // namespace
}  // namespace ortolan::impl
