#pragma once

#include "compute/matrix/rotated/layout.h"

// Rotated products on a matrix unit, which multiplies only bytes, and gains only on many at once. The rows and the
// panels are those of the vector kernels, and so are the bits of the result. They are copied into squares on the way.
namespace ortolan::impl::compute {

inline constexpr int64_t kSquareSide = 32;

/// One group of 32 rows, as [row, word], or of 32 columns, as [word, column]. A word is four signed bytes along the
/// depth, except in rows with an offset. Or else the sums of those, as [row, column].
struct alignas(kAlignment) Square {
  int32_t words[kSquareSide][kSquareSide];
};

/// A 16-bit code is 256 times one signed byte plus another. Its group is a square of the high bytes and one of the low.
inline constexpr float kLargestSplitCode = 127 * 256 + 127;

struct SquareUnit {
  /// Sets `parts` squares of sums, at least in their first `rows`. The sum is the first, times 256 plus the second, and
  /// so on.
  void (*multiply)(const Square* a, const Square* b, int64_t rows, Square* sums);
  int parts = 1;
  // Each may be null. The first two bring a square into the order that the unit reads.
  void (*arrange_rows)(Square&) = nullptr;
  void (*arrange_columns)(Square&) = nullptr;
  void (*acquire)() = nullptr;
  void (*release)() = nullptr;
};

/// Whether squares would hold little padding.
inline bool fills_squares(const RotatedLayout& layout) {
  return 4 * layout.channels >= 3 * layout.groups * kGroupChannels;
}
inline bool fills_squares(const RotatedProduct& product, int64_t least_rows) {
  return product.rows >= least_rows && product.columns >= kSquareSide && fills_squares(*product.layout);
}

void multiply_in_squares(const SquareUnit& unit, const RotatedProduct& product);

// The vector kernels, which take what does not fill squares.

/// With x86's or, for 8 bits, Arm's dot products.
RotatedKernel rotated_dot_product_kernel(int bits);
RotatedKernel portable_rotated16_kernel();

}  // namespace ortolan::impl::compute
