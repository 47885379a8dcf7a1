#pragma once

#include <functional>

namespace ortolan::impl {

/// For work that cannot check for cancellation often enough. Runs it on a thread of its own and waits, so that a
/// cancelled call can return without it. `work` must therefore own all that it touches. It has a memory budget of its
/// own, with the call's limit, and its `check_cancelled` throws once it has been abandoned.
void run_abandonable(std::function<void()> work);

}  // namespace ortolan::impl
