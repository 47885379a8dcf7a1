#pragma once

// x86 without VNNI multiplies bytes with pmaddubsw, which gives the sums of pairs in 16 bits. Widening each of those
// doubles the multiplications, and yet they may have saturated. But products are mostly far smaller than they could be,
// and the Cauchy-Schwarz inequality proves it cheaply: a sum of a * w fits 16 bits if the norm of the a, times that of
// the positive or of the negative w, does. So norms are taken for each stretch of the depth, of a panel when it is
// packed and of a tile of rows in each call. Where the two meet, pairs are added up in the longest *chains* that the
// norms allow, and widened once for each; if they allow none, the bytes are widened first.
//
// Signed activations have large bytes that lie close to their zero point z. A chain wraps around, so it may start from
// -z sum w, and then only the sum of (a - z) w has to fit, beside each pair. Such a chain is *centred*.

#include <array>

#include "compute/int8/dot.h"

namespace ortolan::impl::compute {

/// The depth of a stretch: eight words of four bytes. With n chains, chain i takes the words i, i + n, and so on.
inline constexpr int64_t kStretch = 32;
inline constexpr int64_t kStretchWords = kStretch / 4;
/// The rows of a tile.
inline constexpr int64_t kChainRows = 3;

/// For chains of 8, 4, 2 and 1 words, at least a quarter of the largest squared norm in a stretch of a tile; or 65535.
struct ChainNorms {
  std::array<uint32_t, 4> by_length;
};

/// The largest `ChainNorms` that a stretch of a panel can meet.
struct ChainLimits {
  std::array<uint16_t, 4> by_length;

  bool allows(size_t length, const ChainNorms& norms) const { return norms.by_length[length] <= by_length[length]; }

  /// One chain of the whole stretch. Distances of both signs meet weights of both, which doubles the bound's square.
  bool allows_centred(const ChainNorms& norms, const ChainNorms& centred) const {
    return allows(3, norms) && 2 * centred.by_length[0] <= by_length[0];
  }
};

/// Fills [tiles, stretches] norms of the bytes' distances from `centre`.
void measure_rows(const uint8_t* a, int64_t a_row_stride, int64_t rows, int64_t stretches, uint8_t centre,
                  ChainNorms* norms);
void measure_panel(const int8_t* panel, int64_t stretches, ChainLimits* limits);

}  // namespace ortolan::impl::compute
