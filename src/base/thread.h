#pragma once

#include <functional>

namespace ortolan::impl {

/// Runs `work` on a new, detached thread with a stack of 2 MB or more. `std::thread` would have only 128 KB with musl,
/// and 512 KB on macOS. Throws `std::system_error`.
void start_thread(std::function<void()> work);

}  // namespace ortolan::impl
