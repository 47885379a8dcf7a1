#pragma once

#include <cstdint>

namespace ortolan::impl::compute {

/// While it lives, this thread treats denormal floats as zero, which can otherwise cost a hundred cycles each.
/// For GEMM, convolution and attention alone; each chunk of a parallel job needs its own.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(read()) { write(saved_ | kFlushBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { write(saved_); }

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

}  // namespace ortolan::impl::compute
