#pragma once

namespace ortolan::impl {

/// Makes a `fork` on another thread wait for the end of this scope, so that a child never inherits a held lock or a
/// half-made table. For the rare, outermost paths that change shared state: loading, compiling, dropping a session.
///
/// A fork waits for a few seconds at most, since its thread may hold something, such as Python's lock, that a custom
/// operator in the scope needs.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

}  // namespace ortolan::impl
