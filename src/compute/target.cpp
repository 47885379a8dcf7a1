#include "compute/target.h"

#include <array>
#include <atomic>

#include "base/cpu.h"
#include "base/error.h"
#include "base/system.h"

namespace ortolan::impl::compute {
namespace {

constexpr std::array kNames{"sse4", "avx2", "avx512", "neon"};

Target choose_target() {
  const std::vector<Target> supported = supported_targets();
  const std::string cap = environment_variable("ORTOLAN_MAX_TARGET");
  if (cap.empty()) return supported.back();
  for (const Target target : supported) {
    if (to_string(target) == cap) return target;
  }
  for (const char* name : kNames) {
    if (name == cap) return supported.back();
  }
  invalid_argument("ORTOLAN_MAX_TARGET is '{}', which names no target. Unset it, or use one of: {}.", cap,
                   join(kNames));
}

constexpr int kUnchosen = -1;
std::atomic<int> chosen{kUnchosen};

}  // namespace

std::string to_string(Target target) { return kNames[static_cast<std::size_t>(target)]; }

std::vector<Target> supported_targets() {
#ifdef __x86_64__
  std::vector<Target> targets{Target::Sse4};
  if (has(Feature::Avx2)) targets.push_back(Target::Avx2);
  if (has(Feature::Avx512)) targets.push_back(Target::Avx512);
  return targets;
#else
  return {Target::Neon};
#endif
}

Target current_target() {
  if (chosen.load(std::memory_order_relaxed) == kUnchosen) [[unlikely]]
    set_current_target(choose_target());
  return static_cast<Target>(chosen.load(std::memory_order_relaxed));
}

void set_current_target(Target target) { chosen.store(static_cast<int>(target), std::memory_order_relaxed); }

}  // namespace ortolan::impl::compute
