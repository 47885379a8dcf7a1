#pragma once

#include <cstdint>
#include <vector>

// The one description of the processor. Nothing else probes it.
namespace ortolan::impl {

inline constexpr std::int64_t kCacheLine = 64;

/// The extensions that some routine asks for. `Avx2` includes FMA, BMI2 and F16C, and `Avx512` is the parts F, VL, BW
/// and DQ on top of that. `Amx` is its 8-bit part, and includes `Avx512Vnni`.
enum class Feature : std::uint8_t { Avx2, Avx512, AvxVnni, Avx512Vnni, Amx, ArmDot, ArmI8mm };

/// Whether this CPU has the extension, and the system lets programs use it.
bool has(Feature feature);

struct Cache {
  /// As the machine reports it, which a virtual one may do wrongly. 0 if unknown.
  std::int64_t bytes = 0;
  /// The physical cores that share it.
  std::int64_t cores = 1;

  bool operator==(const Cache&) const = default;
};

/// The data caches of one kind of core.
struct CoreKind {
  Cache l1;
  Cache l2;

  bool operator==(const CoreKind&) const = default;
};

enum class Vendor : std::uint8_t { Other, Amd };

struct Cpu {
  Vendor vendor = Vendor::Other;
  /// Those that this process may run on: two on a hybrid processor, and never none.
  std::vector<CoreKind> core_kinds;
  /// On x86, as CPUID numbers it.
  int family = 0;
};

/// Asks the system anew.
Cpu describe_cpu();

/// Tells the core that the thread is spinning.
inline void spin_pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace ortolan::impl
