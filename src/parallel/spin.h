#pragma once

#include <atomic>
#include <chrono>

namespace ortolan::impl {

/// Longer than the serial gaps inside a call, since waking a sleeper costs tens of microseconds.
inline constexpr std::chrono::steady_clock::duration kLongestSpin = std::chrono::microseconds(250);

/// Gives this thread something to do while it spins. `hook` works for some nanoseconds, or returns false at once.
void set_idle_hook(bool (*hook)());

/// One turn of a spin loop: this thread's idle hook, or else a pause.
void spin_once();

/// Waits without sleeping until `epoch` is no longer `seen`. Returns false if the deadline comes first.
bool spin_until_changed(const std::atomic<uint32_t>& epoch, uint32_t seen,
                        std::chrono::steady_clock::time_point deadline);

}  // namespace ortolan::impl
