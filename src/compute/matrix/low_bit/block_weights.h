#pragma once

#include "compute/matrix/float/pack.h"
#include "weights/packer.h"

// Weights of 2, 4 or 8 bits, in blocks along the depth that each have a scale and a zero point.
namespace ortolan::impl::compute {

/// Codes as a model stores them: for each column a run of bytes, lowest bits first.
struct StoredCodes {
  int64_t columns;
  int64_t column_bytes;
  /// How many such matrices follow one another.
  int64_t count = 1;

  int64_t column_words() const { return ceil_div(column_bytes, sizeof(uint32_t)); }
  /// Of one matrix.
  int64_t packed_words() const { return round_up(columns, kPanelColumns) * column_words(); }
};

/// Transposes the codes word by word into panels, [columns / 16, words, 16], padded with zeros. A cache line then
/// holds one word of each column of a panel. The format is the same for every target.
Buffer pack_codes(const StoredCodes& codes, const PackInput& input);
void unpack_codes(const StoredCodes& codes, const Buffer& packed, std::byte* stored);

/// A [depth, columns] matrix whose elements are `(code - zero point) * scale`.
struct BlockWeights {
  /// Neither is 0.
  int64_t depth;
  int64_t columns;
  int bits;
  int64_t block_size;
  /// Whether a column's codes go on to the end of its last block.
  bool pads_last_block = true;
  /// Whether the rows may be rounded to 8 bits, with a scale for every 32 elements or fewer. That needs whole blocks,
  /// whose size is a power of two and at least 16.
  bool may_round = false;
  /// From `pack_codes`.
  const uint32_t* codes = nullptr;
  /// [blocks, columns].
  Panels scales;
  /// Like the scales. With neither these nor `zero_codes`, every zero point is 2^(bits - 1).
  Panels zero_points;
  /// From `pack_codes`.
  const uint32_t* zero_codes = nullptr;
  /// If not null, the block of each position along the depth.
  const int32_t* block_of = nullptr;

  int64_t blocks() const { return ceil_div(depth, block_size); }
  bool rounds() const { return may_round && block_of == nullptr; }
  /// Whether all the codes in a word belong to one block.
  bool has_whole_words() const { return block_of == nullptr && block_size * bits % 32 == 0; }
  StoredCodes stored_codes() const {
    return {columns, ceil_div((pads_last_block ? blocks() * block_size : depth) * bits, 8)};
  }
  const uint32_t* panel_codes(int64_t panel) const {
    return codes + (panel * stored_codes().column_words() * kPanelColumns);
  }
  StoredCodes stored_zero_codes() const { return {columns, ceil_div(blocks() * bits, 8)}; }
};

}  // namespace ortolan::impl::compute
