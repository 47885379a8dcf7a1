#pragma once

#include "memory/buffer.h"
#include "tensor/element_type.h"
#include "weights/packer.h"

namespace ortolan::impl::compute {

/// A packed matrix is a row of panels, each `depth` rows of this many columns, the last padded with zeros. A panel's
/// row of floats is one cache line. The format is the same for every target.
inline constexpr int64_t kPanelColumns = 16;

/// The elements from one panel to the next. A tile reads up to four panels side by side, and if they lie a multiple of
/// 2 KB apart they meet in the same sets of the cache, which can cost a sixth of the speed. Two spare rows part
/// them.
constexpr int64_t panel_size(int64_t depth) {
  const bool would_collide = depth >= 128 && depth % 32 == 0;
  return (would_collide ? depth + 2 : depth) * kPanelColumns;
}

/// A matrix with any strides.
struct MatrixView {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// Packs a [depth, columns] matrix, which may be unaligned, as float32 panels that are `panel_stride` floats apart.
void pack_panels(const MatrixView& from, int64_t depth, int64_t columns, float* to, int64_t panel_stride);

/// The right-hand matrix of a product, as a model stores it: row-major and perhaps unaligned.
struct StoredMatrix {
  /// float32, float16 or bfloat16.
  ElementType type;
  int64_t depth;
  int64_t columns;
  /// Whether it is [columns, depth] and not [depth, columns].
  bool transposed = false;
  /// How many such matrices follow one another.
  int64_t count = 1;
};

/// The elements of one matrix's panels, with their padding.
int64_t packed_size(const StoredMatrix& matrix);

/// The result holds no pointers, and zeros between its panels. Elements take 16 bits each if that loses nothing.
Buffer pack_matrix(const StoredMatrix& matrix, const PackInput& input);

/// Restores every bit that `pack_matrix` was given.
void unpack_matrix(const StoredMatrix& matrix, const Buffer& packed, std::byte* stored);

/// Narrows to float16 or bfloat16, and returns whether that lost nothing. `count` is a multiple of `kPanelColumns`.
bool narrow_exactly(const float* from, int64_t count, ElementType type, uint16_t* to);

/// What `pack_matrix` made.
struct Panels {
  const std::byte* data = nullptr;
  ElementType type = ElementType::Float32;

  static Panels of(const Buffer& packed) { return {packed.data() + kAlignment, *packed.as<ElementType>()}; }
  /// One of several matrices that were packed together.
  static Panels of(const Buffer& packed, const StoredMatrix& matrix, int64_t index);
};

}  // namespace ortolan::impl::compute
