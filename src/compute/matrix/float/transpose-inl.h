// Columns of a matrix into the lanes of vectors. Include after <hwy/highway.h>.
#if defined(ORTOLAN_COMPUTE_MATRIX_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_TRANSPOSE_INL_H
#undef ORTOLAN_COMPUTE_MATRIX_TRANSPOSE_INL_H
#else
#define ORTOLAN_COMPUTE_MATRIX_TRANSPOSE_INL_H
#endif

#include <hwy/highway.h>

#include "compute/matrix/float/tile-inl.h"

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

/// Transposes the 4 x 4 square in each 128 bits of four vectors, and calls `take(row, vector)` with the results.
template <class V, class Take>
HWY_INLINE void transpose_squares(V c0, V c1, V c2, V c3, const Take& take) {
  const hn::DFromV<V> d;
  const auto even_low = InterleaveLower(d, c0, c2);
  const auto odd_low = InterleaveLower(d, c1, c3);
  const auto even_high = InterleaveUpper(d, c0, c2);
  const auto odd_high = InterleaveUpper(d, c1, c3);
  take(0, InterleaveLower(d, even_low, odd_low));
  take(1, InterleaveUpper(d, even_low, odd_low));
  take(2, InterleaveLower(d, even_high, odd_high));
  take(3, InterleaveUpper(d, even_high, odd_high));
}

/// Calls `take(row, vector)` for the first four rows of as many contiguous columns as a vector has lanes.
template <class Take>
HWY_INLINE void transpose_fours(const float* from, int64_t column_stride, const Take& take) {
  const auto column = [&](int64_t i) HWY_ATTR {
    return load_fours(hn::ScalableTag<float>(), from + i * column_stride, column_stride);
  };
  transpose_squares(column(0), column(1), column(2), column(3), take);
}

/// The same for eight rows. With AVX-512 it takes half as many loads.
template <class Take>
HWY_INLINE void transpose_eights(const float* from, int64_t column_stride, const Take& take) {
#if HWY_TARGET == HWY_AVX3
  const hn::ScalableTag<float> d;
  const hn::Half<decltype(d)> half;
  // Each 128 bits are four columns: of the first four rows and then of the others, twice over.
  hn::Vec<decltype(d)> squares[2][4];
  ORTOLAN_UNROLL
  for (int64_t side = 0; side < 2; ++side) {
    const float* const first = opaque(from + 8 * side * column_stride);
    const auto pair = [&](int64_t i) HWY_ATTR {
      return Combine(d, LoadU(half, first + (i + 4) * column_stride), LoadU(half, first + i * column_stride));
    };
    transpose_squares(pair(0), pair(1), pair(2), pair(3),
                      [&](int row, auto lanes) HWY_ATTR { squares[side][row] = lanes; });
  }
  ORTOLAN_UNROLL
  for (int row = 0; row < 4; ++row)
    take(row, hn::Vec<decltype(d)>{_mm512_shuffle_f32x4(squares[0][row].raw, squares[1][row].raw, 0x88)});
  ORTOLAN_UNROLL
  for (int row = 0; row < 4; ++row)
    take(row + 4, hn::Vec<decltype(d)>{_mm512_shuffle_f32x4(squares[0][row].raw, squares[1][row].raw, 0xdd)});
#else
  transpose_fours(from, column_stride, take);
  transpose_fours(from + 4, column_stride, [&](int64_t row, auto lanes) HWY_ATTR { take(row + 4, lanes); });
#endif
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
