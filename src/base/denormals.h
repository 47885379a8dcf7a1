#pragma once

#include <cstdint>

namespace ortolan::impl {

/// Sets, for as long as it lives, whether this thread treats denormal floats as zero.
class DenormalMode {
 public:
  explicit DenormalMode(bool flushes) : saved_(read()), flipped_((saved_ & kFlushBits) ^ (flushes ? kFlushBits : 0)) {
    if (flipped_ != 0) write(saved_ ^ flipped_);
  }
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;
  ~DenormalMode() {
    if (flipped_ != 0) write(saved_);
  }

 private:
#ifdef __x86_64__
  using Mode = std::uint32_t;
  static constexpr Mode kFlushBits = 0x8040;
  static Mode read() { return __builtin_ia32_stmxcsr(); }
  static void write(Mode mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#else
  using Mode = std::uint64_t;
  static constexpr Mode kFlushBits = Mode{1} << 24;
  static Mode read() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

  // In memory: the quick register allocator of the sanitizers' builds can lose a register while an exception passes.
  volatile Mode saved_;
  /// Writing the mode stalls the core, so it is left alone where it is right already.
  volatile Mode flipped_;
};

}  // namespace ortolan::impl
