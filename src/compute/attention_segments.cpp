// Attention for too few queries to fill the lanes. The lanes run along a head instead, and a segment of keys and values
// comes from memory once, for the first row, and from the L1 cache for the others.

#include <algorithm>

#include "compute/attention_kernels.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention_segments.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention-inl.h"
#include "compute/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

// A share is the largest score, the total of the weights relative to it, and the weighted sum of the values.
constexpr int64_t kPeak = 0;
constexpr int64_t kTotal = 1;
constexpr int64_t kSums = 2;

/// One row's weights for the keys that it sees in a segment.
struct Weights {
  HWY_ALIGN float of_key[kSegmentKeys + kLanes];
  int64_t first;
  int64_t count;
};

template <class D>
HWY_INLINE hn::Vec<hn::Full128<float>> add_blocks(D /*d*/, hn::Vec<D> v) {
  if constexpr (kLanesOf<D> == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return add_blocks(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

HWY_INLINE Floats add_interleaved(Floats a, Floats b) {
  return hn::Add(hn::InterleaveLower(kTag, a, b), hn::InterleaveUpper(kTag, a, b));
}

/// Four keys at a time, so it writes up to three scores more than `count`. Meanwhile it asks for the values, if given.
void score(const AttentionLayout& layout, const float* q, const float* k, const float* v, int64_t count,
           float* scores) {
  const int64_t depth = layout.depth();
  const int64_t value_depth = layout.value_depth();
  const int64_t k_stride = layout.attention().k.stride(2);
  const int64_t v_stride = layout.attention().v.stride(2);
  const hn::Full128<float> four;
  const auto scale = hn::Set(four, layout.attention().scale);
  for (int64_t key = 0; key < count; key += 4) {
    const float* rows[4];
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < 4; ++i) {
      rows[i] = k + (std::min(key + i, count - 1) * k_stride);
      if (v != nullptr) prefetch_floats(v + (std::min(key + i, count - 1) * v_stride), value_depth);
    }
    Tile<4, 1> dots;
    dots.clear();
    for_each_vector(kTag, 0, depth, [&](auto at) HWY_ATTR {
      const Floats query = at.load(q);
      dots.for_each([&](Floats& dot, int64_t i, int64_t) HWY_ATTR { dot = hn::MulAdd(query, at.load(rows[i]), dot); });
    });
    const Floats sums = add_interleaved(add_interleaved(dots.sums[0][0], dots.sums[2][0]),
                                        add_interleaved(dots.sums[1][0], dots.sums[3][0]));
    hn::Store(hn::Mul(add_blocks(kTag, sums), scale), four, scores + key);
  }
}

void add_bias(const float* bias, float mask_peak, int64_t count, float* scores) {
  for_each_vector(kTag, 0, count, [=](auto at) HWY_ATTR {
    const Floats added = at.load(bias);
    const auto masked = is_masked(added, hn::Set(kTag, mask_peak));
    at.store(hn::IfThenElse(masked, hn::Set(kTag, kMinusInfinity), hn::Add(at.load(scores), added)), scores);
  });
}

void exponentiate(Weights& weights, float* share) {
  float* const scores = weights.of_key;
  hn::StoreU(hn::Set(kTag, kMinusInfinity), kTag, scores + weights.count);
  const int64_t count = round_up(weights.count, kLanes);
  const float peak = largest_of(kTag, scores, count, kLowestScore);
  share[kPeak] = peak;
  share[kTotal] = sum_over(kTag, count, [=](auto at) HWY_ATTR {
    const Floats weight = exp_nonpositive(hn::Sub(at.load(scores), hn::Set(kTag, peak)));
    at.store(weight, scores);
    return weight;
  });
}

}  // namespace

void attend_to_segment(const AttentionLayout& layout, KeyHead head, int64_t segment, float* shares) {
  const Attention& attention = layout.attention();
  const Scratch<Weights> rows(layout.row_count(head));
  for (int64_t row = 0; row < rows.size(); ++row) {
    const Query query = layout.query(head, row);
    const KeyRange range = layout.range(query);
    const int64_t first = std::max(range.first, segment * kSegmentKeys);
    const int64_t count = std::max<int64_t>(std::min(range.end, (segment + 1) * kSegmentKeys) - first, 0);
    float* const scores = rows[row].of_key;
    rows[row].first = first;
    rows[row].count = count;
    if (count > 0) {
      score(layout, layout.q(query), layout.k(head, first), row == 0 ? layout.v(head, first) : nullptr, count, scores);
      if (attention.softcap != 0) cap_scores(scores, count, attention.softcap);
      float staging[kSegmentKeys];
      if (range.biased) add_bias(layout.bias(query, first, count, staging), range.mask_peak, count, scores);
    }
    exponentiate(rows[row], shares + (row * share_size(layout)));
  }
  for (int64_t row = 0; row < rows.size(); ++row) {
    float* const share = shares + (row * share_size(layout));
    const int64_t count = share[kTotal] == 0 ? 0 : rows[row].count;
    weigh_rows(rows[row].of_key, layout.v(head, count > 0 ? rows[row].first : 0), count, attention.v.stride(2),
               layout.value_depth(), share + kSums);
  }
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
  if (total == 0) {
    std::fill_n(output, layout.value_depth(), layout.unattended(query.batch));
    return;
  }
  for (float& weight : weights) weight /= total;
  weigh_rows(weights.data(), shares + kSums, count, stride, layout.value_depth(), output);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void attend_to_segment(const AttentionLayout& layout, KeyHead head, int64_t segment, float* shares) {
  ORTOLAN_SIMD(attend_to_segment)(layout, head, segment, shares);
}

void merge_shares(const AttentionLayout& layout, const Query& query, const float* shares, int64_t count,
                  int64_t stride) {
  ORTOLAN_SIMD(merge_shares)(layout, query, shares, count, stride);
}

}  // namespace ortolan::impl::compute
#endif
