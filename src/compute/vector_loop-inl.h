// A loop over an array of any length, whose body is written once. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_VECTOR_LOOP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_VECTOR_LOOP_INL_H_
#undef ORTOLAN_COMPUTE_VECTOR_LOOP_INL_H_
#else
#define ORTOLAN_COMPUTE_VECTOR_LOOP_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

/// A place in an array where a whole vector fits.
template <class D>
struct WholeVector {
  using T = hn::TFromD<D>;
  int64_t offset;

  HWY_INLINE hn::Vec<D> load(const T* array) const { return hn::LoadU(D(), array + offset); }
  HWY_INLINE void store(hn::Vec<D> v, T* array) const { hn::StoreU(v, D(), array + offset); }
  HWY_INLINE hn::Vec<D> padded(hn::Vec<D> v, T /*rest*/) const { return v; }
  /// The same place in an array of another type, whose vectors have as many lanes.
  template <class Other>
  HWY_INLINE WholeVector<Other> as(Other /*d*/) const {
    return {offset};
  }
};

/// The end of an array, where only `count` lanes fit. The others load as zeros.
template <class D>
struct PartialVector {
  using T = hn::TFromD<D>;
  int64_t offset;
  int64_t count;

  HWY_INLINE hn::Vec<D> load(const T* array) const { return load_first(D(), array + offset, count); }
  HWY_INLINE void store(hn::Vec<D> v, T* array) const { store_first(v, D(), array + offset, count); }
  /// `v`, with `rest` in the lanes beyond the array.
  HWY_INLINE hn::Vec<D> padded(hn::Vec<D> v, T rest) const {
    return hn::IfThenElse(hn::FirstN(D(), static_cast<std::size_t>(count)), v, hn::Set(D(), rest));
  }
  template <class Other>
  HWY_INLINE PartialVector<Other> as(Other /*d*/) const {
    return {offset, count};
  }
};

/// The place at `offset` in `count` elements. Only AVX-512 heeds `count`: on other targets a whole vector must fit.
template <class D>
HWY_INLINE auto masked_place(D /*d*/, int64_t offset, [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_AVX3
  return PartialVector<D>{offset, HWY_MAX(HWY_MIN(count - offset, kLanesOf<D>), 0)};
#else
  return WholeVector<D>{offset};
#endif
}

/// Calls `body(at)` with the places that cover `begin` to `end`-1. Mark the lambda `HWY_ATTR`.
template <class D, class Body>
HWY_INLINE HWY_FLATTEN void for_each_vector(D /*d*/, int64_t begin, int64_t end, const Body& body) {
  for (; begin + kLanesOf<D> <= end; begin += kLanesOf<D>) body(WholeVector<D>{begin});
  if (begin < end) body(PartialVector<D>{begin, end - begin});
}

/// Calls `body(state, at)` for those places on four copies of `start` in turn, so that the latency of one chain of
/// additions does not set the pace, and returns the copies merged by `merge(a, b)`.
template <class D, class State, class Body, class Merge>
HWY_INLINE HWY_FLATTEN State fold_vectors(D d, int64_t begin, int64_t end, State start, const Body& body,
                                          const Merge& merge) {
  constexpr int64_t kLanes = kLanesOf<D>;
  State s0 = start;
  State s1 = start;
  State s2 = start;
  State s3 = start;
  for (; begin + (4 * kLanes) <= end; begin += 4 * kLanes) {
    s0 = body(s0, WholeVector<D>{begin});
    s1 = body(s1, WholeVector<D>{begin + kLanes});
    s2 = body(s2, WholeVector<D>{begin + (2 * kLanes)});
    s3 = body(s3, WholeVector<D>{begin + (3 * kLanes)});
  }
  State state = merge(merge(s0, s1), merge(s2, s3));
  for_each_vector(d, begin, end, [&](auto at) HWY_ATTR { state = body(state, at); });
  return state;
}

/// The sum of `term(at)` over `count` elements. Long arrays are summed in pieces, which keeps the error small.
template <class D, class Term>
HWY_INLINE hn::TFromD<D> sum_over(D d, int64_t count, const Term& term) {
  using V = hn::Vec<D>;
  constexpr int64_t kPiece = 4096;
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kPiece) {
    total += sum_of_lanes(fold_vectors(
        d, begin, HWY_MIN(count, begin + kPiece), hn::Zero(d),
        [&](V sum, auto at) HWY_ATTR { return hn::Add(sum, at.padded(term(at), 0)); },
        [](V a, V b) HWY_ATTR { return hn::Add(a, b); }));
  }
  return static_cast<hn::TFromD<D>>(total);
}

/// The largest of `floor` and the `count` elements that are not NaN.
template <class D, class T>
HWY_INLINE T largest_of(D d, const T* x, int64_t count, T floor) {
  using V = hn::Vec<D>;
  return max_of_lanes(fold_vectors(
      d, 0, count, hn::Set(d, floor),
      [&](V most, auto at) HWY_ATTR { return at_least(most, at.padded(at.load(x), floor)); },
      [](V a, V b) HWY_ATTR { return hn::Max(a, b); }));
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
