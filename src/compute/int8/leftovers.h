#pragma once

#include <span>

#include "base/scratch.h"

namespace ortolan::impl::compute {

/// A weight that was taken out of its panel, since with it a 16-bit sum could saturate.
struct Leftover {
  static constexpr int64_t kDepthLimit = 1 << 19;

  int32_t weight : 8;
  uint32_t column : 5;
  uint32_t depth : 19;
};

/// Multiplies a block of rows by the left-overs of its panels. Where there are enough of them, the block is transposed
/// once, so that each meets a vector of rows at a time.
class LeftoverProduct {
 public:
  /// The sums have room for a multiple of this many rows.
  static constexpr int64_t kRowUnit = 4;

  /// `a` is [rows, depth]. It will meet `count` left-overs in `panels` panels.
  LeftoverProduct(const uint8_t* a, int64_t a_row_stride, int64_t rows, int64_t depth, int64_t count, int64_t panels);

  /// Adds to the sums of one panel, modulo 2^32. The left-overs are in the order of their columns.
  void add(std::span<const Leftover> leftovers, int32_t* sums, int64_t sums_row_stride) const;

 private:
  const uint8_t* a_;
  int64_t a_row_stride_, rows_;
  /// The rows, padded to whole vectors; 0 if the block is not transposed.
  int64_t lanes_;
  /// [depth / 4, lanes] words of `a`.
  Scratch<int32_t> transposed_;
  /// [panel columns, lanes]: the left-overs' share of one panel's sums.
  Scratch<int32_t> column_sums_;
};

}  // namespace ortolan::impl::compute
