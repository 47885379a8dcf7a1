#include "compute/copy/transpose.h"

#include <algorithm>

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/copy/transpose.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Shuffles are cheap only within 16-byte blocks, so a tile is one block wide, and a vector of several blocks holds as
// many squares, one above the other.
template <class D>
constexpr int64_t kTileWidth = std::min(16 / sizeof(hn::TFromD<D>), hn::MaxLanes(D()));

/// Row `row` of each square of a tile.
template <class D>
HWY_INLINE hn::Vec<D> load_rows(D tag, const std::byte* row, int64_t stride) {
  using T = hn::TFromD<D>;
  if constexpr (hn::MaxLanes(D()) == kTileWidth<D>) {
    return hn::LoadU(tag, reinterpret_cast<const T*>(row));
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_rows(half, row + hn::MaxLanes(half) * stride, stride), load_rows(half, row, stride));
  }
}

/// A square of side n is transposed by log2(n) rounds of interleaving its upper rows with its lower ones.
template <class D>
HWY_INLINE void transpose_tile(D tag, const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride) {
  using T = hn::TFromD<D>;
  constexpr int64_t kSide = kTileWidth<D>;
  hn::Vec<D> rows[kSide];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) rows[i] = load_rows(tag, from + i * from_stride, from_stride);
#pragma GCC unroll 4
  for (int64_t done = 1; done < kSide; done *= 2) {
    hn::Vec<D> mixed[kSide];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, rows[i], rows[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) hn::StoreU(rows[i], tag, reinterpret_cast<T*>(to + i * to_stride));
}

/// The last tile of a row or a column overlaps the one before it.
template <class T, size_t VectorBytes>
bool try_tiles(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t height,
               int64_t width) {
  constexpr hn::CappedTag<T, VectorBytes / sizeof(T)> kTag;
  constexpr int64_t kTileHeight = hn::MaxLanes(kTag);
  constexpr int64_t kWidth = kTileWidth<std::remove_const_t<decltype(kTag)>>;
  constexpr int64_t kSize = sizeof(T);
  if (height < kTileHeight || width < kWidth) return false;
  for (int64_t next_x = 0; next_x < width; next_x += kWidth) {
    const int64_t x = std::min(next_x, width - kWidth);
    for (int64_t next_y = 0; next_y < height; next_y += kTileHeight) {
      const int64_t y = std::min(next_y, height - kTileHeight);
      transpose_tile(kTag, from + y * from_stride + x * kSize, from_stride, to + x * to_stride + y * kSize, to_stride);
    }
  }
  return true;
}

/// Weaves two to four rows into one dense run, as an image's planes become pixels.
template <class T>
bool try_weave(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t height,
               int64_t width) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kLanes = hn::MaxLanes(kTag);
  if (height < 2 || height > 4 || width < kLanes || to_stride != height * int64_t{sizeof(T)}) return false;
  for (int64_t next = 0; next < width; next += kLanes) {
    const int64_t x = std::min(next, width - kLanes);
    const auto row = [&](int64_t y)
                         HWY_ATTR { return hn::LoadU(kTag, reinterpret_cast<const T*>(from + y * from_stride) + x); };
    T* const pixels = reinterpret_cast<T*>(to) + x * height;
    if (height == 2) {
      hn::StoreInterleaved2(row(0), row(1), kTag, pixels);
    } else if (height == 3) {
      hn::StoreInterleaved3(row(0), row(1), row(2), kTag, pixels);
    } else {
      hn::StoreInterleaved4(row(0), row(1), row(2), row(3), kTag, pixels);
    }
  }
  return true;
}

}  // namespace

bool try_transpose(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t height,
                   int64_t width, int64_t element_bytes) {
  switch (element_bytes) {
    case 1:
      return try_tiles<uint8_t, 16>(from, from_stride, to, to_stride, height, width) ||
             try_tiles<uint8_t, 8>(from, from_stride, to, to_stride, height, width) ||
             try_weave<uint8_t>(from, from_stride, to, to_stride, height, width);
    case 2:
      return try_tiles<uint16_t, 32>(from, from_stride, to, to_stride, height, width) ||
             try_tiles<uint16_t, 16>(from, from_stride, to, to_stride, height, width) ||
             try_weave<uint16_t>(from, from_stride, to, to_stride, height, width) ||
             try_tiles<uint16_t, 8>(from, from_stride, to, to_stride, height, width);
    case 4:
      return try_tiles<uint32_t, 64>(from, from_stride, to, to_stride, height, width) ||
             try_tiles<uint32_t, 32>(from, from_stride, to, to_stride, height, width) ||
             try_tiles<uint32_t, 16>(from, from_stride, to, to_stride, height, width) ||
             try_weave<uint32_t>(from, from_stride, to, to_stride, height, width);
    case 8: return try_tiles<uint64_t, 32>(from, from_stride, to, to_stride, height, width);
    default: return false;
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

bool try_transpose(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t height,
                   int64_t width, int64_t element_bytes) {
  return ORTOLAN_SIMD(try_transpose)(from, from_stride, to, to_stride, height, width, element_bytes);
}

}  // namespace ortolan::impl::compute
#endif
