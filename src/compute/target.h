#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ortolan::impl::compute {

/// The instruction sets that vector routines are compiled for, weakest first on each architecture.
enum class Target : std::uint8_t { Sse4, Avx2, Avx512, Neon };

std::string to_string(Target target);

/// The targets that this CPU can run, weakest first.
std::vector<Target> supported_targets();

/// The best supported target, unless the environment variable ORTOLAN_MAX_TARGET names a weaker one.
Target current_target();

/// For tests and benchmarks. Weights that were packed for one target do not suit another.
void set_current_target(Target target);

}  // namespace ortolan::impl::compute
