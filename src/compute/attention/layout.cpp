#include "compute/attention/layout.h"

#include <algorithm>
#include <limits>

#include "compute/attention/kernels.h"

namespace ortolan::impl::compute {
namespace {

Strides broadcast_strides(const Tensor* mask) {
  Strides strides = Strides::filled(4, 0);
  for (int axis = 1; mask != nullptr && axis <= mask->rank(); ++axis) {
    if (mask->dim(-axis) != 1) strides[4 - axis] = mask->stride(-axis);
  }
  return strides;
}

bool varies_by_query(const AttentionWindow& window) {
  return window.left != AttentionWindow::kUnbounded || window.right != AttentionWindow::kUnbounded;
}

}  // namespace

AttentionWindow::Keys AttentionWindow::visible(int64_t batch, int64_t query, int64_t count) const {
  const int64_t centre = query + (offsets.empty() ? offset : offsets[batch]);
  int64_t end = key_counts.empty() ? count : std::min(count, key_counts[batch]);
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

AttentionLayout::AttentionLayout(const Attention& attention, const Threads& threads)
    : attention_(&attention),
      group_(attention.q.dim(1) / attention.k.dim(1)),
      queries_(attention.q, attention.query_live),
      keys_(attention.k, attention.key_live),
      mask_strides_(broadcast_strides(attention.mask)),
      range_heads_(mask_strides_[1] != 0 ? attention.q.dim(1) : 1),
      range_slots_(mask_strides_[2] != 0 || varies_by_query(attention.window) ? queries_.longest() : 1),
      ranges_(element_count({queries_.batch(), range_heads_, range_slots_})) {
  find_ranges(threads);
}

void AttentionLayout::find_ranges(const Threads& threads) {
  const int64_t scanned = attention_->mask != nullptr ? keys_.longest() : 0;
  parallel_for(threads, ranges_.size(), scanned + 32, [&](int64_t begin, int64_t end) {
    const Scratch<float> staging(scanned);
    for (int64_t i = begin; i < end; ++i) {
      const Query at{i / range_slots_ / range_heads_, i / range_slots_ % range_heads_, i % range_slots_};
      if (at.slot >= queries_.count(at.batch)) continue;
      const KeyRange seen = visible(at);
      const int64_t count = std::min(scanned, seen.end - seen.first);
      ranges_[i] = count > 0 ? unmasked_range(bias(at, seen.first, count, staging.data()), seen.first, count) : seen;
    }
  });
}

KeyRange AttentionLayout::visible(const Query& at) const {
  const auto [first, end] = attention_->window.visible(at.batch, queries_.position(at.batch, at.slot), keys_.length());
  return {keys_.slots_before(at.batch, first), keys_.slots_before(at.batch, end)};
}

const float* AttentionLayout::bias(const Query& at, int64_t first, int64_t count, float* staging) const {
  const Tensor& mask = *attention_->mask;
  const int64_t step = mask_strides_[3];
  const int64_t row = (at.batch * mask_strides_[0]) + (at.head * mask_strides_[1]) +
                      (queries_.position(at.batch, at.slot) * mask_strides_[2]);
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
      staging[i] = mask.data<uint8_t>()[element] != 0 ? 0 : -std::numeric_limits<float>::infinity();
    }
  }
  return staging;
}

float AttentionLayout::unattended(int64_t batch) const {
  return attention_->zero_masked_rows || keys_.count(batch) == 0 ? 0 : std::numeric_limits<float>::quiet_NaN();
}

}  // namespace ortolan::impl::compute
