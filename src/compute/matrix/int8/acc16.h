#pragma once

// x86 without VNNI multiplies bytes with pmaddubsw, which gives the sums of pairs in 16 bits. Widening each of those
// doubles the multiplications, and yet they may have saturated. But products are mostly far smaller than they could be,
// and the Cauchy-Schwarz inequality proves it cheaply: a sum of a * w fits 16 bits if the norm of the a, times that of
// the positive or of the negative w, does. So norms are taken for each block of the depth, of a panel when it is
// packed and of a tile of rows in each call. Where the two meet, pairs are added up in the longest *partial sums* that
// the norms allow, and widened once for each; if they allow none, the bytes are widened first. Weights of 7 bits
// allow single pairs with any rows, which then need no norms of their own.
//
// Signed activations have large bytes that lie close to their zero point z. A partial sum wraps around, so it may start
// from -z sum w, and then only the sum of (a - z) w has to fit, beside each pair. Such a partial sum is *centred*.

#include <array>

#include "compute/matrix/int8/dot.h"

namespace ortolan::impl::compute {

/// The depth of a block: eight words of four bytes. With n partial sums, partial sum i takes the words i, i + n, and so
/// on.
inline constexpr int64_t kNormDepth = 32;
inline constexpr int64_t kNormWords = kNormDepth / 4;
/// The rows of a tile.
inline constexpr int64_t kNormRows = 3;

/// The panels that a single row reads side by side.
inline constexpr int kOneRowBytePanels = 4;

/// For partial sums of 8, 4, 2 and 1 words, at least a quarter of the largest squared norm in a block of a tile; or
/// 65535.
struct RowNorms {
  std::array<uint32_t, 4> by_length;
};

/// They hold for any bytes.
inline constexpr RowNorms kLargestNorms{{UINT16_MAX, UINT16_MAX, 4 * 255 * 64, 2 * 255 * 64}};

/// The largest `RowNorms` that a block of a panel can meet.
struct NormLimits {
  std::array<uint16_t, 4> by_length;

  bool allows(size_t length, const RowNorms& norms) const { return norms.by_length[length] <= by_length[length]; }

  /// One partial sum of the whole block. Distances of both signs meet weights of both, which doubles the bound's
  /// square.
  bool allows_centred(const RowNorms& norms, const RowNorms& centred) const {
    return allows(3, norms) && 2 * centred.by_length[0] <= by_length[0];
  }
};

/// The centre to take norms about, or 0 for none. Bytes about a small zero point allow long partial sums as they are,
/// and few rows do not repay the centring of a panel.
inline uint8_t centre_of(int32_t zero_point, int64_t rows) {
  return zero_point >= 64 && rows >= 12 ? static_cast<uint8_t>(zero_point) : 0;
}

/// Fills [tiles, blocks] norms of the bytes' distances from `centre`.
void measure_rows(const uint8_t* a, int64_t a_row_stride, int64_t rows, int64_t blocks, uint8_t centre,
                  RowNorms* norms);
void measure_panel(const int8_t* panel, int64_t blocks, NormLimits* limits);

/// Whether such rows are multiplied faster with their own norms than with `kLargestNorms`.
bool gains_from_norms(const PanelProduct& product);

}  // namespace ortolan::impl::compute
