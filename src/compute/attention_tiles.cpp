// Attention for many queries. Everything is transposed, so that each lane follows one query: both products broadcast
// single keys and values from their rows as they lie, and the running softmax needs no sum across lanes.

#include <algorithm>

#include "compute/attention_kernels.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention_lanes-inl.h"
#include "compute/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr int kBlockVectors = 3;
constexpr int64_t kBlockRows = kBlockVectors * kLanes;
/// A block's scores for this many keys stay in the L1 cache beside its queries and sums.
constexpr int64_t kTileKeys = 128;
/// The columns of values in a cache line.
constexpr int64_t kPanel = 16;

/// The rows of a register tile: a divisor of `kPanel` that gives at least eight sums.
template <int Vectors>
constexpr int kRowsBeside = Vectors == 1 ? 8 : kTileSums / kBlockVectors;

/// Up to `kBlockRows` queries and their running softmax. Spare lanes repeat the last query.
struct Block {
  HWY_ALIGN float peak[kBlockRows];
  HWY_ALIGN float total[kBlockRows];
  HWY_ALIGN float mask_peak[kBlockRows];
  Query queries[kBlockRows];
  int64_t first[kBlockRows];
  int64_t end[kBlockRows];
  /// The lanes in use: whole vectors.
  int64_t width;
  /// [depth, width], scaled.
  float* q;
  /// [value_depth, width].
  float* sums;
  /// The keys that any of the queries sees, and those that all of them see.
  int64_t any_first, any_end;
  int64_t all_first, all_end;
  bool biased;
};

/// Neighbouring keys and their values. A value's columns lie in panels.
struct KeyTile {
  int64_t first;
  int64_t count;
  const float* k;
  int64_t k_stride;
  const float* v;
  int64_t v_stride;
  int64_t panel_stride;

  KeyTile narrowed(int64_t from, int64_t to) const {
    const int64_t skipped = std::clamp<int64_t>(from - first, 0, count);
    KeyTile part = *this;
    part.first += skipped;
    part.count = std::min(to, first + count) - part.first;
    part.k += skipped * k_stride;
    part.v += skipped * v_stride;
    return part;
  }
  const float* column(int64_t index) const { return v + (index / kPanel * panel_stride) + (index % kPanel); }
};

void place_block(const AttentionLayout& layout, KeyHead head, int64_t first_row, int64_t rows, Block& block) {
  const float* sinks = layout.attention().sinks;
  block.width = round_up(rows, kLanes);
  block.any_first = block.all_end = INT64_MAX;
  block.any_end = block.all_first = 0;
  block.biased = false;
  for (int64_t lane = 0; lane < block.width; ++lane) {
    const Query query = layout.query(head, first_row + std::min(lane, rows - 1));
    const KeyRange range = layout.range(query);
    block.queries[lane] = query;
    block.peak[lane] = sinks != nullptr ? std::max(sinks[query.head], kLowestScore) : kLowestScore;
    block.total[lane] = sinks != nullptr && sinks[query.head] != kMinusInfinity ? 1 : 0;
    block.mask_peak[lane] = range.mask_peak;
    block.first[lane] = range.first;
    block.end[lane] = range.end;
    block.biased |= range.biased;
    block.all_first = std::max(block.all_first, range.first);
    block.all_end = std::min(block.all_end, range.end);
    if (range.first == range.end) continue;
    block.any_first = std::min(block.any_first, range.first);
    block.any_end = std::max(block.any_end, range.end);
  }
}

void load_queries(const AttentionLayout& layout, const Block& block) {
  const Floats scale = hn::Set(kTag, layout.attention().scale);
  const int64_t width = block.width;
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    const float* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = layout.q(block.queries[lane + i]);
    read_columns(rows, layout.depth(), [=, to = block.q + lane](int64_t column, Floats v) HWY_ATTR {
      hn::Store(hn::Mul(v, scale), kTag, to + (column * width));
    });
  }
  std::fill_n(block.sums, layout.value_depth() * width, 0.0F);
}

void store_outputs(const AttentionLayout& layout, const Block& block) {
  const Floats unattended = hn::Set(kTag, layout.unattended(block.queries[0].batch));
  const int64_t width = block.width;
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    float* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = layout.output(block.queries[lane + i]);
    const Floats total = hn::Load(kTag, block.total + lane);
    const Floats share = hn::Div(hn::Set(kTag, 1), total);
    const auto is_empty = hn::Eq(total, hn::Zero(kTag));
    write_columns(rows, layout.value_depth(), [=, from = block.sums + lane](int64_t column) HWY_ATTR {
      return hn::IfThenElse(is_empty, unattended, hn::Mul(hn::Load(kTag, from + (column * width)), share));
    });
  }
}

/// Fills `bias`, [keys, width], with -infinity for a masked key. Returns whether any key is left for any query.
bool load_bias(const AttentionLayout& layout, const Block& block, const KeyTile& tile, float* bias) {
  HWY_ALIGN float staging[kLanes][kTileKeys];
  const int64_t width = block.width;
  auto all_masked = hn::FirstN(kTag, kLanes);
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    const float* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i)
      rows[i] = layout.bias(block.queries[lane + i], tile.first, tile.count, staging[i]);
    const Floats peak = hn::Load(kTag, block.mask_peak + lane);
    read_columns(rows, tile.count, [&](int64_t key, Floats v) HWY_ATTR {
      const auto masked = is_masked(v, peak);
      all_masked = hn::And(all_masked, masked);
      hn::Store(hn::IfThenElse(masked, hn::Set(kTag, kMinusInfinity), v), kTag, bias + (key * width) + lane);
    });
  }
  return !hn::AllTrue(kTag, all_masked);
}

void add_bias(const float* bias, int64_t count, float* scores) {
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::Store(hn::Add(hn::Load(kTag, scores + i), hn::Load(kTag, bias + i)), kTag, scores + i);
  }
}

/// Sets to -infinity the scores outside each query's own range.
void trim_to_ranges(const Block& block, const KeyTile& tile, float* scores) {
  const auto in_tile = [&](int64_t slot) { return std::clamp<int64_t>(slot - tile.first, 0, tile.count); };
  const int64_t common_first = in_tile(block.all_first);
  const int64_t common_end = std::max(common_first, in_tile(block.all_end));
  if (common_end - common_first == tile.count) return;
  const hn::RebindToSigned<FloatTag> words;
  const int64_t width = block.width;
  HWY_ALIGN int32_t first[kBlockRows];
  HWY_ALIGN int32_t end[kBlockRows];
  for (int64_t lane = 0; lane < width; ++lane) {
    first[lane] = static_cast<int32_t>(in_tile(block.first[lane]));
    end[lane] = static_cast<int32_t>(in_tile(block.end[lane]));
  }
  const auto trim = [&](int64_t from, int64_t to) HWY_ATTR {
    for (int64_t key = from; key < to; ++key) {
      const auto index = hn::Set(words, static_cast<int32_t>(key));
      for (int64_t lane = 0; lane < width; lane += kLanes) {
        const auto seen =
            hn::AndNot(hn::Lt(index, hn::Load(words, first + lane)), hn::Lt(index, hn::Load(words, end + lane)));
        float* at = scores + (key * width) + lane;
        hn::Store(hn::IfThenElse(hn::RebindMask(kTag, seen), hn::Load(kTag, at), hn::Set(kTag, kMinusInfinity)), kTag,
                  at);
      }
    }
  };
  trim(0, common_first);
  trim(common_end, tile.count);
}

template <int Vectors>
HWY_NOINLINE void score(const KeyTile& tile, const float* q, int64_t depth, float* scores) {
  constexpr int64_t kWidth = Vectors * kLanes;
  const auto rows = [&]<int Rows>(int64_t key) HWY_ATTR {
    Tile<Rows, Vectors> sums;
    sums.clear();
    sums.accumulate(tile.k + (key * tile.k_stride), tile.k_stride, 1, q, kWidth, depth);
    sums.store(scores + (key * kWidth), kWidth);
  };
  constexpr int kRows = kRowsBeside<Vectors>;
  if (tile.count < kRows) {
    for (int64_t key = 0; key < tile.count; ++key) rows.template operator()<1>(key);
    return;
  }
  // The last step overlaps the one before it.
  for (int64_t key = 0; key < tile.count; key += kRows)
    rows.template operator()<kRows>(std::min(key, tile.count - kRows));
}

/// Turns scores into weights relative to each query's new peak, and gives the factors that bring older sums to it.
template <int Vectors>
HWY_NOINLINE void exponentiate(Block& block, int64_t keys, float* scores, float* rescale) {
  constexpr int64_t kWidth = Vectors * kLanes;
  Tile<1, Vectors> peak;
  peak.load(block.peak, 0);
  for (const float* row = scores; row < scores + (keys * kWidth); row += kWidth) {
    peak.for_each([=](Floats& most, int64_t, int64_t lane)
                      HWY_ATTR { most = at_least(most, hn::Load(kTag, row + lane)); });
  }
  peak.for_each([&](Floats& most, int64_t, int64_t lane) HWY_ATTR {
    Floats total = hn::Zero(kTag);
#pragma GCC unroll 4
    for (float* at = scores + lane; at < scores + (keys * kWidth); at += kWidth) {
      const Floats weight = exp_nonpositive(hn::Sub(hn::Load(kTag, at), most));
      hn::Store(weight, kTag, at);
      total = hn::Add(total, weight);
    }
    const Floats factor = exp_nonpositive(hn::Sub(hn::Load(kTag, block.peak + lane), most));
    hn::Store(factor, kTag, rescale + lane);
    hn::Store(most, kTag, block.peak + lane);
    hn::Store(hn::MulAdd(hn::Load(kTag, block.total + lane), factor, total), kTag, block.total + lane);
  });
}

template <int Vectors>
HWY_NOINLINE void weigh(const KeyTile& tile, const float* weights, const float* rescale, int64_t columns,
                        float* all_sums) {
  constexpr int64_t kWidth = Vectors * kLanes;
  const auto rows = [&]<int Rows>(int64_t column) HWY_ATTR {
    Tile<Rows, Vectors> sums;
    sums.load(all_sums + (column * kWidth), kWidth);
    sums.for_each([=](Floats& sum, int64_t, int64_t lane)
                      HWY_ATTR { sum = hn::Mul(sum, hn::Load(kTag, rescale + lane)); });
    sums.accumulate(tile.column(column), 1, tile.v_stride, weights, kWidth, tile.count);
    sums.store(all_sums + (column * kWidth), kWidth);
  };
  constexpr int kRows = kRowsBeside<Vectors>;
  int64_t column = 0;
  for (; column + kRows <= columns; column += kRows) rows.template operator()<kRows>(column);
  for (; column < columns; ++column) rows.template operator()<1>(column);
}

/// `scores` and `bias` have room for a tile.
void attend_to_tile(const AttentionLayout& layout, Block& block, const KeyTile& tile, float* scores, float* bias) {
  if (tile.count <= 0 || (block.biased && !load_bias(layout, block, tile, bias))) return;
  const int64_t vectors = block.width / kLanes;
  with_constant<kBlockVectors>(vectors,
                               [&]<int Vectors>() HWY_ATTR { score<Vectors>(tile, block.q, layout.depth(), scores); });
  if (layout.attention().softcap != 0) cap_scores(scores, tile.count * block.width, layout.attention().softcap);
  if (block.biased) add_bias(bias, tile.count * block.width, scores);
  trim_to_ranges(block, tile, scores);
  with_constant<kBlockVectors>(vectors, [&]<int Vectors>() HWY_ATTR {
    HWY_ALIGN float rescale[kBlockRows];
    exponentiate<Vectors>(block, tile.count, scores, rescale);
    weigh<Vectors>(tile, scores, rescale, layout.value_depth(), block.sums);
  });
}

KeyTile tile_in_place(const AttentionLayout& layout, KeyHead head, int64_t first, int64_t end) {
  const Attention& attention = layout.attention();
  return {
      first, end - first, layout.k(head, first), attention.k.stride(2), layout.v(head, first), attention.v.stride(2),
      kPanel};
}

int64_t copied_size(const AttentionLayout& layout) {
  return kTileKeys * (layout.depth() + round_up(layout.value_depth(), kPanel));
}

/// Rows that lie far apart crowd into few sets of the cache, and each needs a page of its own. The copy does not.
KeyTile copied(const KeyTile& tile, int64_t depth, int64_t value_depth, float* room) {
  float* const v = room;
  float* const k = room + (kTileKeys * round_up(value_depth, kPanel));
  const int64_t panel_stride = tile.count * kPanel;
  for (int64_t key = 0; key < tile.count; ++key) {
    for_each_vector(kTag, 0, depth, [from = tile.k + (key * tile.k_stride), to = k + (key * depth)](auto at) HWY_ATTR {
      at.store(at.load(from), to);
    });
    for_each_vector(kTag, 0, value_depth, [=, from = tile.v + (key * tile.v_stride)](auto at) HWY_ATTR {
      hn::Store(at.load(from), kTag, v + (at.offset / kPanel * panel_stride) + (key * kPanel) + (at.offset % kPanel));
    });
  }
  return {tile.first, tile.count, k, depth, v, kPanel, panel_stride};
}

}  // namespace

int64_t attention_block_rows() { return kBlockRows; }

void attend_in_tiles(const AttentionLayout& layout, KeyHead head, int64_t first_row, int64_t end_row) {
  const Scratch<Block> blocks(ceil_div(end_row - first_row, kBlockRows));
  const int64_t block_size = (layout.depth() + layout.value_depth()) * kBlockRows;
  const Scratch<float> transposed(blocks.size() * block_size);
  int64_t first_key = INT64_MAX;
  int64_t end_key = 0;
  for (int64_t i = 0; i < blocks.size(); ++i) {
    Block& block = blocks[i];
    const int64_t row = first_row + (i * kBlockRows);
    place_block(layout, head, row, std::min(kBlockRows, end_row - row), block);
    block.q = &transposed[i * block_size];
    block.sums = block.q + (layout.depth() * kBlockRows);
    load_queries(layout, block);
    first_key = std::min(first_key, block.any_first);
    end_key = std::max(end_key, block.any_end);
  }

  const Scratch<float> scores(kTileKeys * kBlockRows);
  const Scratch<float> bias(kTileKeys * kBlockRows);
  const Scratch<float> room(copied_size(layout));
  // Tiles end at fixed slots, so that a query's sums are rescaled at the same keys whichever task it falls in.
  for (int64_t key = first_key; key < end_key; key = round_up(key + 1, kTileKeys)) {
    KeyTile tile = tile_in_place(layout, head, key, std::min(end_key, round_up(key + 1, kTileKeys)));
    if (blocks.size() > 1) tile = copied(tile, layout.depth(), layout.value_depth(), room.data());
    for (Block& block : blocks) {
      attend_to_tile(layout, block, tile.narrowed(block.any_first, block.any_end), scores.data(), bias.data());
    }
  }
  for (const Block& block : blocks) store_outputs(layout, block);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

int64_t attention_block_rows() { return ORTOLAN_SIMD(attention_block_rows)(); }

void attend_in_tiles(const AttentionLayout& layout, KeyHead head, int64_t first_row, int64_t end_row) {
  ORTOLAN_SIMD(attend_in_tiles)(layout, head, first_row, end_row);
}

}  // namespace ortolan::impl::compute
#endif
