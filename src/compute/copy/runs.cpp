#include "compute/copy/runs.h"

#include <algorithm>
#include <cstdint>

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/copy/runs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Bytes = hn::ScalableTag<uint8_t>;
constexpr int64_t kWidth = kLanesOf<Bytes>;

HWY_INLINE hn::Vec<Bytes> load(const std::byte* from) {
  return hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(from));
}
HWY_INLINE void store(hn::Vec<Bytes> bytes, std::byte* to) {
  hn::StoreU(bytes, Bytes(), reinterpret_cast<uint8_t*>(to));
}

/// At least one vector. Its first and last overlap their neighbours, so that all other stores are aligned.
HWY_INLINE void copy_run(const std::byte* from, std::byte* to, int64_t bytes) {
  store(load(from), to);
  int64_t i = kWidth - static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) % kWidth);
  for (; i + 4 * kWidth <= bytes; i += 4 * kWidth) {
    const auto a = load(from + i);
    const auto b = load(from + i + kWidth);
    const auto c = load(from + i + 2 * kWidth);
    const auto d = load(from + i + 3 * kWidth);
    store(a, to + i);
    store(b, to + i + kWidth);
    store(c, to + i + 2 * kWidth);
    store(d, to + i + 3 * kWidth);
  }
  for (; i + kWidth < bytes; i += kWidth) store(load(from + i), to + i);
  store(load(from + bytes - kWidth), to + bytes - kWidth);
}

}  // namespace

void copy_runs(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count,
               int64_t bytes) {
  if (bytes < kWidth) {
    for (int64_t i = 0; i < count; ++i) copy_few<kWidth / 2, 1>(from + i * from_stride, to + i * to_stride, bytes);
  } else {
    for (int64_t i = 0; i < count; ++i) copy_run(from + i * from_stride, to + i * to_stride, bytes);
  }
}

void copy_even_words(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count,
                     int64_t length) {
  const hn::Repartition<uint32_t, Bytes> d;
  constexpr int64_t kLanes = kWidth / 4;
  for (; count > 0; --count, from += from_stride, to += to_stride) {
    for (int64_t i = 0; length < kLanes && i < length; ++i) std::memcpy(to + 4 * i, from + 8 * i, 4);
    for (int64_t next = 0; length >= kLanes && next < length; next += kLanes) {
      const int64_t i = std::min(next, length - kLanes);
      // The upper vector starts a word early, so that it ends with the last element that it takes.
      const auto low = hn::BitCast(d, load(from + 8 * i));
      const auto high = hn::BitCast(d, load(from + 8 * i + kWidth - 4));
      store(hn::BitCast(Bytes(), hn::ConcatEven(d, hn::Shuffle2301(high), low)), to + 4 * i);
    }
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void copy_runs(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count,
               int64_t bytes) {
  ORTOLAN_SIMD(copy_runs)(from, from_stride, to, to_stride, count, bytes);
}

void copy_even_words(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count,
                     int64_t length) {
  ORTOLAN_SIMD(copy_even_words)(from, from_stride, to, to_stride, count, length);
}

}  // namespace ortolan::impl::compute
#endif
