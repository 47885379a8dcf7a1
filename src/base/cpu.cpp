#include "base/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace ortolan::impl {

bool has(Feature feature) {
#ifdef __x86_64__
  static const bool has_avx_vnni = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 && (features & 1U << 4) != 0;
  }();
  if (feature == Feature::Avx512Vnni) return __builtin_cpu_supports("avx512vnni");
  return feature == Feature::AvxVnni && has_avx_vnni;
#else
  if (feature == Feature::ArmI8mm) return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  return feature == Feature::ArmDot && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}

}  // namespace ortolan::impl
