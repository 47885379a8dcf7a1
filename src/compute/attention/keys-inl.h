// Brings keys and values to the tiled attention kernel. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_ATTENTION_KEYS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_ATTENTION_KEYS_INL_H_
#undef ORTOLAN_COMPUTE_ATTENTION_KEYS_INL_H_
#else
#define ORTOLAN_COMPUTE_ATTENTION_KEYS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "compute/attention/attention-inl.h"
#include "compute/attention/integers.h"
#include "compute/attention/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

inline constexpr int kBlockVectors = 3;
inline constexpr int64_t kBlockRows = kBlockVectors * kLanes;
/// The rows of a register tile: a divisor of `kPanel` that gives at least eight sums.
template <int Vectors>
inline constexpr int kRowsBeside = Vectors == 1 ? 8 : kTileSums / kBlockVectors;

/// A bit for each lane of a block.
using LaneSet = uint64_t;

/// Neighbouring keys and their values. A value's columns lie in panels.
struct KeyTile {
  int64_t first;
  int64_t count;
  const float* k;
  int64_t k_stride;
  const float* v;
  int64_t v_stride;
  int64_t panel_stride;

  KeyTile narrowed(const KeyRange& range) const {
    const int64_t skipped = std::clamp<int64_t>(range.first - first, 0, count);
    KeyTile part = *this;
    part.first += skipped;
    part.count = std::max<int64_t>(std::min(range.end, first + count) - part.first, 0);
    part.k += skipped * k_stride;
    part.v += skipped * v_stride;
    return part;
  }
  const float* column(int64_t index) const { return v + (index / kPanel * panel_stride) + (index % kPanel); }
};

inline KeyTile tile_in_place(const AttentionLayout& layout, KeyHead head, int64_t first, int64_t end_key) {
  const int64_t count = tile_end(first, end_key) - first;
  const Attention& attention = layout.attention();
  return {first, count, layout.k(head, first), attention.k.stride(2), layout.v(head, first), attention.v.stride(2),
          kPanel};
}

inline int64_t copied_size(const AttentionLayout& layout) {
  return kTileKeys * (layout.depth() + round_up(layout.value_depth(), kPanel));
}

/// Rows that lie far apart crowd into few sets of the cache, and each needs a page of its own. The copy does not.
inline KeyTile copied(const KeyTile& tile, int64_t depth, int64_t value_depth, float* buffer) {
  float* const v = buffer;
  float* const k = buffer + (kTileKeys * round_up(value_depth, kPanel));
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

/// Rows to bring into the cache, a few at each step of the first product. The rows of one head lie too far apart for
/// the processor to foresee them.
class Lookahead {
 public:
  Lookahead(int64_t capacity, int64_t row_size) : rows_(capacity), row_size_(row_size) {}

  void clear() { next_ = end_ = 0; }
  void add(const AttentionLayout& layout, const Tensor& rows, const TileTask& task) {
    layout.list_rows(rows, task.head, task.first_row, task.end_row - task.first_row, &rows_[end_]);
    end_ += task.end_row - task.first_row;
  }
  void add(const KeyTile& tile) {
    for (int64_t key = 0; key < tile.count; ++key) {
      rows_[end_++] = tile.k + (key * tile.k_stride);
      rows_[end_++] = tile.v + (key * tile.v_stride);
    }
  }
  /// As much of it as there is room for.
  void add(const RoundedTile& tile) {
    const int32_t* const end = tile.values.first_word(round_up(tile.values.count, kPanel));
    for (const int32_t* at = tile.keys.words; at < end && end_ < rows_.size(); at += row_size_)
      rows_[end_++] = reinterpret_cast<const float*>(at);
  }
  void spread_over(int64_t steps) { rows_per_step_ = ceil_div(end_, std::max<int64_t>(steps, 1)); }

  HWY_INLINE void step() {
    for (const int64_t stop = std::min(end_, next_ + rows_per_step_); next_ < stop; ++next_)
      prefetch_floats(rows_[next_], row_size_);
  }

 private:
  Scratch<const float*> rows_;
  int64_t row_size_;
  int64_t next_ = 0;
  int64_t end_ = 0;
  int64_t rows_per_step_ = 0;
};

/// What is needed after the last tile of `task`.
inline void add_handover(const AttentionLayout& layout, const TileTask& task, const TileTask& next, Lookahead& ahead) {
  ahead.add(layout, layout.attention().output, task);
  if (next.first_row == next.end_row) return;
  ahead.add(layout, layout.attention().q, next);
  if (!next.rounded.empty()) return ahead.add(next.rounded.front());
  const int64_t first_key = layout.range(layout.query(next.head, next.first_row)).first;
  const int64_t end_key = layout.range(layout.query(next.head, next.end_row - 1)).end;
  if (first_key < end_key) ahead.add(tile_in_place(layout, next.head, first_key, end_key));
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
