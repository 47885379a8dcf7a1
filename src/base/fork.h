#pragma once

#include <atomic>
#include <cstdint>

// A forked child has only the thread that forked. These keep it from inheriting what the others had in hand.
namespace ortolan::impl {

/// Arranges for `handler` to run in the child after every `fork`.
void on_fork_in_child(void (*handler)());

/// It differs between a process and its forked child.
std::uint32_t process_generation();

/// Makes a `fork` on another thread wait for the end of this scope, so that a child never inherits a held lock or a
/// half-made table. For the rare, outermost paths that change shared state: loading, compiling, dropping a session.
/// A fork waits for a few seconds at most, in case the scope is stuck, as on a disk that does not answer.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

/// Suspends this thread's `ForkDelay`, if it has one, around code of the user's, which may need what the forking thread
/// holds, such as Python's lock. Shared state must be whole, and no lock held but a `ForkProofMutex`.
class ForkWindow {
 public:
  ForkWindow();
  ~ForkWindow();
  ForkWindow(const ForkWindow&) = delete;
  ForkWindow& operator=(const ForkWindow&) = delete;

 private:
  int suspended_delays_;
};

/// A mutex that a forked child finds free. Lock it before a `ForkDelay` begins, so that waiting for it delays no fork.
class ForkProofMutex {
 public:
  void lock();
  void unlock();

 private:
  /// The generation of the process that holds it, or 0.
  std::atomic<std::uint32_t> holder_{0};
};

}  // namespace ortolan::impl
