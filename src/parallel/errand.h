#pragma once

#include <functional>

namespace ortolan::impl {

/// Runs `work`, which cannot check for cancellation often enough, so that the call can stop all the same: on a thread
/// of its own, which a cancelled call leaves behind. `work` must therefore own all that it touches. It has a memory
/// budget of its own, with the call's limit, and its `check_cancelled` throws once it has been left behind.
void run_errand(std::function<void()> work);

}  // namespace ortolan::impl
