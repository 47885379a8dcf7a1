#pragma once

#include <cstdint>

namespace ortolan::impl::compute {

/// Whether the session that this thread works for has asked that all its arithmetic flush denormals.
inline thread_local bool always_flushes = false;

/// Sets, for as long as it lives, whether this thread treats denormal floats as zero.
template <bool Flushes>
class DenormalMode {
 public:
  DenormalMode() : saved_(read()) { write(Flushes || always_flushes ? saved_ | kFlushBits : saved_ & ~kFlushBits); }
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;
  ~DenormalMode() { write(saved_); }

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
};

/// A denormal factor can cost a hundred cycles. For the products of GEMM, convolution and attention alone; each chunk
/// of a parallel job needs its own.
using FlushDenormals = DenormalMode<true>;
/// For the operators that run in a product's job as its epilogue.
using KeepDenormals = DenormalMode<false>;

}  // namespace ortolan::impl::compute
