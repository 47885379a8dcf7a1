#include "compute/attention/integers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compute/matrix/int8/dot.h"
#include "compute/simd.h"
#include "compute/tasks.h"
#include "compute/tuning.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention/integers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention/integers-inl.h"
#include "compute/attention/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

/// In each lane, the mean of `term(0)` to `term(count - 1)`.
template <class Term>
HWY_INLINE Floats mean_of(int64_t count, const Term& term) {
  Tile<4, 1> chains;
  chains.clear();
  int64_t i = 0;
  for (; i + 4 <= count; i += 4)
    chains.for_each([&](Floats& sum, int64_t chain, int64_t) HWY_ATTR { sum = hn::Add(sum, term(i + chain)); });
  Floats sum = hn::Zero(kTag);
  chains.for_each([&](Floats& part, int64_t, int64_t) HWY_ATTR { sum = hn::Add(sum, part); });
  for (; i < count; ++i) sum = hn::Add(sum, term(i));
  return hn::Div(sum, hn::Set(kTag, static_cast<float>(count)));
}

/// Their mean magnitude, made safe to divide by.
template <class Term>
HWY_INLINE Floats size_of(int64_t count, const Term& term) {
  return hn::Add(mean_of(count, [&](int64_t i) HWY_ATTR { return hn::Abs(term(i)); }), hn::Set(kTag, kLeastDivisor));
}

/// Fills the factor's panel from row `first` on, given its `terms`, [depth, kPanel].
void fill_panel(const RoundedFactor& factor, int64_t first, const float* terms, const float* inverse_scales) {
  round_lanes<kKeyNorm, kPanel / kLanes>(terms, inverse_scales, factor.depth, factor.first_word(first), kPanel,
                                         factor.units + first);
}

HWY_FLATTEN void round_keys(const float* k, const RoundedFactor keys, float* means, Lookahead& ahead) {
  const Scratch<float> inverses(keys.depth);
  for_each_vector(kTag, 0, keys.depth, [&](auto at) HWY_ATTR {
    ahead.step();
    const auto key = [&](int64_t i) HWY_ATTR { return at.load(k + (i * keys.depth)); };
    const Floats mean = mean_of(keys.count, key);
    const Floats size = size_of(keys.count, [&](int64_t i) HWY_ATTR { return hn::Sub(key(i), mean); });
    at.store(mean, means);
    at.store(size, keys.scales);
    at.store(hn::Div(hn::Set(kTag, 1), size), inverses.data());
  });
  const Scratch<float> panel(keys.depth * kPanel);
  for (int64_t first = 0; first < keys.count; first += kPanel) {
    const float* rows[kPanel];
    for (int64_t i = 0; i < kPanel; ++i) rows[i] = k + (std::min(first + i, keys.count - 1) * keys.depth);
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      ahead.step();
      read_columns(rows + lane, keys.depth, [means, to = &panel[lane]](int64_t i, Floats v) HWY_ATTR {
        hn::Store(hn::Sub(v, hn::Set(kTag, means[i])), kTag, to + (i * kPanel));
      });
    }
    fill_panel(keys, first, panel.data(), inverses.data());
  }
}

/// A value's scale is measured against the size of each channel, so that no large channel decides it.
HWY_FLATTEN void round_values(const float* v, const RoundedFactor values, Lookahead& ahead) {
  const int64_t channels = round_up(values.count, kPanel);
  const Scratch<float> sizes(channels);
  const Scratch<float> panels(channels * values.depth);
  HWY_ALIGN float shares[kTileKeys][kLanes] = {};
  if (channels > values.count) std::ranges::fill(panels, 0.0F);
  for_each_vector(kTag, 0, values.count, [&](auto at) HWY_ATTR {
    ahead.step();
    const auto value = [&](int64_t key) HWY_ATTR { return at.load(v + (key * values.count)); };
    const Floats size = size_of(values.depth, value);
    at.store(size, sizes.data());
    const Floats inverse = hn::Div(hn::Set(kTag, 1), size);
    float* const to = &panels[(at.offset / kPanel * kPanel * values.depth) + (at.offset % kPanel)];
    for (int64_t key = 0; key < values.depth; ++key) {
      const Floats relative = hn::Mul(value(key), inverse);
      hn::Store(relative, kTag, to + (key * kPanel));
      hn::Store(hn::Add(hn::Load(kTag, shares[key]), hn::Abs(relative)), kTag, shares[key]);
    }
  });
  float inverses[kTileKeys];
  for (int64_t key = 0; key < values.depth; ++key) {
    values.scales[key] = sum_of_lanes(hn::Load(kTag, shares[key])) + kLeastDivisor;
    inverses[key] = 1 / values.scales[key];
  }
  for (int64_t first = 0; first < values.count; first += kPanel)
    fill_panel(values, first, &panels[first * values.depth], inverses);
  for (int64_t i = 0; i < values.count; ++i) values.units[i] *= sizes[i];
}

bool is_finite(const RoundedFactor& factor) {
  return std::all_of(factor.units, factor.units + factor.count, [](float x) { return std::isfinite(x); });
}

}  // namespace

/// Meanwhile fetches the keys and values of `next`, if that is not null.
void round_tile(const AttentionLayout& layout, RoundedTile& rounded, const RoundedTile* next) {
  const auto source = [&](const RoundedTile& of)
                          HWY_ATTR { return tile_in_place(layout, of.head, of.first, of.first + of.keys.count); };
  const KeyTile tile = source(rounded);
  Lookahead ahead(2 * kTileKeys, std::min(layout.depth(), layout.value_depth()));
  if (next != nullptr) ahead.add(source(*next));
  ahead.spread_over((layout.depth() + layout.value_depth() + tile.count) / kLanes);
  const Scratch<float> copy(tile.count * std::max(layout.depth(), layout.value_depth()));
  const auto contiguous = [&](const float* rows, int64_t stride, int64_t size) HWY_ATTR {
    for (int64_t key = 0; key < tile.count; ++key) std::copy_n(rows + (key * stride), size, &copy[key * size]);
    return copy.data();
  };
  round_keys(contiguous(tile.k, tile.k_stride, layout.depth()), rounded.keys, rounded.mean_key, ahead);
  round_values(contiguous(tile.v, tile.v_stride, layout.value_depth()), rounded.values, ahead);
  rounded.is_finite = is_finite(rounded.keys) && is_finite(rounded.values);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

/// A shorter tile stays in float32.
constexpr int64_t kFewestTileKeys = 32;

bool gains_from_integers(const AttentionLayout& layout) {
  constexpr int64_t kLeastDepth = 16;
  return layout.attention().may_round && std::min(layout.depth(), layout.value_depth()) >= kLeastDepth &&
         layout.depth() <= kMostRoundedDepth && has_fast_integers();
}

/// The slots whose tiles are rounded.
KeyRange rounded_range(const AttentionLayout& layout, KeyHead head) {
  // The queries that pay for rounding a tile: 128 for heads of 64. As many keys are asked for, so that in
  // self-attention the keys decide, of which padding is no part.
  const int64_t fewest = 96 + (4096 / (layout.depth() + layout.value_depth()));
  if (layout.row_count(head) < fewest) return {};
  KeyRange all{.first = INT64_MAX};
  int64_t longest = 0;
  for (int64_t row = 0; row < (layout.has_one_range() ? 1 : layout.row_count(head)); ++row) {
    const KeyRange& range = layout.range(layout.query(head, row));
    if (range.biased || range.first == range.end) continue;
    all = {std::min(all.first, range.first), std::max(all.end, range.end)};
    longest = std::max(longest, range.end - range.first);
  }
  if (layout.has_one_range()) return longest < fewest ? KeyRange() : all;
  // Here a query meets a tile or two in float32, and few queries may see the last keys.
  if (longest < fewest + (2 * kTileKeys)) return {};
  return {round_up(all.first, kTileKeys), (all.end - (fewest / layout.group())) / kTileKeys * kTileKeys};
}

/// Returns the number of tiles, and lists them in `tiles` unless that is null.
int64_t list_tiles(const AttentionLayout& layout, RoundedTile* tiles) {
  if (!gains_from_integers(layout)) return 0;
  int64_t count = 0;
  for (int64_t index = 0; index < layout.key_head_count(); ++index) {
    const KeyRange range = rounded_range(layout, layout.key_head(index));
    for (int64_t first = range.first, keys = 0; first < range.end; first += keys) {
      keys = tile_end(first, range.end) - first;
      if (keys < kFewestTileKeys) continue;
      if (tiles != nullptr)
        tiles[count] = {layout.key_head(index), first, {keys, layout.depth()}, {layout.value_depth(), keys}};
      ++count;
    }
  }
  return count;
}

int64_t words_in_tile(const AttentionLayout& layout) {
  return kTileKeys * (round_up(layout.depth(), 2) + round_up(layout.value_depth(), kPanel)) / 2;
}

int64_t numbers_in_tile(const AttentionLayout& layout) {
  return (2 * (kTileKeys + round_up(layout.depth(), kPanel))) + round_up(layout.value_depth(), kPanel);
}

}  // namespace

bool has_fast_integers() {
  // Below this, rounding the queries and the weights takes what the products gain.
  constexpr double kLeastSpeedup = 1.5;
  return tuning().integer_speedup >= kLeastSpeedup || (HWY_ARCH_X86 != 0 && has_dot_product());
}

RoundedTiles::RoundedTiles(const AttentionLayout& layout, const Threads& threads)
    : tiles_(list_tiles(layout, nullptr)),
      words_(checked_multiply(tiles_.size(), words_in_tile(layout))),
      numbers_(checked_multiply(tiles_.size(), numbers_in_tile(layout))) {
  if (tiles_.size() == 0) return;
  list_tiles(layout, tiles_.data());
  constexpr int64_t kMultiplyAddsPerWord = 64;
  run_tasks(threads, tiles_.size(), kMultiplyAddsPerWord * words_.size(), [&](int64_t index) {
    RoundedTile& tile = tiles_[index];
    int32_t* words = &words_[index * words_in_tile(layout)];
    float* numbers = &numbers_[index * numbers_in_tile(layout)];
    for (RoundedFactor* factor : {&tile.keys, &tile.values}) {
      factor->words = std::exchange(words, words + (round_up(factor->count, kPanel) * factor->pairs()));
      factor->units = std::exchange(numbers, numbers + round_up(factor->count, kPanel));
      factor->scales = std::exchange(numbers, numbers + round_up(factor->depth, kPanel));
    }
    tile.mean_key = numbers;
    ORTOLAN_SIMD(round_tile)(layout, tile, index + 1 < tiles_.size() ? &tile + 1 : nullptr);
  });
}

std::span<const RoundedTile> RoundedTiles::of(KeyHead head) const {
  return std::ranges::equal_range(tiles_.span(), head, {}, &RoundedTile::head);
}

}  // namespace ortolan::impl::compute
#endif
