#pragma once

#include "compute/attention/layout.h"

// The vector code behind `attend`. Each routine runs on the calling thread.

namespace ortolan::impl::compute {

// Masks.

void flags_to_bias(const uint8_t* flags, int64_t count, float* bias);

bool are_zeros(const float* bias, int64_t count);

/// Narrows the `count` slots from `first` to those that the gap in their mask, `bias`, leaves.
KeyRange unmasked_range(const float* bias, int64_t first, int64_t count, MaskGap gap);

// Many queries: they lie across the lanes, a block at a time, and keys and values pass by in tiles.

/// A block's scores for this many keys stay in the L1 cache beside its queries and sums.
inline constexpr int64_t kTileKeys = 128;
/// The columns of values in a cache line.
inline constexpr int64_t kPanel = 16;

/// Tiles end at fixed slots, so that a query's sums are rescaled at the same keys whichever task it falls in.
inline int64_t tile_end(int64_t first, int64_t end_key) { return std::min(end_key, round_up(first + 1, kTileKeys)); }

/// The rows in a block: three vectors.
int64_t attention_block_rows();

struct RoundedTile;

/// Some rows of one head of keys, perhaps none. The first is the first of a block.
struct TileTask {
  KeyHead head;
  int64_t first_row;
  int64_t end_row;
  /// Those of the head's tiles that are also in integers.
  std::span<const RoundedTile> rounded;
};

/// Fills the output for `task`, and meanwhile fetches the inputs of the one that this thread is likely to run next.
void attend_in_tiles(const AttentionLayout& layout, const TileTask& task, const TileTask& next);

// Few queries, as in decoding: keys and values are read in place, and threads divide them by segments.

inline constexpr int64_t kSegmentKeys = 32;

/// The floats in which a segment leaves its share of one row.
inline int64_t share_size(const AttentionLayout& layout) { return layout.value_depth() + 2; }

/// The keys and values from slot `first` on.
struct Segment {
  int64_t first;
  const float* k;
  int64_t k_stride;
  const float* v;
  int64_t v_stride;
  bool is_cached = false;
};

/// Leaves a share for each row of `head`, end to end.
void attend_to_segment(const AttentionLayout& layout, KeyHead head, const Segment& segment, float* shares);

/// Copies without reading `to` into the cache, and meanwhile fetches as many floats as follow `from`.
/// Other threads may see the result only after `finish_streaming`.
void stream_floats(const float* from, float* to, int64_t count);
void finish_streaming();

/// Fills the output of one query from its `count` shares, which lie `stride` apart.
void merge_shares(const AttentionLayout& layout, const Query& query, const float* shares, int64_t count,
                  int64_t stride);

// One query whose output the kernels above found not to be finite.

/// Fills it as the formula says. The kernels share keys between queries and divide last, and so may meet a NaN or an
/// overflow that the formula does not.
void attend_by_formula(const AttentionLayout& layout, const Query& query);

}  // namespace ortolan::impl::compute
