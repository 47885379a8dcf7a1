#include "base/cpu.h"

#include <span>
#include <string_view>
#include <utility>

#ifdef __x86_64__
#include <cpuid.h>
#include <cpuinfo_x86.h>
#endif

#include "base/once.h"
#include "base/system.h"

namespace ortolan::impl {
namespace {

constexpr unsigned bit_if(bool is_present, Feature feature) {
  return unsigned{is_present} << static_cast<int>(feature);
}

#ifdef __x86_64__

/// cpu_features 0.7 does not know it.
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & bit_AVXVNNI) != 0;
}

unsigned read_features() {
  const cpu_features::X86Features x86 = cpu_features::GetX86Info().features;
  const bool avx2 = x86.avx2 && x86.fma3 && x86.bmi2 && x86.f16c;
  const bool avx512 = avx2 && x86.avx512f && x86.avx512vl && x86.avx512bw && x86.avx512dq;
  return bit_if(avx2, Feature::Avx2) | bit_if(avx2 && has_avx_vnni(), Feature::AvxVnni) |
         bit_if(avx512, Feature::Avx512) | bit_if(avx512 && x86.avx512vnni, Feature::Avx512Vnni) |
         bit_if(avx512 && x86.avx512vnni && x86.amx_tile && x86.amx_int8, Feature::Amx);
}

/// What the calling thread's core says of itself.
Cpu ask_own_core() {
  CoreKind kind;
  const cpu_features::CacheInfo caches = cpu_features::GetX86CacheInfo();
  for (const cpu_features::CacheLevelInfo& cache : std::span(caches.levels, caches.size)) {
    if (cache.level == 1 && cache.cache_type == cpu_features::CPU_FEATURE_CACHE_DATA) kind.l1.bytes = cache.cache_size;
    if (cache.level == 2 && cache.cache_size > 0) kind.l2.bytes = cache.cache_size;
  }
  const cpu_features::X86Info info = cpu_features::GetX86Info();
  const bool is_amd = std::string_view(info.vendor) == CPU_FEATURES_VENDOR_AUTHENTIC_AMD;
  return {is_amd ? Vendor::Amd : Vendor::Other, {kind}, info.family};
}

#else

unsigned read_features() {
  return bit_if(system_offers(Feature::ArmDot), Feature::ArmDot) |
         bit_if(system_offers(Feature::ArmI8mm), Feature::ArmI8mm);
}

/// An Arm core describes its caches only to the kernel.
Cpu ask_own_core() { return {Vendor::Other, {CoreKind{}}}; }

#endif

}  // namespace

bool has(Feature feature) {
  if ((once([] { return read_features(); }) & bit_if(true, feature)) == 0) return false;
  // The permission makes signal frames larger, so it is asked for only when a kernel is about to be chosen.
  return feature != Feature::Amx || once([] { return system_offers(Feature::Amx); });
}

Cpu describe_cpu() {
  Cpu cpu = ask_own_core();
  if (std::vector<CoreKind> kinds = core_kinds(); !kinds.empty()) cpu.core_kinds = std::move(kinds);
  return cpu;
}

}  // namespace ortolan::impl
