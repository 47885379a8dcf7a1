// Moves rows into the lanes of vectors, and back. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_ATTENTION_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_ATTENTION_LANES_INL_H_
#undef ORTOLAN_COMPUTE_ATTENTION_LANES_INL_H_
#else
#define ORTOLAN_COMPUTE_ATTENTION_LANES_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/attention/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

// Shuffles across the 128-bit blocks of a vector are slow, so loads and stores do that part of a transposition.

/// Four floats from each of rows[0], rows[4] and so on.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const float* const* rows, int64_t column) {
  if constexpr (kLanesOf<D> == 4) {
    return hn::LoadU(d, rows[0] + column);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, rows + (kLanesOf<D> / 2), column), load_blocks(half, rows, column));
  }
}

template <class D>
HWY_INLINE void store_blocks(hn::Vec<D> v, D d, float* const* rows, int64_t column) {
  if constexpr (kLanesOf<D> == 4) {
    hn::StoreU(v, d, rows[0] + column);
  } else {
    const hn::Half<D> half;
    store_blocks(hn::LowerHalf(half, v), half, rows, column);
    store_blocks(hn::UpperHalf(half, v), half, rows + (kLanesOf<D> / 2), column);
  }
}

/// Transposes the 4 x 4 matrix in each block of `in(0)` to `in(3)`, and calls `out(i, vector)` with the result.
template <class In, class Out>
HWY_INLINE void transpose_blocks(const In& in, const Out& out) {
  const Floats a = in(0);
  const Floats b = in(1);
  const Floats c = in(2);
  const Floats d = in(3);
  const Floats ac_low = hn::InterleaveLower(kTag, a, c);
  const Floats bd_low = hn::InterleaveLower(kTag, b, d);
  const Floats ac_high = hn::InterleaveUpper(kTag, a, c);
  const Floats bd_high = hn::InterleaveUpper(kTag, b, d);
  out(0, hn::InterleaveLower(kTag, ac_low, bd_low));
  out(1, hn::InterleaveUpper(kTag, ac_low, bd_low));
  out(2, hn::InterleaveLower(kTag, ac_high, bd_high));
  out(3, hn::InterleaveUpper(kTag, ac_high, bd_high));
}

/// Calls `take(column, vector)` for each column of as many rows as a vector has lanes.
template <class Take>
HWY_INLINE HWY_FLATTEN void read_columns(const float* const* rows, int64_t count, const Take& take) {
  int64_t column = 0;
  for (; column + 4 <= count; column += 4) {
    transpose_blocks([&](int64_t i) HWY_ATTR { return load_blocks(kTag, rows + i, column); },
                     [&](int64_t i, Floats v) HWY_ATTR { take(column + i, v); });
  }
  for (; column < count; ++column) {
    HWY_ALIGN float lanes[kLanes];
    for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = rows[lane][column];
    take(column, hn::Load(kTag, lanes));
  }
}

/// Sets each column of as many rows as a vector has lanes to `give(column)`.
template <class Give>
HWY_INLINE HWY_FLATTEN void write_columns(float* const* rows, int64_t count, const Give& give) {
  int64_t column = 0;
  for (; column + 4 <= count; column += 4) {
    transpose_blocks([&](int64_t i) HWY_ATTR { return give(column + i); },
                     [&](int64_t i, Floats v) HWY_ATTR { store_blocks(v, kTag, rows + i, column); });
  }
  for (; column < count; ++column) {
    HWY_ALIGN float lanes[kLanes];
    hn::Store(give(column), kTag, lanes);
    for (int64_t lane = 0; lane < kLanes; ++lane) rows[lane][column] = lanes[lane];
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
