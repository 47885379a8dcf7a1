// Small things on Highway vectors. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_LANES_INL_H_
#undef ORTOLAN_COMPUTE_LANES_INL_H_
#else
#define ORTOLAN_COMPUTE_LANES_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <cstring>

/// Before a loop over the rows or vectors of a tile, which stays in registers only if every such loop is unrolled.
#define ORTOLAN_UNROLL _Pragma("GCC unroll 32")

/// The intrinsic of this name for the target's vectors, on x86 alone.
#undef ORTOLAN_X86
#if HWY_TARGET == HWY_AVX3
#define ORTOLAN_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define ORTOLAN_X86(name) _mm256_##name
#elif HWY_TARGET == HWY_SSE4
#define ORTOLAN_X86(name) _mm_##name
#endif

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The number of lanes in a vector of `D`, a constant on every target of ours.
template <class D>
inline constexpr int64_t kLanesOf = static_cast<int64_t>(hn::MaxLanes(D{}));

/// Copies fewer than 2 * kBytes bytes, a multiple of kUnit, without a call or a loop.
template <std::size_t kBytes, std::size_t kUnit>
HWY_INLINE void copy_few(const void* from, void* to, std::size_t bytes) {
  if (bytes >= kBytes) {
    std::memcpy(to, from, kBytes);
    if constexpr (kBytes > kUnit) {
      std::memcpy(static_cast<char*>(to) + bytes - kBytes, static_cast<const char*>(from) + bytes - kBytes, kBytes);
    }
  } else if constexpr (kBytes > kUnit) {
    copy_few<kBytes / 2, kUnit>(from, to, bytes);
  }
}

/// The first `count` elements at `from` (0 to a whole vector), then zeros. Touches no memory beyond them.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, int64_t count) {
  using T = hn::TFromD<D>;
  constexpr std::size_t kBytes = sizeof(T) * kLanesOf<D>;
  if constexpr (HWY_TARGET == HWY_AVX3 || (kBytes == 32 && sizeof(T) >= 4)) {
    return hn::MaskedLoad(hn::FirstN(d, static_cast<std::size_t>(count)), d, from);
  } else {
    HWY_ALIGN T lanes[kLanesOf<D>] = {};
    copy_few<kBytes, sizeof(T)>(from, lanes, static_cast<std::size_t>(count) * sizeof(T));
    return hn::Load(d, lanes);
  }
}

/// Stores the first `count` lanes (0 to a whole vector). Touches no memory beyond them.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  using T = hn::TFromD<D>;
  constexpr std::size_t kBytes = sizeof(T) * kLanesOf<D>;
  // AVX2's masked store takes twenty cycles on some cores.
  if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::BlendedStore(v, hn::FirstN(d, static_cast<std::size_t>(count)), d, to);
  } else {
    HWY_ALIGN T lanes[kLanesOf<D>];
    hn::Store(v, d, lanes);
    copy_few<kBytes, sizeof(T)>(lanes, to, static_cast<std::size_t>(count) * sizeof(T));
  }
}

/// A vector of type `V` with `value` in every lane.
template <class V>
HWY_INLINE V splat(hn::TFromD<hn::DFromV<V>> value) {
  return hn::Set(hn::DFromV<V>(), value);
}

/// Has the vector computed here and now: GCC neither moves that elsewhere nor repeats it for each use.
template <class V>
HWY_INLINE V in_register(V v) {
#ifdef ORTOLAN_X86
  asm volatile("" : "+v"(v.raw));
#endif
  return v;
}

/// Takes the 32-bit lanes for a matrix with this many columns, and transposes it.
template <int Columns, class V>
HWY_INLINE V transposed_words(V v) {
  constexpr int kRows = kLanesOf<hn::DFromV<V>> / Columns;
  static constexpr auto kOrder = [] {
    std::array<int32_t, kLanesOf<hn::DFromV<V>>> order{};
    for (int i = 0; i < kRows * Columns; ++i) order[i] = i % kRows * Columns + i / kRows;
    return order;
  }();
  return kRows == 1 || Columns == 1 ? v : hn::TableLookupLanes(v, hn::SetTableIndices(hn::DFromV<V>(), kOrder.data()));
}

/// `limit` where `x` is above it, and otherwise `x`, NaN included.
template <class V>
HWY_INLINE V at_most(V x, V limit) {
#if HWY_ARCH_X86
  return hn::Min(limit, x);
#else
  return hn::IfThenElse(hn::Gt(x, limit), limit, x);
#endif
}

/// `limit` where `x` is below it, and otherwise `x`, NaN included.
template <class V>
HWY_INLINE V at_least(V x, V limit) {
#if HWY_ARCH_X86
  return hn::Max(limit, x);
#else
  return hn::IfThenElse(hn::Lt(x, limit), limit, x);
#endif
}

template <class V>
HWY_INLINE V nan_as_infinity(V x) {
  return hn::IfThenElse(hn::IsNaN(x), hn::Inf(hn::DFromV<V>()), x);
}

/// NaN if either is, unlike hn::Min, whose answer depends on the target.
template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
}

/// NaN if either is, unlike hn::Max, whose answer depends on the target.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
}

template <class V>
HWY_INLINE auto sum_of_lanes(V v) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), v));
}

/// The sum of a vector's 128-bit blocks.
template <class D>
HWY_INLINE hn::Vec<hn::Full128<float>> add_blocks(D /*d*/, hn::Vec<D> v) {
  if constexpr (kLanesOf<D> == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return add_blocks(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

/// The sums of the lanes of four vectors of floats.
template <class V>
HWY_INLINE hn::Vec<hn::Full128<float>> sums_of_lanes(const V (&v)[4]) {
  const hn::DFromV<V> d;
  const auto add_interleaved = [d](V a, V b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b));
  };
  return add_blocks(d, add_interleaved(add_interleaved(v[0], v[2]), add_interleaved(v[1], v[3])));
}

/// Unspecified if a lane is NaN.
template <class V>
HWY_INLINE auto max_of_lanes(V v) {
  return hn::GetLane(hn::MaxOfLanes(hn::DFromV<V>(), v));
}

/// Unspecified if a lane is NaN.
template <class V>
HWY_INLINE auto min_of_lanes(V v) {
  return hn::GetLane(hn::MinOfLanes(hn::DFromV<V>(), v));
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
