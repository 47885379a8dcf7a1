#include "compute/attention/layout.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "compute/attention/kernels.h"

namespace ortolan::impl::compute {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Among all heads and slots of sequence `b`, which are read in the order in which they lie.
float largest_head_norm(const Tensor& rows, const SequenceSlots& slots, int64_t b) {
  const float* const first = slots.row(rows, b, 0, 0);
  std::pair outer{slots.count(b), rows.stride(2)};
  std::pair inner{rows.dim(1), rows.stride(1)};
  if (outer.second < inner.second || inner.first == 1) std::swap(outer, inner);
  if (outer.second == inner.first * inner.second) inner.first *= std::exchange(outer.first, 1);
  float most = 0;
  for (int64_t i = 0; i < outer.first; ++i)
    most = std::max(most, largest_norm(first + (i * outer.second), inner.first, inner.second, rows.dim(3)));
  return most;
}

bool varies_by_query(const AttentionWindow& window) {
  return window.left != AttentionWindow::kUnbounded || window.right != AttentionWindow::kUnbounded;
}

}  // namespace

AttentionWindow::Keys AttentionWindow::visible(int64_t batch, int64_t query, int64_t count) const {
  int64_t centre = query + (offsets.empty() ? offset : offsets[batch]);
  int64_t end = key_counts.empty() ? count : std::min(count, key_counts[batch]);
  if (stops_at_last_key) centre = std::min(centre, end - 1);
  // Written so that no size of window can overflow.
  if (right != kUnbounded && right < end - centre) end = std::max<int64_t>(centre + right + 1, 0);
  const int64_t first = left != kUnbounded && left < centre ? centre - left : 0;
  return {std::min(first, end), end};
}

SequenceSlots::SequenceSlots(const Tensor& rows, const Tensor* live)
    : batch_(live != nullptr ? live->dim(0) : rows.dim(0)),
      length_(live != nullptr ? live->dim(1) : rows.dim(2)),
      longest_(live != nullptr ? 0 : length_),
      starts_(live != nullptr ? batch_ + 1 : 0),
      positions_(live != nullptr ? rows.dim(2) + 1 : 0) {
  if (live == nullptr) return;
  const auto* flag = live->data<uint8_t>();
  int64_t next = 0;
  starts_[0] = 0;
  for (int64_t b = 0; b < batch_; ++b) {
    for (int64_t position = 0; position < length_; ++position) {
      positions_[next] = position;
      next += *flag++ != 0 ? 1 : 0;
    }
    starts_[b + 1] = next;
    longest_ = std::max(longest_, count(b));
  }
}

int64_t SequenceSlots::slots_before(int64_t b, int64_t position) const {
  if (!is_packed() || position == 0) return position;
  if (position == length_) return count(b);
  const int64_t* first = &positions_[starts_[b]];
  return std::lower_bound(first, first + count(b), position) - first;
}

AttentionLayout::BroadcastMask::BroadcastMask(const Tensor* mask) : tensor(mask), strides(Strides::filled(4, 0)) {
  for (int axis = 1; mask != nullptr && axis <= mask->rank(); ++axis) {
    if (mask->dim(-axis) != 1) strides[4 - axis] = mask->stride(-axis);
  }
}

AttentionLayout::AttentionLayout(const Attention& attention)
    : attention_(&attention),
      group_(attention.q.dim(1) / attention.k.dim(1)),
      queries_(attention.q, attention.query_live),
      keys_(attention.k, attention.key_live),
      mask_(attention.mask),
      keep_(attention.keep),
      range_heads_(masks_vary_along(1) ? attention.q.dim(1) : 1),
      range_slots_(masks_vary_along(2) || varies_by_query(attention.window) ? queries_.longest() : 1),
      ranges_(element_count({queries_.batch(), range_heads_, range_slots_})) {}

void AttentionLayout::find_whole_ranges(const Threads& threads) { find_ranges(0, queries_.batch(), false, threads); }

void AttentionLayout::find_narrow_ranges(const Threads& threads) {
  find_ranges(0, queries_.batch(), true, threads);
  if (mask_.tensor == nullptr) return;
  const Scratch<float> headrooms(queries_.batch());
  std::ranges::fill(headrooms, kInfinity);
  for (int64_t b = 0, i = 0; b < queries_.batch(); ++b) {
    for (const int64_t end = i + (range_heads_ * range_slots_); i < end; ++i)
      headrooms[b] = std::min(headrooms[b], ranges_[i].gap.headroom);
  }
  if (std::ranges::min(headrooms) == kInfinity) return;

  // For each sequence, those of its queries, keys and values.
  const Scratch<float> norms(3 * queries_.batch());
  const std::array operands{&attention_->q, &attention_->k, &attention_->v};
  const int64_t cost = keys_.longest() * attention_->k.dim(1) * depth();
  parallel_for(threads, norms.size(), cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const SequenceSlots& slots = i % 3 == 0 ? queries_ : keys_;
      norms[i] = headrooms[i / 3] < kInfinity ? largest_head_norm(*operands[i % 3], slots, i / 3) : 0;
    }
  });
  for (int64_t b = 0; b < queries_.batch(); ++b) {
    const float bound = norms[3 * b] * norms[(3 * b) + 1] * std::abs(attention_->scale);
    if (!(bound <= headrooms[b]) || norms[(3 * b) + 2] == kInfinity) find_ranges(b, b + 1, false, threads);
  }
}

void AttentionLayout::find_ranges(int64_t first, int64_t end, bool narrows, const Threads& threads) {
  const int64_t scanned = mask_.tensor != nullptr ? keys_.longest() : 0;
  const auto find = [&](const Query& at, float* staging) {
    if (at.slot >= queries_.count(at.batch)) return KeyRange();
    KeyRange range = visible(at);
    const int64_t count = std::min(scanned, range.end - range.first);
    if (count == 0) return range;
    const float* row = bias(at, range.first, count, staging);
    range = unmasked_range(row, range.first, count, narrows ? find_gap(row, count) : MaskGap());
    const int64_t left = range.end - range.first;
    range.filled = keep_.tensor != nullptr && left > 0 && !are_zeros(keep(at, range.first, left, staging), left);
    range.biased |= range.filled;
    return range;
  };
  const int64_t each = range_heads_ * range_slots_;
  parallel_for(threads, (end - first) * each, scanned + 32, [&](int64_t begin, int64_t stop) {
    const Scratch<float> staging(scanned);
    for (int64_t i = (first * each) + begin; i < (first * each) + stop; ++i)
      ranges_[i] = find({i / each, i % each / range_slots_, i % range_slots_}, staging.data());
  });
}

KeyRange AttentionLayout::visible(const Query& at) const {
  const auto [first, end] = attention_->window.visible(at.batch, queries_.position(at.batch, at.slot), keys_.length());
  return {keys_.slots_before(at.batch, first), keys_.slots_before(at.batch, end)};
}

const float* AttentionLayout::read(const BroadcastMask& from, const Query& at, int64_t first, int64_t count,
                                   float* staging) const {
  const auto& [tensor, strides] = from;
  const Tensor& mask = *tensor;
  const int64_t step = strides[3];
  const int64_t row =
      (at.batch * strides[0]) + (at.head * strides[1]) + (queries_.position(at.batch, at.slot) * strides[2]);
  const int64_t start = keys_.position(at.batch, first);
  if (step == 1 && keys_.position(at.batch, first + count - 1) == start + count - 1) {
    if (mask.type() == ElementType::Float32) return mask.data<float>() + row + start;
    flags_to_bias(mask.data<uint8_t>() + row + start, count, staging);
    return staging;
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t element = row + (keys_.position(at.batch, first + i) * step);
    if (mask.type() == ElementType::Float32) {
      staging[i] = mask.data<float>()[element];
    } else {
      staging[i] = mask.data<uint8_t>()[element] != 0 ? 0 : -kInfinity;
    }
  }
  return staging;
}

float AttentionLayout::unattended(int64_t batch) const {
  const bool is_zero = attention_->zero_masked_rows || attention_->zero_nan_weights || keys_.count(batch) == 0;
  return is_zero ? 0 : std::numeric_limits<float>::quiet_NaN();
}

}  // namespace ortolan::impl::compute
