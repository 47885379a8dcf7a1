#pragma once

#include <functional>

namespace ortolan::library {

/// Runs `job`, which must not throw, on another thread. Jobs start in order, and at most one a core runs at a time.
void run_in_background(std::function<void()> job);

}  // namespace ortolan::library
