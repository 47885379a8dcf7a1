// What the attention kernels share. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_ATTENTION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_ATTENTION_INL_H_
#undef ORTOLAN_COMPUTE_ATTENTION_INL_H_
#else
#define ORTOLAN_COMPUTE_ATTENTION_INL_H_
#endif

#include <hwy/highway.h>

#include <limits>

#include "compute/matrix/float/tile-inl.h"
#include "compute/vector_loop-inl.h"
#include "compute/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;

inline constexpr FloatTag kTag;
inline constexpr int64_t kLanes = kLanesOf<FloatTag>;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kMinusInfinity = -kInfinity;
/// Where the search for the largest score starts. It is finite so that subtracting it from -infinity gives no NaN.
inline constexpr float kLowestScore = std::numeric_limits<float>::lowest();

/// The score where `keep`, a bool mask read as a bias, lets it stand, and otherwise zero.
HWY_INLINE Floats kept_score(Floats score, Floats keep) {
  return hn::IfThenElseZero(hn::Eq(keep, hn::Zero(kTag)), score);
}

/// NaN in the lanes where `v` is not finite, and elsewhere `faults`.
HWY_INLINE Floats note_faults(Floats v, Floats faults) { return hn::MulAdd(v, hn::Zero(kTag), faults); }

/// A sum that has overflowed may even have the wrong sign, so it gives NaN, which leaves its row to the formula.
template <class V>
HWY_INLINE V scaled_score(V sum, float scale) {
  return hn::MulAdd(sum, splat<V>(0), hn::Mul(sum, splat<V>(scale)));
}

HWY_INLINE void cap_scores(float* scores, int64_t count, float softcap) {
  const Floats cap = hn::Set(kTag, softcap);
  const Floats inverse = hn::Set(kTag, 1 / softcap);
  for_each_vector(kTag, 0, count,
                  [=](auto at) HWY_ATTR { at.store(hn::Mul(cap, tanh(hn::Mul(at.load(scores), inverse))), scores); });
}

/// `Sums` sums of `count` rows that lie `stride` apart, each row times its weight.
template <int Sums = 1>
HWY_NOINLINE void weigh_rows(const float* weights, const float* rows, int64_t count, int64_t stride, int64_t columns,
                             float* sums, int64_t weights_stride = 0, int64_t sums_stride = 0) {
  int64_t column = 0;
  const auto sweep = [&]<int Vectors>() HWY_ATTR {
    for (; column + (Vectors * kLanes) <= columns; column += Vectors * kLanes) {
      Tile<Sums, Vectors> tile;
      tile.clear();
      tile.accumulate(weights, weights_stride, 1, rows + column, stride, count);
      tile.store(sums + column, sums_stride);
    }
  };
  if constexpr (Sums == 1) sweep.template operator()<8>();
  sweep.template operator()<4>();
  for_each_vector(kTag, column, columns, [=](auto at) HWY_ATTR {
    Tile<Sums, 1> tile;
    tile.clear();
    for (int64_t i = 0; i < count; ++i) {
      tile.multiply_add([=](int64_t sum) HWY_ATTR { return weights[(sum * weights_stride) + i]; },
                        [=](int64_t) HWY_ATTR { return at.load(rows + (i * stride)); });
    }
    tile.for_each([=](Floats& total, int64_t sum, int64_t) HWY_ATTR { at.store(total, sums + (sum * sums_stride)); });
  });
}

/// Asks for `count` floats ahead of their use.
HWY_INLINE void prefetch_floats(const float* from, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(from + i, 0, 2);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
