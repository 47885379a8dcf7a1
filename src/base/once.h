#pragma once

#include <atomic>
#include <memory>

namespace ortolan::impl {

/// What the lambda `make` gives, kept from the first call of this line on. Code that runs in a call uses it in place of
/// a local static. It holds no lock that a forked child could inherit, so threads that race may each call `make`. The
/// value is never destroyed, since another thread may be in a call while the process exits.
template <class Make>
const auto& once(Make make) {
  using T = decltype(make());
  static constinit std::atomic<const T*> kept{nullptr};
  const T* value = kept.load(std::memory_order_acquire);
  if (value != nullptr) [[likely]]
    return *value;
  std::unique_ptr<const T> fresh(new T(make()));
  return kept.compare_exchange_strong(value, fresh.get()) ? *fresh.release() : *value;
}

}  // namespace ortolan::impl
