#pragma once

// x86 without VNNI multiplies bytes with pmaddubsw, which gives the sums of pairs in 16 bits. Widening each of those
// doubles the multiplications, and yet they may have saturated. But products are mostly far smaller than they could be,
// and the Cauchy-Schwarz inequality proves it cheaply: a sum of a * w fits 16 bits if the norm of the a, times that of
// the positive or of the negative w, does. So norms are taken for each stretch of the depth, of a panel when it is
// packed and of a tile of rows in each call. Where the two meet, pairs are added up in the longest *chains* that the
// norms allow, and widened once for each; if they allow none, the bytes are widened first.

#include <array>

#include "compute/int8/dot.h"

namespace ortolan::impl::compute {

/// The depth of a stretch: eight words of four bytes. With n chains, chain i takes the words i, i + n, and so on.
inline constexpr int64_t kStretch = 32;
/// The rows of a tile.
inline constexpr int64_t kChainRows = 3;

/// For chains of 8, 4, 2 and 1 words, at least a quarter of the largest squared norm in a stretch of a tile; or 65535.
struct ChainNorms {
  std::array<uint32_t, 4> by_length;
};

/// The largest `ChainNorms` that a stretch of a panel can meet.
struct ChainLimits {
  std::array<uint16_t, 4> by_length;
};

/// Fills [tiles, stretches] norms.
void measure_rows(const uint8_t* a, int64_t a_row_stride, int64_t rows, int64_t stretches, ChainNorms* norms);
void measure_panel(const int8_t* panel, int64_t stretches, ChainLimits* limits);

}  // namespace ortolan::impl::compute
