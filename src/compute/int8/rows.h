#pragma once

#include "compute/image/window.h"
#include "tensor/element_type.h"

namespace ortolan::impl::compute {

/// The left-hand side of an 8-bit product: pixels with their channels last, each row being those under one window.
struct Int8Rows {
  /// int8 or uint8.
  ElementType type;
  /// Contiguous [samples, spatial..., channels].
  const std::byte* data;
  int64_t count;
  /// Of all groups.
  int64_t channels;
  /// Null if each pixel is a row, as in a matrix.
  const Window* window = nullptr;
  /// Also what padding holds.
  int32_t zero_point = 0;
  /// Null, or one for each row, to be added to `zero_point`. Not with a window.
  const int32_t* row_zero_points = nullptr;

  /// What `gather` adds to each byte to make it unsigned.
  int32_t shift() const { return type == ElementType::Int8 ? 128 : 0; }
  /// Of `data`, given a window.
  Shape image_shape() const;
  /// Whether each row is the pixel of its number.
  bool are_pixels() const;

  /// Writes each of these rows as unsigned bytes [taps, `part` of the channels], padded with zeros to `row_size`.
  void gather(Interval rows, Interval part, uint8_t* to, int64_t row_size) const;
};

}  // namespace ortolan::impl::compute
