#include "runtime/peak_watch.h"

#include "base/system.h"

namespace ortolan::impl::runtime {

void PeakWatch::note(size_t bytes) {
  constexpr int kLowCalls = 16;
  constexpr int64_t kLowMilliseconds = 1000;
  const size_t peak = peak_;
  if (bytes > peak) peak_ = bytes;
  if (peak < 2 * bytes + kWorthReturning) {
    if (low_calls_ != 0) low_calls_ = 0;
    return;
  }
  const int64_t now = coarse_clock_ms();
  const int calls = ++low_calls_;
  if (calls == 1) low_since_ms_ = now;
  if (calls < kLowCalls && now - low_since_ms_ < kLowMilliseconds) return;
  peak_ = bytes;
  low_calls_ = 0;
  has_passed_ = true;
}

}  // namespace ortolan::impl::runtime
