#include "parallel/turnstile.h"

#include "base/fork.h"

namespace ortolan::impl {

Turnstile::Turnstile(int64_t places, std::chrono::milliseconds patience)
    : places_(places), patience_(patience), generation_(process_generation()) {}

void Turnstile::enter() {
  // A waiting call cannot be stopped, so it waits for no more than so many times its patience.
  constexpr int kMostWaits = 25;
  // The threads that a forked child has lost will never leave.
  if (generation_ != process_generation() && generation_.exchange(process_generation()) != process_generation())
    left_ = arrived_.load();
  const int64_t number = arrived_++;
  int64_t seen = left_;
  // There is no bell left for so late a thread.
  if (number - seen - places_ >= std::ssize(bells_)) return;
  for (int waits = 0; number >= seen + places_ && waits < kMostWaits; seen = left_) {
    if (bells_[number % bells_.size()].rings.try_acquire_for(patience_)) continue;
    if (left_ == seen) return;
    ++waits;
  }
}

void Turnstile::leave() {
  const int64_t next = left_++ + places_;
  if (next < arrived_) bells_[next % bells_.size()].rings.release();
}

}  // namespace ortolan::impl
