#pragma once

namespace ortolan::impl {

/// Throws `Cancelled` if the call that this thread works for should stop. It takes a few nanoseconds. `Threads` call
/// it before each chunk; a loop that may run for long inside one chunk calls it too.
void check_cancelled();

}  // namespace ortolan::impl
