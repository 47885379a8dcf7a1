#include "base/fork.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "base/system.h"

namespace ortolan::impl {
namespace {

constexpr auto kLongestDelay = std::chrono::seconds(10);
constexpr auto kNap = std::chrono::microseconds(200);

std::atomic<int> delaying_threads{0};
std::atomic<int> waiting_forks{0};
/// 1 more than in the parent process.
std::atomic<uint32_t> generation{1};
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
  ++generation;
  waiting_forks = 0;
  delaying_threads = own_share();
}

[[maybe_unused]] const bool kRegistered = (at_fork(before_fork, after_fork_in_parent, after_fork_in_child), true);

void begin_delay() {
  // A waiting fork goes first, or a busy server would hold it off for good.
  for (++delaying_threads; waiting_forks > 0; ++delaying_threads) {
    --delaying_threads;
    std::this_thread::sleep_for(kNap);
  }
}

}  // namespace

uint32_t process_generation() { return generation; }

void on_fork_in_child(void (*handler)()) { at_fork(nullptr, nullptr, handler); }

ForkDelay::ForkDelay() {
  if (depth++ == 0) begin_delay();
}

ForkDelay::~ForkDelay() {
  if (--depth == 0) --delaying_threads;
}

ForkWindow::ForkWindow() : suspended_delays_(std::exchange(depth, 0)) {
  if (suspended_delays_ > 0) --delaying_threads;
}

ForkWindow::~ForkWindow() {
  depth = suspended_delays_;
  if (depth > 0) begin_delay();
}

void ForkProofMutex::lock() {
  const uint32_t ours = generation;
  while (holder_.exchange(ours) == ours) holder_.wait(ours);
}

void ForkProofMutex::unlock() {
  holder_ = 0;
  holder_.notify_one();
}

}  // namespace ortolan::impl
