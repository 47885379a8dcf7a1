#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "base/denormals.h"

namespace ortolan::impl {

class Cancellation;
class FileWatch;
class MemoryBudget;

/// All that a thread knows of the call, or the load, that it works for. Workers take it over with each chunk
/// (`parallel/call_threads.h`). Any pointer may be null.
struct CallContext {
  const Cancellation* cancellation = nullptr;
  /// What new memory is charged to.
  MemoryBudget* budget = nullptr;
  /// Of a load: it is told of each file that is mapped.
  FileWatch* files = nullptr;
  /// Whether all arithmetic treats denormal floats as zero.
  bool flushes_denormals = false;
};

namespace detail {
inline constinit thread_local CallContext current_context;
}

/// Outside any `CallScope` it is empty.
inline const CallContext& call_context() { return detail::current_context; }

/// For as long as it lives, this thread works in another context.
class CallScope {
 public:
  explicit CallScope(const CallContext& context) : outer_(std::exchange(detail::current_context, context)) {
    if (context.flushes_denormals) denormals_.emplace(true);
  }
  /// In the present context with one member replaced.
  template <class T>
  CallScope(T CallContext::* member, std::type_identity_t<T> value) : outer_(detail::current_context) {
    static_assert(std::is_pointer_v<T>);
    detail::current_context.*member = value;
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { detail::current_context = outer_; }

 private:
  CallContext outer_;
  std::optional<DenormalMode> denormals_;
};

}  // namespace ortolan::impl
