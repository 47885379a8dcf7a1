#pragma once

#include "compute/matrix/kernel.h"

// The dense float32 micro-kernel.
namespace ortolan::impl::compute {

/// Some rows of some panels. A row-major matrix fits too, with its panels side by side.
struct PanelView {
  const std::byte* data;
  ElementType type;
  // In bytes.
  int64_t panel_stride;
  int64_t depth_stride;

  static PanelView of_floats(const float* panels, int64_t depth) {
    constexpr int64_t kSize = sizeof(float);
    return {reinterpret_cast<const std::byte*>(panels), ElementType::Float32, panel_size(depth) * kSize,
            kPanelColumns * kSize};
  }
};

/// What to fetch from memory while a block is multiplied: `bytes` of each of as many panels as the block has.
struct Lookahead {
  const std::byte* data;
  int64_t panel_stride;
  int64_t bytes;
};

/// `a * b`, where all of `b` fits the L2 cache or there is only one tile of rows.
struct Block {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  const float* a;
  int64_t a_row_stride;
  /// Whole panels, even if `columns` ends inside one.
  PanelView b;
  /// Aligned memory for `b` as float32 panels, through which the tiles share the widening of a 16-bit one; or null.
  float* widened;
  Lookahead lookahead;
  TileOutput output;
};

/// The register tile of the current target.
TileShape tile_shape();

void multiply_block(const Block& block);

/// Sets `c[i * c_stride]` to the product of row i of `a` and row i of `b`, with the bits that a tile would give.
void multiply_rows(int64_t rows, int64_t depth, const MatrixView& a, const MatrixView& b, float* c, int64_t c_stride);

/// `matmul` for a single pair of float64 or integer matrices.
void multiply_generic(const Tensor& a, const Tensor& b, const Tensor& c, const Threads& threads);

}  // namespace ortolan::impl::compute
