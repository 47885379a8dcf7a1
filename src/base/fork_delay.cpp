#include "base/fork_delay.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace ortolan::impl {
namespace {

constexpr auto kLongestDelay = std::chrono::seconds(10);
constexpr auto kNap = std::chrono::microseconds(200);

std::atomic<int> delaying_threads{0};
std::atomic<int> waiting_forks{0};
thread_local int depth = 0;

int own_share() { return depth > 0 ? 1 : 0; }

void before_fork() {
  ++waiting_forks;
  const auto deadline = std::chrono::steady_clock::now() + kLongestDelay;
  while (delaying_threads > own_share() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kNap);
  }
}

void after_fork_in_parent() { --waiting_forks; }

void after_fork_in_child() {
  waiting_forks = 0;
  delaying_threads = own_share();
}

[[maybe_unused]] const int kRegistered = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

ForkDelay::ForkDelay() {
  if (depth++ > 0) return;
  // A waiting fork goes first, or a busy server would hold it off for good.
  for (++delaying_threads; waiting_forks > 0; ++delaying_threads) {
    --delaying_threads;
    std::this_thread::sleep_for(kNap);
  }
}

ForkDelay::~ForkDelay() {
  if (--depth == 0) --delaying_threads;
}

}  // namespace ortolan::impl
