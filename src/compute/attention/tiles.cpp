// Attention for many queries. Everything is transposed, so that each lane follows one query: both products broadcast
// single keys and values from their rows as they lie, and the running softmax needs no sum across lanes.

#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/attention/kernels.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention/integers-inl.h"
#include "compute/attention/keys-inl.h"
#include "compute/attention/lanes-inl.h"
#include "compute/matrix/float/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

/// Up to `kBlockRows` queries and their running softmax. Spare lanes repeat the last query.
struct Block {
  HWY_ALIGN float peak[kBlockRows];
  HWY_ALIGN float total[kBlockRows];
  HWY_ALIGN float mask_cutoff[kBlockRows];
  /// Each query's range of keys, unless all have the same.
  int64_t first[kBlockRows];
  int64_t end[kBlockRows];
  LaneSet biased;
  KeyHead head;
  int64_t first_row;
  int64_t last_row;
  /// The lanes in use: whole vectors.
  int64_t width;
  /// [depth, width].
  float* q;
  /// [value_depth, width].
  float* sums;
  /// The keys that any of the queries sees, and those that all of them see.
  KeyRange any;
  KeyRange all;

  LaneSet lanes() const { return (LaneSet{1} << width) - 1; }

  Query query(const AttentionLayout& layout, int64_t lane) const {
    return layout.query(head, std::min(first_row + lane, last_row));
  }

  void list_rows(const AttentionLayout& layout, const Tensor& rows, float** list) const {
    const int64_t count = last_row + 1 - first_row;
    layout.list_rows(rows, head, first_row, count, list);
    std::fill(list + count, list + width, list[count - 1]);
  }
};

void place_block(const AttentionLayout& layout, KeyHead head, int64_t first_row, int64_t rows, Block& block) {
  block.head = head;
  block.first_row = first_row;
  block.last_row = first_row + rows - 1;
  block.width = round_up(rows, kLanes);
  if (layout.has_one_range()) {
    block.any = block.all = layout.range(block.query(layout, 0));
    if (block.any.biased) std::ranges::fill(block.mask_cutoff, block.any.gap.cutoff);
    return;
  }
  KeyRange any{.first = INT64_MAX};
  KeyRange all{.end = INT64_MAX};
  block.biased = 0;
  for (int64_t lane = 0; lane < block.width; ++lane) {
    const KeyRange& range = layout.range(block.query(layout, lane));
    block.mask_cutoff[lane] = range.gap.cutoff;
    block.first[lane] = range.first;
    block.end[lane] = range.end;
    block.biased |= LaneSet{range.biased} << lane;
    all = {std::max(all.first, range.first), std::min(all.end, range.end)};
    if (range.first == range.end) continue;
    any = {.first = std::min(any.first, range.first),
           .end = std::max(any.end, range.end),
           .biased = any.biased || range.biased,
           .filled = any.filled || range.filled};
  }
  block.any = any;
  block.all = all;
}

void start_softmax(const AttentionLayout& layout, Block& block) {
  for (int64_t lane = 0; lane < kBlockRows; lane += kLanes) {
    hn::Store(hn::Set(kTag, kLowestScore), kTag, block.peak + lane);
    hn::Store(hn::Zero(kTag), kTag, block.total + lane);
  }
  std::fill_n(block.sums, layout.value_depth() * block.width, 0.0F);
  const float* sinks = layout.attention().sinks;
  for (int64_t lane = 0; sinks != nullptr && lane < block.width; ++lane) {
    const float sink = sinks[block.query(layout, lane).head];
    if (sink == kMinusInfinity) continue;
    block.peak[lane] = sink;
    block.total[lane] = 1;
  }
}

/// A small scale costs nothing in the queries. A large one would magnify their rounding, until it told equal scores
/// apart.
bool scales_queries(const AttentionLayout& layout) { return std::abs(layout.attention().scale) <= 1; }

void load_queries(const AttentionLayout& layout, const Block& block) {
  const Floats scale = hn::Set(kTag, scales_queries(layout) ? layout.attention().scale : 1);
  const int64_t width = block.width;
  float* rows[kBlockRows];
  block.list_rows(layout, layout.attention().q, rows);
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    read_columns(rows + lane, layout.depth(), [=, to = block.q + lane](int64_t column, Floats v) HWY_ATTR {
      hn::Store(hn::Mul(v, scale), kTag, to + (column * width));
    });
  }
}

void store_outputs(const AttentionLayout& layout, const Block& block) {
  const Floats unattended = hn::Set(kTag, layout.unattended(block.head.batch));
  const int64_t width = block.width;
  float* rows[kBlockRows];
  block.list_rows(layout, layout.attention().output, rows);
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    const Floats total = hn::Load(kTag, block.total + lane);
    const auto is_empty = hn::Eq(total, hn::Zero(kTag));
    const Floats share = hn::IfThenZeroElse(is_empty, hn::Div(hn::Set(kTag, 1), total));
    const Floats offset = hn::IfThenElseZero(is_empty, unattended);
    Floats faults = hn::Zero(kTag);
    write_columns(rows + lane, layout.value_depth(), [&, from = block.sums + lane](int64_t column) HWY_ATTR {
      const Floats output = hn::MulAdd(hn::Load(kTag, from + (column * width)), share, offset);
      faults = note_faults(output, faults);
      return output;
    });
    if (hn::AllFalse(kTag, hn::IsNaN(faults))) continue;
    HWY_ALIGN float lanes[kLanes];
    hn::Store(faults, kTag, lanes);
    for (int64_t i = 0; i < kLanes; ++i) {
      if (std::isnan(lanes[i])) attend_by_formula(layout, block.query(layout, lane + i));
    }
  }
}

/// Calls `take(key, lane, vector)` for a tile of the mask whose rows `Read` gives.
template <auto Read, class Take>
HWY_INLINE void read_mask(const AttentionLayout& layout, const Block& block, const KeyTile& tile, const Take& take) {
  HWY_ALIGN float staging[kLanes][kTileKeys];
  for (int64_t lane = 0; lane < block.width; lane += kLanes) {
    const float* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i)
      rows[i] = (layout.*Read)(block.query(layout, lane + i), tile.first, tile.count, staging[i]);
    read_columns(rows, tile.count, [&](int64_t key, Floats v) HWY_ATTR { take(key, lane, v); });
  }
}

/// Fills `bias`, [keys, width]. Returns whether any key is left for any query.
bool load_bias(const AttentionLayout& layout, const Block& block, const KeyTile& tile, float* bias) {
  const int64_t width = block.width;
  auto all_hidden = hn::FirstN(kTag, kLanes);
  read_mask<&AttentionLayout::bias>(layout, block, tile, [&](int64_t key, int64_t lane, Floats v) HWY_ATTR {
    all_hidden = hn::And(all_hidden, hn::Le(v, hn::Load(kTag, block.mask_cutoff + lane)));
    hn::Store(v, kTag, bias + (key * width) + lane);
  });
  return !hn::AllTrue(kTag, all_hidden);
}

void clear_filled_scores(const AttentionLayout& layout, const Block& block, const KeyTile& tile, float* scores) {
  const int64_t width = block.width;
  read_mask<&AttentionLayout::keep>(layout, block, tile, [&](int64_t key, int64_t lane, Floats keep) HWY_ATTR {
    float* const at = scores + (key * width) + lane;
    hn::Store(kept_score(hn::Load(kTag, at), keep), kTag, at);
  });
}

void scale_scores(float scale, int64_t count, float* scores) {
  for (int64_t i = 0; i < count; i += kLanes)
    hn::Store(scaled_score(hn::Load(kTag, scores + i), scale), kTag, scores + i);
}

void add_bias(const float* bias, int64_t count, float* scores) {
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::Store(hn::Add(hn::Load(kTag, scores + i), hn::Load(kTag, bias + i)), kTag, scores + i);
  }
}

/// Sets to -infinity the scores outside each query's own range.
void trim_to_ranges(const Block& block, const KeyTile& tile, float* scores) {
  const auto in_tile = [&](int64_t slot) { return std::clamp<int64_t>(slot - tile.first, 0, tile.count); };
  const int64_t common_first = in_tile(block.all.first);
  const int64_t common_end = std::max(common_first, in_tile(block.all.end));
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
HWY_NOINLINE void score(const KeyTile& tile, const float* q, int64_t depth, Lookahead& ahead, float* scores) {
  constexpr int64_t kWidth = Vectors * kLanes;
  const auto rows = [&]<int Rows>(int64_t key) HWY_ATTR {
    ahead.step();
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
template <int Vectors, auto Exp = exp_nonpositive<Floats>>
HWY_NOINLINE void exponentiate(Block& block, int64_t keys, float* scores, float* rescale) {
  constexpr int64_t kWidth = Vectors * kLanes;
  Tile<1, Vectors> peak;
  peak.load(block.peak, 0);
  for (const float* row = scores; row < scores + (keys * kWidth); row += kWidth) {
    peak.for_each([=](Floats& most, int64_t, int64_t lane)
                      HWY_ATTR { most = at_least(most, hn::Load(kTag, row + lane)); });
  }
  HWY_ALIGN float peaks[kWidth];
  peak.store(peaks, 0);
  for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
    const Floats most = hn::Load(kTag, peaks + lane);
    Floats total = hn::Zero(kTag);
#pragma GCC unroll 4
    for (int64_t key = 0; key < keys; ++key) {
      float* const at = scores + (key * kWidth) + lane;
      const Floats weight = Exp(hn::Sub(hn::Load(kTag, at), most));
      hn::Store(weight, kTag, at);
      total = hn::Add(total, weight);
    }
    const Floats factor = exp_nonpositive(hn::Sub(hn::Load(kTag, block.peak + lane), most));
    hn::Store(factor, kTag, rescale + lane);
    hn::Store(most, kTag, block.peak + lane);
    hn::Store(hn::MulAdd(hn::Load(kTag, block.total + lane), factor, total), kTag, block.total + lane);
  }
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

/// The queries that see all of a tile unmasked; but none unless the first does, which spares a causal block a second
/// pass. The later ones may be padding, and so must not decide for the others. `tile` may be null.
LaneSet rounding_lanes(const AttentionLayout& layout, const Block& block, const RoundedTile* tile) {
  if (tile == nullptr) return 0;
  if (layout.has_one_range()) return block.lanes();
  LaneSet seeing = 0;
  for (int64_t lane = 0; lane < block.width; ++lane)
    seeing |= LaneSet{block.first[lane] <= tile->first && block.end[lane] >= tile->first + tile->keys.count} << lane;
  seeing &= ~block.biased;
  return (seeing & 1) != 0 ? seeing : 0;
}

/// Sets the scores of the other lanes to -infinity, which leaves their sums as they are.
void keep_lanes(const Block& block, LaneSet kept, int64_t keys, float* scores) {
  for (int64_t lane = 0; kept != block.lanes() && lane < block.width; lane += kLanes) {
    const LaneSet bits = kept >> lane;
    const auto is_kept = hn::LoadMaskBits(kTag, reinterpret_cast<const uint8_t*>(&bits));
    for (float* at = scores + lane; at < scores + (keys * block.width); at += block.width)
      hn::Store(hn::IfThenElse(is_kept, hn::Load(kTag, at), hn::Set(kTag, kMinusInfinity)), kTag, at);
  }
}

void scale_and_cap(const AttentionLayout& layout, int64_t count, float* scores) {
  if (!scales_queries(layout)) scale_scores(layout.attention().scale, count, scores);
  if (layout.attention().softcap != 0) cap_scores(scores, count, layout.attention().softcap);
}

/// For some `lanes` of the block. `scores` and `bias` have room for a tile.
void attend_to_tile(const AttentionLayout& layout, Block& block, LaneSet lanes, const KeyTile& tile, Lookahead& ahead,
                    float* scores, float* bias) {
  if (tile.count == 0 || (block.any.biased && !load_bias(layout, block, tile, bias))) return;
  const int64_t vectors = block.width / kLanes;
  with_constant<kBlockVectors>(
      vectors, [&]<int Vectors>() HWY_ATTR { score<Vectors>(tile, block.q, layout.depth(), ahead, scores); });
  scale_and_cap(layout, tile.count * block.width, scores);
  if (block.any.filled) clear_filled_scores(layout, block, tile, scores);
  if (block.any.biased) add_bias(bias, tile.count * block.width, scores);
  trim_to_ranges(block, tile, scores);
  keep_lanes(block, lanes, tile.count, scores);
  with_constant<kBlockVectors>(vectors, [&]<int Vectors>() HWY_ATTR {
    HWY_ALIGN float rescale[kBlockRows];
    exponentiate<Vectors>(block, tile.count, scores, rescale);
    weigh<Vectors>(tile, scores, rescale, layout.value_depth(), block.sums);
  });
}

/// Returns the lanes that it has served.
LaneSet attend_to_tile(const AttentionLayout& layout, Block& block, const RoundedTile& tile, Lookahead& ahead,
                       float* scores) {
  LaneSet lanes = rounding_lanes(layout, block, &tile);
  const float scale = scales_queries(layout) ? 1 : layout.attention().scale;
  with_constant<kBlockVectors>(block.width / kLanes, [&]<int Vectors>() HWY_ATTR {
    if (lanes != 0) lanes = score<Vectors>(tile, block.q, lanes, scale, ahead, scores);
    if (lanes == 0) return;
    scale_and_cap(layout, tile.keys.count * block.width, scores);
    keep_lanes(block, lanes, tile.keys.count, scores);
    HWY_ALIGN float rescale[kBlockRows];
    exponentiate<Vectors, rough_exp_nonpositive>(block, tile.keys.count, scores, rescale);
    weigh<Vectors>(tile, scores, rescale, ahead, block.sums);
  });
  return lanes;
}

/// Null if the tile from slot `first` is only in float32.
const RoundedTile* find_rounded(const TileTask& task, int64_t first) {
  const auto found = std::ranges::lower_bound(task.rounded, first, {}, &RoundedTile::first);
  return found != task.rounded.end() && found->first == first && found->is_finite ? &*found : nullptr;
}

void sweep_keys(const AttentionLayout& layout, const TileTask& task, const TileTask& next, std::span<Block> blocks) {
  int64_t key = INT64_MAX;
  int64_t end_key = 0;
  for (const Block& block : blocks) {
    key = std::min(key, block.any.first);
    end_key = std::max(end_key, block.any.end);
  }
  constexpr int64_t kScores = kTileKeys * kBlockRows;
  const Scratch<float> buffer((2 * kScores) + copied_size(layout));
  Lookahead ahead((task.end_row - task.first_row) + (next.end_row - next.first_row) + (2 * kTileKeys),
                  std::min(layout.depth(), layout.value_depth()));
  for (Progress progress; key < end_key; progress.add(kScores * std::ssize(blocks) * (layout.depth() / 16 + 4))) {
    KeyTile tile = tile_in_place(layout, task.head, key, end_key);
    const RoundedTile* const rounded = find_rounded(task, key);
    key += tile.count;
    if (blocks.size() > 1) {
      const auto needs_floats = [&](const Block& block) {
        return rounding_lanes(layout, block, rounded) != block.lanes();
      };
      if (std::ranges::any_of(blocks, needs_floats))
        tile = copied(tile, layout.depth(), layout.value_depth(), &buffer[2 * kScores]);
      ahead.clear();
      if (key == end_key) {
        add_handover(layout, task, next, ahead);
      } else if (const RoundedTile* following = find_rounded(task, key)) {
        ahead.add(*following);
      } else {
        ahead.add(tile_in_place(layout, task.head, key, end_key));
      }
      int64_t steps = 0;
      for (const Block& block : blocks)
        steps += tile.narrowed(block.any).count / (block.width == kLanes ? kRowsBeside<1> : kRowsBeside<kBlockVectors>);
      ahead.spread_over(steps);
    }
    for (Block& block : blocks) {
      const LaneSet served = rounded != nullptr ? attend_to_tile(layout, block, *rounded, ahead, buffer.data()) : 0;
      if (const LaneSet rest = block.lanes() & ~served; rest != 0)
        attend_to_tile(layout, block, rest, tile.narrowed(block.any), ahead, buffer.data(), &buffer[kScores]);
    }
  }
}

}  // namespace

int64_t attention_block_rows() { return kBlockRows; }

void attend_in_tiles(const AttentionLayout& layout, const TileTask& task, const TileTask& next) {
  const Scratch<Block> blocks(ceil_div(task.end_row - task.first_row, kBlockRows));
  const int64_t block_size = (layout.depth() + layout.value_depth()) * kBlockRows;
  const Scratch<float> transposed(blocks.size() * block_size);
  for (int64_t i = 0; i < blocks.size(); ++i) {
    Block& block = blocks[i];
    const int64_t row = task.first_row + (i * kBlockRows);
    place_block(layout, task.head, row, std::min(kBlockRows, task.end_row - row), block);
    block.q = &transposed[i * block_size];
    block.sums = block.q + (layout.depth() * kBlockRows);
    load_queries(layout, block);
    start_softmax(layout, block);
  }
  sweep_keys(layout, task, next, blocks.span());
  for (const Block& block : blocks) store_outputs(layout, block);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

int64_t attention_block_rows() { return ORTOLAN_SIMD(attention_block_rows)(); }

void attend_in_tiles(const AttentionLayout& layout, const TileTask& task, const TileTask& next) {
  ORTOLAN_SIMD(attend_in_tiles)(layout, task, next);
}

}  // namespace ortolan::impl::compute
#endif
