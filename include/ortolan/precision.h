#pragma once

#include <cstdint>

namespace ortolan {

/// How far a float model's results may lie from those of float32, as a relative L2 distance. A level names no number
/// format: a layer stays more exact where a cheaper one would gain nothing. The bounds are measured on real models, not
/// proved for all.
enum class Precision : std::uint8_t {
  /// Float32.
  Highest,
  /// At most 1e-3, and typically 2e-4.
  High,
  /// At most 0.05, and typically 0.03.
  Medium,
};

}  // namespace ortolan
