#pragma once

#include <atomic>
#include <string_view>

namespace ortolan::impl {

/// Reading a mapped page that its file no longer has raises SIGBUS. While a guard lives, such a page of its mapping
/// reads as zeros instead, and sets `lost`.
///
/// The process has the handler only while it has a guard, and every other SIGBUS goes where it went before.
class PageGuard {
 public:
  PageGuard(std::string_view mapping, std::atomic<bool>& lost);
  PageGuard(const PageGuard&) = delete;
  PageGuard& operator=(const PageGuard&) = delete;
  ~PageGuard();

  /// Whether any guard has ever set its flag.
  static bool has_caught_any();

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace ortolan::impl
