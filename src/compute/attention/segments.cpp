// Attention for too few queries to fill the lanes. The lanes run along a head instead, and a segment of keys and values
// comes from memory once, for the first rows, and from the L1 cache for the others.

#include <algorithm>

#include "compute/attention/kernels.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention/segments.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention/attention-inl.h"
#include "compute/matrix/float/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

// A share is the largest score, the total of the weights relative to it, and the weighted sum of the values.
constexpr int64_t kPeak = 0;
constexpr int64_t kTotal = 1;
constexpr int64_t kSums = 2;

/// The rows that go through a segment together. Against four keys, or four vectors of a value, they fill the registers.
constexpr int kMostRows = 3;
constexpr int64_t kKeysAhead = 16;

/// Four keys at a time, so it writes up to three scores more than `count`. Unless they are cached, it fetches the
/// values and the keys ahead of their use.
template <int Rows>
HWY_NOINLINE void score(const AttentionLayout& layout, const float* const* q, const Segment& segment, int64_t count,
                        float* scores) {
  const int64_t depth = layout.depth();
  const int64_t value_depth = layout.value_depth();
  const auto [first, k, k_stride, v, v_stride, is_cached] = segment;
  const hn::Full128<float> four;
  for (int64_t key = 0; key < count; key += 4) {
    const float* keys[4];
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < 4; ++i) {
      keys[i] = k + (std::min(key + i, count - 1) * k_stride);
      if (is_cached) continue;
      prefetch_floats(k + ((key + i + kKeysAhead) * k_stride), depth);
      prefetch_floats(v + ((key + i) * v_stride), value_depth);
    }
    Tile<Rows, 4> dots;
    dots.clear();
    for_each_vector(kTag, 0, depth, [&](auto at) HWY_ATTR {
      Floats queries[Rows];
      ORTOLAN_UNROLL
      for (int64_t row = 0; row < Rows; ++row) queries[row] = at.load(q[row]);
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < 4; ++i) {
        const Floats passing = at.load(keys[i]);
        ORTOLAN_UNROLL
        for (int64_t row = 0; row < Rows; ++row) add_product(dots.sums[row][i], queries[row], passing);
      }
    });
    ORTOLAN_UNROLL
    for (int64_t row = 0; row < Rows; ++row) {
      hn::Store(scaled_score(sums_of_lanes(dots.sums[row]), layout.attention().scale), four,
                scores + (row * kSegmentKeys) + key);
    }
  }
}

void apply_mask(const AttentionLayout& layout, const Query& query, int64_t first, int64_t count, float* scores) {
  float staging[kSegmentKeys];
  if (layout.range(query).filled) {
    for_each_vector(kTag, 0, count, [=, keep = layout.keep(query, first, count, staging)](auto at) HWY_ATTR {
      at.store(kept_score(at.load(scores), at.load(keep)), scores);
    });
  }
  for_each_vector(kTag, 0, count, [=, bias = layout.bias(query, first, count, staging)](auto at) HWY_ATTR {
    at.store(hn::Add(at.load(scores), at.load(bias)), scores);
  });
}

/// Turns a query's scores for `count` slots from `first` into weights, and notes their peak and total in its share.
void exponentiate(const AttentionLayout& layout, const Query& query, int64_t first, int64_t count, float* scores,
                  float* share) {
  const KeyRange& range = layout.range(query);
  if (layout.attention().softcap != 0) cap_scores(scores, count, layout.attention().softcap);
  if (range.biased && count > 0) apply_mask(layout, query, first, count, scores);
  const int64_t padded = round_up(count, kLanes);
  std::fill(scores, scores + std::clamp<int64_t>(range.first - first, 0, count), kMinusInfinity);
  std::fill(scores + std::clamp<int64_t>(range.end - first, 0, count), scores + padded, kMinusInfinity);

  const float peak = largest_of(kTag, scores, padded, kLowestScore);
  Floats total = hn::Zero(kTag);
  for (int64_t i = 0; i < padded; i += kLanes) {
    const Floats weight = exp_nonpositive(hn::Sub(hn::Load(kTag, scores + i), hn::Set(kTag, peak)));
    hn::Store(weight, kTag, scores + i);
    total = hn::Add(total, weight);
  }
  share[kPeak] = peak;
  share[kTotal] = sum_of_lanes(total);
}

template <int Rows>
void attend_with_rows(const AttentionLayout& layout, KeyHead head, int64_t first_row, Segment segment, float* shares) {
  const float* q[Rows];
  int64_t first = segment.first + kSegmentKeys;
  int64_t end = segment.first;
  for (int64_t row = 0; row < Rows; ++row) {
    const Query query = layout.query(head, first_row + row);
    q[row] = layout.q(query);
    first = std::min(first, layout.range(query).first);
    end = std::max(end, layout.range(query).end);
  }
  first = std::max(first, segment.first);
  const int64_t count = std::max<int64_t>(std::min(end, segment.first + kSegmentKeys) - first, 0);
  if (count > 0) {
    segment.k += (first - segment.first) * segment.k_stride;
    segment.v += (first - segment.first) * segment.v_stride;
  }
  segment.is_cached |= first_row > 0;

  HWY_ALIGN float scores[Rows * kSegmentKeys];
  score<Rows>(layout, q, segment, count, scores);
  for (int64_t row = 0; row < Rows; ++row) {
    exponentiate(layout, layout.query(head, first_row + row), first, count, scores + (row * kSegmentKeys),
                 shares + (row * share_size(layout)));
  }
  weigh_rows<Rows>(scores, segment.v, count, segment.v_stride, layout.value_depth(), shares + kSums, kSegmentKeys,
                   share_size(layout));
}

}  // namespace

void attend_to_segment(const AttentionLayout& layout, KeyHead head, const Segment& segment, float* shares) {
  const int64_t rows = layout.row_count(head);
  for (int64_t row = 0; row < rows;) {
    // Four rows go as two and two.
    with_constant<kMostRows>(rows - row == 4 ? 2 : rows - row, [&]<int Rows>() HWY_ATTR {
      attend_with_rows<Rows>(layout, head, row, segment, shares + (row * share_size(layout)));
      row += Rows;
    });
  }
}

void stream_floats(const float* from, float* to, int64_t count) {
  const int64_t streamed = reinterpret_cast<uintptr_t>(to) % sizeof(Floats) == 0 ? count / kLanes * kLanes : 0;
  for (int64_t i = 0; i < streamed; i += kLanes) {
    __builtin_prefetch(from + count + i, 0, 2);
    hn::Stream(hn::LoadU(kTag, from + i), kTag, to + i);
  }
  std::copy(from + streamed, from + count, to + streamed);
}

void merge_shares(const AttentionLayout& layout, const Query& query, const float* shares, int64_t count,
                  int64_t stride) {
  const float* sinks = layout.attention().sinks;
  const Scratch<float> weights(count + 1);
  for (int64_t i = 0; i < count; ++i) weights[i] = shares[(i * stride) + kPeak];
  weights[count] = sinks != nullptr ? sinks[query.head] : kMinusInfinity;
  const Floats peak = hn::Set(kTag, largest_of(kTag, weights.data(), weights.size(), kLowestScore));
  for_each_vector(kTag, 0, weights.size(), [&](auto at) HWY_ATTR {
    at.store(exp_nonpositive(hn::Sub(at.load(weights.data()), peak)), weights.data());
  });
  float total = weights[count];
  for (int64_t i = 0; i < count; ++i) total += weights[i] * shares[(i * stride) + kTotal];

  float* const output = layout.output(query);
  if (total == 0) return attend_by_formula(layout, query);
  for (float& weight : weights) weight /= total;
  weigh_rows(weights.data(), shares + kSums, count, stride, layout.value_depth(), output);
  Floats faults = hn::Zero(kTag);
  for_each_vector(kTag, 0, layout.value_depth(),
                  [&](auto at) HWY_ATTR { faults = note_faults(at.load(output), faults); });
  if (!hn::AllFalse(kTag, hn::IsNaN(faults))) attend_by_formula(layout, query);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void attend_to_segment(const AttentionLayout& layout, KeyHead head, const Segment& segment, float* shares) {
  ORTOLAN_SIMD(attend_to_segment)(layout, head, segment, shares);
}

void stream_floats(const float* from, float* to, int64_t count) {
  if (from != to) ORTOLAN_SIMD(stream_floats)(from, to, count);
}

void finish_streaming() { hwy::FlushStream(); }

void merge_shares(const AttentionLayout& layout, const Query& query, const float* shares, int64_t count,
                  int64_t stride) {
  ORTOLAN_SIMD(merge_shares)(layout, query, shares, count, stride);
}

}  // namespace ortolan::impl::compute
#endif
