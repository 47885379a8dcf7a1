#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <semaphore>

namespace ortolan::impl {

/// Lets a few threads work at once, in the order of their arrival. It only steers speed, so no thread waits for long:
/// one goes ahead if nobody has left for a while, as when those inside are waiting for it. It holds no lock.
class Turnstile {
 public:
  class Pass {
   public:
    /// With null, it does nothing.
    explicit Pass(Turnstile* turnstile) : turnstile_(turnstile) {
      if (turnstile_ != nullptr) turnstile_->enter();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() {
      if (turnstile_ != nullptr) turnstile_->leave();
    }

   private:
    Turnstile* turnstile_;
  };

  explicit Turnstile(int64_t places, std::chrono::milliseconds patience = std::chrono::milliseconds(20));

 private:
  struct Bell {
    std::counting_semaphore<> rings{0};
  };

  void enter();
  void leave();

  int64_t places_;
  std::chrono::milliseconds patience_;
  std::atomic<uint32_t> generation_;
  std::atomic<int64_t> arrived_{0};
  std::atomic<int64_t> left_{0};
  /// For each waiting thread, by its number among those that have arrived.
  std::array<Bell, 256> bells_;
};

}  // namespace ortolan::impl
