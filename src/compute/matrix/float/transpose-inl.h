// Columns of a matrix into the lanes of vectors. Include after <hwy/highway.h>.
#if defined(ORTOLAN_COMPUTE_MATRIX_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_TRANSPOSE_INL_H
#undef ORTOLAN_COMPUTE_MATRIX_TRANSPOSE_INL_H
#else
#define ORTOLAN_COMPUTE_MATRIX_TRANSPOSE_INL_H
#endif

#include <hwy/highway.h>

#include "compute/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

/// Four floats from each of every fourth column, side by side.
template <class D>
HWY_INLINE hn::Vec<D> load_fours(D d, const float* from, int64_t column_stride) {
  if constexpr (kLanesOf<D> == 4) {
    return LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return Combine(d, load_fours(half, from + kLanesOf<D> / 2 * column_stride, column_stride),
                   load_fours(half, from, column_stride));
  }
}

/// Calls `take(row, vector)` for the first four rows of as many contiguous columns as a vector has lanes. It transposes
/// 4 x 4 squares, one in each 128 bits.
template <class Take>
HWY_INLINE void transpose_fours(const float* from, int64_t column_stride, const Take& take) {
  const hn::ScalableTag<float> d;
  const auto c0 = load_fours(d, from, column_stride);
  const auto c1 = load_fours(d, from + column_stride, column_stride);
  const auto c2 = load_fours(d, from + 2 * column_stride, column_stride);
  const auto c3 = load_fours(d, from + 3 * column_stride, column_stride);
  const auto even_low = InterleaveLower(d, c0, c2);
  const auto odd_low = InterleaveLower(d, c1, c3);
  const auto even_high = InterleaveUpper(d, c0, c2);
  const auto odd_high = InterleaveUpper(d, c1, c3);
  take(0, InterleaveLower(d, even_low, odd_low));
  take(1, InterleaveUpper(d, even_low, odd_low));
  take(2, InterleaveLower(d, even_high, odd_high));
  take(3, InterleaveUpper(d, even_high, odd_high));
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
