#pragma once

#include "compute/matrix/float/pack.h"
#include "tensor/tensor.h"

// Float32 products that are computed in 16-bit or 8-bit integers, from no data but the weights.
//
// Four steps along the channels leave a product as it is, and make both its factors cheap to round:
// 1. A row's mean is taken off it, and meets the exact sums of the weights. Activation functions leave large means.
// 2. Scale moves between each channel's activations and its weights (balance.h).
// 3. Both are multiplied by the same fixed random sign.
// 4. Both are rotated by Hadamard matrices, which spread an outlier over 32 channels.
// Then each group of 128 channels of a row, and of a column, is rounded with a scale of its own. A group's sum is exact
// in 32 bits, and the groups are added as floats. So a row's bits depend on no other row.
namespace ortolan::impl::compute {

struct MatrixKernel;

inline constexpr int64_t kGroupChannels = 128;

/// A weight as a model stores it, perhaps unaligned: a `StoredMatrix` whose depth is the channels or, for a
/// convolution, [columns, channels, taps].
struct StoredRotatedMatrix : StoredMatrix {
  int64_t taps = 1;

  int64_t channels() const { return depth / taps; }
};

/// The fastest kernel of this CPU for integers of 8 or 16 bits.
const MatrixKernel& rotated_kernel(int bits);

/// About how many times as fast as in float32 a product of many rows is with such integers, rounding included.
double rotated_speedup(int bits, int64_t channels, int64_t taps, int64_t columns);

/// For the current target and a `RotatedKernel`. The result holds no pointers.
Buffer pack_rotated_matrix(const StoredRotatedMatrix& matrix, const MatrixKernel& kernel, const PackInput& input);

/// One matrix of what `pack_rotated_matrix` made, as the right side of a product. A window has one group.
struct RotatedMatrix {
  const MatrixKernel* kernel;
  const std::byte* packed;

  static RotatedMatrix of(const StoredRotatedMatrix& matrix, const MatrixKernel& kernel, const Buffer& packed,
                          int64_t index = 0);
};

/// Writes one column as [taps, channels], as nearly as rounding has left it.
void unpack_rotated_column(const StoredRotatedMatrix& matrix, const RotatedMatrix& packed, int64_t column, float* to);
/// Likewise all that was stored.
void unpack_rotated_matrix(const StoredRotatedMatrix& matrix, const MatrixKernel& kernel, const Buffer& packed,
                           std::byte* stored);

}  // namespace ortolan::impl::compute
