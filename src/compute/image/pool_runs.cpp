#include "compute/image/pool_runs.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/check_cancelled.h"
#include "compute/simd.h"
#include "memory/scratch.h"

#define HWY_TARGET_INCLUDE "compute/image/pool_runs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

/// Folds `term(vector, k)` over the runs with `combine`, two vectors at a time. The last ones may overlap.
/// `Count` is the number of runs, or 0 for any.
template <size_t Count, class D, class T, class Term, class Combine>
HWY_INLINE HWY_FLATTEN void fold_with(D d, const Runs<T>& runs, const Term& term, const Combine& combine) {
  const Runs<T> own = runs;
  const int64_t last = own.length - kLanesOf<D>;
  // In a local array, the pointers stay in registers.
  std::array<const T*, Count> held;
  std::copy_n(own.from.data(), Count, held.begin());
  const T* const* const from = Count > 0 ? held.data() : own.from.data();
  const size_t count = Count > 0 ? Count : own.from.size();
  for (int64_t repeat = 0; repeat < own.repeats; ++repeat) {
    const int64_t offset = repeat * own.from_step;
    const auto fold_two = [&](int64_t x, int64_t y) HWY_ATTR {
      auto low = term(hn::LoadU(d, from[0] + offset + x), 0);
      auto high = term(hn::LoadU(d, from[0] + offset + y), 0);
#pragma GCC unroll 2
      for (size_t k = 1; k < count; ++k) {
        low = combine(low, term(hn::LoadU(d, from[k] + offset + x), k));
        high = combine(high, term(hn::LoadU(d, from[k] + offset + y), k));
      }
      hn::StoreU(low, d, own.to + repeat * own.to_step + x);
      hn::StoreU(high, d, own.to + repeat * own.to_step + y);
    };
    int64_t next = 0;
    for (; next + kLanesOf<D> <= last; next += 2 * kLanesOf<D>) fold_two(next, next + kLanesOf<D>);
    if (next < own.length) fold_two(std::min(next, last), last);
  }
}

template <class T, class Term, class Combine>
HWY_INLINE void fold(const Runs<T>& runs, const Term& term, const Combine& combine) {
  const hn::ScalableTag<T> whole;
  if (runs.length < 4) return fold_with<0>(hn::CappedTag<T, 1>(), runs, term, combine);
  if (runs.length < kLanesOf<decltype(whole)>) return fold_with<0>(hn::CappedTag<T, 4>(), runs, term, combine);
  if (runs.from.size() == 2) return fold_with<2>(whole, runs, term, combine);
  if (runs.from.size() == 3) return fold_with<3>(whole, runs, term, combine);
  fold_with<0>(whole, runs, term, combine);
}

}  // namespace

template <class T>
void max_of(const Runs<T>& runs) {
  fold(
      runs, [](auto x, size_t) HWY_ATTR { return x; },
      [](auto a, auto b) HWY_ATTR {
        if constexpr (std::is_integral_v<T>) {
          return hn::Max(a, b);
        } else {
          return maximum(a, b);
        }
      });
}

template <class T>
void sum_of(const Runs<T>& runs, const T* weights) {
  const auto add = [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); };
  if (weights == nullptr) return fold(runs, [](auto x, size_t) HWY_ATTR { return x; }, add);
  fold(runs, [=](auto x, size_t k) HWY_ATTR { return hn::Mul(x, splat<decltype(x)>(weights[k])); }, add);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

template <class T>
bool is_long(const Runs<T>& runs) {
  return std::ssize(runs.from) * runs.length * runs.repeats > 16 * kWorkBetweenChecks;
}

/// Gives `combine` the runs in parts, between which the call can be cancelled.
template <class T, class Combine>
[[gnu::noinline]] void in_parts(const Runs<T>& runs, const Combine& combine) {
  constexpr int64_t kLeastPart = 256;
  const int64_t count = std::ssize(runs.from);
  const Scratch<const T*> from(count);
  for_ranges_cancellably(runs.repeats, count * runs.length, [&](int64_t first_repeat, int64_t end_repeat) {
    for_ranges_cancellably(ceil_div(runs.length, kLeastPart), count * std::min(runs.length, kLeastPart),
                           [&](int64_t begin, int64_t end) {
                             const int64_t first = begin * kLeastPart;
                             for (int64_t k = 0; k < count; ++k)
                               from[k] = runs.from[k] + first_repeat * runs.from_step + first;
                             combine(Runs<T>{from.span(), runs.to + first_repeat * runs.to_step + first,
                                             std::min(end * kLeastPart, runs.length) - first, end_repeat - first_repeat,
                                             runs.from_step, runs.to_step});
                           });
  });
}

}  // namespace

template <class T>
void max_of(const Runs<T>& runs) {
  const auto combine = ORTOLAN_SIMD(max_of<T>);
  is_long(runs) ? in_parts(runs, combine) : combine(runs);
}

template <class T>
void sum_of(const Runs<T>& runs, const T* weights) {
  const auto combine = [weights](const Runs<T>& part) { ORTOLAN_SIMD(sum_of<T>)(part, weights); };
  is_long(runs) ? in_parts(runs, combine) : combine(runs);
}

template void max_of(const Runs<float>&);
template void max_of(const Runs<double>&);
template void max_of(const Runs<int8_t>&);
template void max_of(const Runs<uint8_t>&);
template void sum_of(const Runs<float>&, const float*);
template void sum_of(const Runs<double>&, const double*);

}  // namespace ortolan::impl::compute
#endif
