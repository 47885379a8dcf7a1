#pragma once

#include <span>
#include <variant>

#include "compute/image/window.h"
#include "compute/matrix/epilogue.h"
#include "compute/matrix/float/pack.h"
#include "compute/matrix/int8/pack.h"
#include "compute/matrix/low_bit/block_weights.h"
#include "compute/matrix/rotated/pack.h"

// The way into the matrix engine, for every format of weights, and for convolutions.
namespace ortolan::impl::compute {

/// The left side of a product: a matrix, or else an image of which each row is the pixels under one window.
struct Rows {
  /// Bytes for an `Int8Matrix`, and float32 for all others.
  ElementType type = ElementType::Float32;
  const void* data = nullptr;
  int64_t count = 0;
  /// Of a row or a pixel, in all groups.
  int64_t channels = 0;
  // Of a matrix, in elements. The channels of bytes are contiguous.
  int64_t stride = channels;
  int64_t channel_stride = 1;

  /// With a window, `data` is contiguous [samples, spatial..., channels].
  const Window* window = nullptr;
  /// Each group of channels meets its own share of the columns. Only with a window.
  int64_t groups = 1;

  /// Of bytes. It is also what padding holds.
  int32_t zero_point = 0;
  /// Null, or one for each row, to be added to `zero_point`. Not with a window.
  const int32_t* row_zero_points = nullptr;

  /// The rows before this one are left out.
  int64_t first = 0;

  int64_t taps() const { return window != nullptr ? volume(*window, &WindowAxis::kernel) : 1; }
  /// The length of each sum, which runs over the taps and, within each, over a group's channels.
  int64_t depth() const { return window != nullptr ? taps() * (channels / groups) : channels; }
  /// Whether each row is the pixel of its number.
  bool are_pixels() const { return window == nullptr || std::ranges::all_of(*window, &WindowAxis::is_pointwise); }
  /// Of `data`, given a window.
  Shape image_shape() const;
  /// Of a float32 matrix.
  const float* floats(int64_t row) const { return static_cast<const float*>(data) + row * stride; }
};

/// A float32 convolution's weights: for each group in turn, the panels of its matrix.
struct FilterPanels {
  const float* data;
  /// If all weights are, the products with padding may be left out.
  bool is_finite = false;
};

/// The right side of a product, [depth, columns]. A window takes `FilterPanels`, an `Int8Matrix` or a `RotatedMatrix`.
using Matrix = std::variant<MatrixView, Panels, FilterPanels, Int8Matrix, BlockWeights, RotatedMatrix>;

/// `epilogue(rows * matrix)`, but for the rows, which several products may share.
struct Product {
  Matrix matrix;
  /// Of all groups.
  int64_t columns = 0;
  Epilogue epilogue;
  /// A hint for few rows: how many times in a row the matrix has just been read, as by the steps of a recurrence.
  int64_t earlier_reads = 0;

  /// A matrix that is read back and forth finds more of itself in a cache that it just overflows.
  bool goes_backwards() const { return earlier_reads % 2 == 1; }
};

/// Up to this many products of one format are one parallel job, and share the packing of the rows.
inline constexpr size_t kMostProducts = 4;

/// An operand of a product's epilogue may be the output of an earlier product with as many columns. Any size may be 0.
///
/// An element's bits depend neither on the other rows and columns, nor on strides, packing or threads:
/// - Floats are one sequence of multiply-adds along the depth, with denormals flushed, and the bias is added last.
/// - Bytes give exact sums, modulo 2^32, on every CPU.
/// - Low-bit weights give the bits of their dequantized matrix, unless they let the rows be rounded.
void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads);

inline void multiply(const Rows& rows, const Product& product, const Threads& threads) {
  multiply(rows, std::span(&product, 1), threads);
}

/// So few multiply-adds take less time than dividing them up.
inline constexpr int64_t kTinyProduct = 32768;

/// `multiply` without its overhead, for a tiny product of float32 rows. The caller flushes denormals.
void multiply_tiny(const Rows& rows, const Panels& matrix, int64_t columns, const TileOutput& output);

/// [..., rows, depth] times [..., depth, columns], with any strides, into the contiguous `c`, to whose leading axes
/// theirs broadcast. All have one type: float32, float64, or an integer of 32 or 64 bits, which wraps.
void matmul(const Tensor& a, const Tensor& b, const Tensor& c, const Threads& threads);

}  // namespace ortolan::impl::compute
