#include "compute/attention/stored_keys.h"

#include <algorithm>

#include "compute/attention/kernels.h"
#include "compute/convert/convert.h"
#include "compute/copy/runs.h"

namespace ortolan::impl::compute {
namespace {

std::byte* row_at(const Tensor& rows, KeyHead head, int64_t row) {
  const int64_t offset = (head.batch * rows.stride(0)) + (head.head * rows.stride(1)) + (row * rows.stride(2));
  return rows.mutable_data() + (offset * element_size(rows.type()));
}

float* floats_at(const Tensor& rows, KeyHead head, int64_t row) {
  return reinterpret_cast<float*>(row_at(rows, head, row));
}

/// How many of a segment's rows lie in the past.
int64_t past_rows(const Attention& attention, KeyHead head, int64_t first) {
  if (attention.past.k == nullptr) return 0;
  return std::clamp<int64_t>(attention.past.counts[head.batch] - first, 0, kSegmentKeys);
}

void copy_rows(const Tensor& from, const Tensor& to, KeyHead head, int64_t first, int64_t count) {
  if (from.data() == to.data() && from.shape() == to.shape()) return;
  copy_runs(row_at(from, head, first), 0, row_at(to, head, first), 0, 1, count * to.dim(3) * element_size(to.type()));
}

void copy_segment(const Attention& attention, KeyHead head, int64_t first) {
  const int64_t count = past_rows(attention, head, first);
  if (count == 0) return;
  copy_rows(*attention.past.k, attention.k, head, first, count);
  copy_rows(*attention.past.v, attention.v, head, first, count);
}

/// The past comes from memory once. The present is not read before the next token, so it goes around the caches.
void attend_while_copying(const AttentionLayout& layout, KeyHead head, int64_t first, float* shares) {
  const Attention& attention = layout.attention();
  const Segment past{first, floats_at(*attention.past.k, head, first), layout.depth(),
                     floats_at(*attention.past.v, head, first), layout.value_depth()};
  attend_to_segment(layout, head, past, shares);
  stream_floats(past.k, floats_at(attention.k, head, first), kSegmentKeys * past.k_stride);
  stream_floats(past.v, floats_at(attention.v, head, first), kSegmentKeys * past.v_stride);
  finish_streaming();
}

void widen_rows(const Tensor& rows, KeyHead head, int64_t first, int64_t count, float* to) {
  const Shape shape{count * rows.dim(3)};
  convert(Tensor(rows.type(), shape, row_at(rows, head, first)), Tensor(ElementType::Float32, shape, to),
          single_thread());
}

void attend_widened(const AttentionLayout& layout, KeyHead head, int64_t first, float* shares) {
  const Attention& attention = layout.attention();
  const int64_t end = attention.window.visible(head.batch, layout.queries().length() - 1, layout.keys().length()).end;
  const int64_t count = std::clamp<int64_t>(end - first, 0, kSegmentKeys);
  const Scratch<float> k(count * layout.depth());
  const Scratch<float> v(count * layout.value_depth());
  if (count > 0) {
    widen_rows(attention.k, head, first, count, k.data());
    widen_rows(attention.v, head, first, count, v.data());
  }
  attend_to_segment(layout, head, {first, k.data(), layout.depth(), v.data(), layout.value_depth(), true}, shares);
}

}  // namespace

const float* read_row(const AttentionLayout& layout, const Tensor& rows, KeyHead head, int64_t slot, float* buffer) {
  if (rows.type() == ElementType::Float32) return layout.keys().row(rows, head.batch, head.head, slot);
  widen_rows(rows, head, slot, 1, buffer);
  return buffer;
}

void attend_to_stored_segment(const AttentionLayout& layout, KeyHead head, int64_t segment, float* shares) {
  const Attention& attention = layout.attention();
  const int64_t first = segment * kSegmentKeys;
  const bool is_narrow = attention.k.type() != ElementType::Float32;
  if (!is_narrow && past_rows(attention, head, first) == kSegmentKeys)
    return attend_while_copying(layout, head, first, shares);
  copy_segment(attention, head, first);
  if (is_narrow) return attend_widened(layout, head, first, shares);
  // Of packed sequences, a short one may end before the segment.
  const int64_t slot = std::min(first, layout.keys().count(head.batch));
  attend_to_segment(layout, head,
                    {first, layout.k(head, slot), attention.k.stride(2), layout.v(head, slot), attention.v.stride(2)},
                    shares);
}

void copy_past(const Attention& attention, const Threads& threads) {
  if (attention.past.k == nullptr) return;
  const Tensor& past = *attention.past.k;
  const int64_t segments = ceil_div(past.dim(2), kSegmentKeys);
  parallel_for(threads, past.dim(0) * past.dim(1) * segments, 4 * kSegmentKeys * past.dim(3),
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) {
                   copy_segment(attention, {i / segments / past.dim(1), i / segments % past.dim(1)},
                                i % segments * kSegmentKeys);
                 }
               });
}

}  // namespace ortolan::impl::compute
