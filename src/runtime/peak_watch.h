#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ortolan::impl::runtime {

/// Tells when a session's calls have long needed far less memory than they once did. Any thread may use it; a race
/// only moves the moment by a call or two.
class PeakWatch {
 public:
  /// Counts a call as running for as long as it lives, and then notes its memory, also if it has failed.
  class Visit {
   public:
    explicit Visit(PeakWatch& watch) : watch_(&watch), calls_(++watch.running_) {}
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() {
      --watch_->running_;
      watch_->note(bytes * calls_);
    }

    /// What the call has needed.
    size_t bytes = 0;

   private:
    PeakWatch* watch_;
    size_t calls_;
  };

  /// True once for each peak that has passed.
  bool take_passed_peak() { return has_passed_.load(std::memory_order_relaxed) && has_passed_.exchange(false); }
  /// Whether the calls hold enough to be worth giving back.
  bool is_high() const { return peak_ >= kWorthReturning; }

 private:
  static constexpr size_t kWorthReturning = size_t{2} << 20;

  void note(size_t bytes);

  std::atomic<size_t> running_{0};
  std::atomic<size_t> peak_{0};
  /// The calls far below the peak since the last one near it, and when the first of them ended.
  std::atomic<int> low_calls_{0};
  std::atomic<int64_t> low_since_ms_{0};
  std::atomic<bool> has_passed_{false};
};

}  // namespace ortolan::impl::runtime
