// The portable kernel: both sides are widened to 16 bits first. Many rows share the widening of a panel, a slice at a
// time, which leaves a multiplication and an addition for each pair of products.

#include "compute/matrix/kernel.h"
#include "compute/simd.h"
#include "compute/tuning.h"
#define HWY_TARGET_INCLUDE "compute/matrix/int8/widening.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace dot;

/// Widened, this much of a panel's depth takes half of the first-level cache.
constexpr int64_t kSliceDepth = std::min<int64_t>(512, kLeastL1Bytes / 4 / kColumns);
/// Between widened rows. With a power of two, a tile's loads would meet in the cache's banks and cost a sixth more.
constexpr int64_t kWideStride = kSliceDepth + 32;

/// Its words hold two numbers of 16 bits each.
struct Pairs {
  static constexpr int kRows = kTileSums / 2;

  HWY_INLINE static Words add(Words sum, Words a, Words w) {
    return accumulated(sum, sum_of_products(hn::BitCast(HalfTag(), a), hn::BitCast(HalfTag(), w)));
  }
};

/// Some of a panel's depth, as [depth / 2, columns, 2].
struct WideSlice {
  int64_t first;
  int64_t depth;
  HWY_ALIGN int32_t pairs[kSliceDepth / 2 * kColumns];

  HWY_INLINE void fill(const int8_t* panel) {
    // Doubling a byte, and shifting the half back down, extends its sign.
    HWY_ALIGN static constexpr int8_t kDoubled[] = {0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13};
    const hn::ScalableTag<int8_t> bytes;
    const auto low = hn::LoadDup128(bytes, kDoubled);
    const auto high = hn::Add(low, hn::Set(bytes, 2));
    const int8_t* from = panel + first * kColumns;
    for (int32_t *to = pairs, *end = to + depth / 2 * kColumns; to < end; to += 2 * kColumns, from += 4 * kColumns) {
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < 2 * kColumns; i += kLanes) {
        const auto doubled = hn::TableLookupBytes(hn::Load(bytes, from + i % kColumns * 4), i < kColumns ? low : high);
        hn::Store(hn::BitCast(WordTag(), hn::ShiftRight<8>(hn::BitCast(HalfTag(), doubled))), WordTag(), to + i);
      }
    }
  }
};

template <int Rows>
HWY_INLINE void widen_rows(const uint8_t* a, int64_t stride, int64_t depth, int16_t* to) {
  int64_t k = 0;
  const auto sweep = [&](auto d) HWY_ATTR {
    for (; k + kLanesOf<decltype(d)> <= depth; k += kLanesOf<decltype(d)>) {
      ORTOLAN_UNROLL
      for (int64_t row = 0; row < Rows; ++row) {
        const auto bytes = hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), a + row * stride + k);
        hn::Store(hn::PromoteTo(d, bytes), d, to + row * kWideStride + k);
      }
    }
  };
  sweep(HalfTag());
  sweep(hn::CappedTag<int16_t, kDotDepth>());
}

template <int Rows>
HWY_NOINLINE HWY_FLATTEN void multiply_slice(const PanelProduct product, const WideSlice& slice, int64_t row,
                                             int64_t end, PanelFetch& fetch) {
  HWY_ALIGN int16_t wide[Rows * kWideStride];
  const int64_t depth = slice.depth;
  for (; row < end; row += Rows) {
    widen_rows<Rows>(product.a + row * product.a_row_stride + slice.first, product.a_row_stride, depth, wide);
    int32_t* const sums = product.sums + row * product.sums_row_stride;
    SumTile<Rows> tile;
    if (slice.first == 0) {
      tile.start(product, row);
    } else {
      tile.load(sums, product.sums_row_stride);
    }
    add_words<Pairs>(tile, reinterpret_cast<const uint8_t*>(wide), 2 * kWideStride, slice.pairs, 2 * depth, fetch);
    tile.store(sums, product.sums_row_stride);
  }
}

}  // namespace

void multiply_widened(const PanelProduct& product) {
  if (product.rows <= Widened::kRows || product.depth == 0) return multiply_tiles<Widened>(product);
  WideSlice slice;
  for (slice.first = 0; slice.first < product.depth; slice.first += slice.depth) {
    slice.depth = std::min(kSliceDepth, product.depth - slice.first);
    slice.fill(product.panel);
    PanelFetch fetch(product.panel + (slice.first + slice.depth) * kColumns, 2 * ceil_div(product.rows, Pairs::kRows));
    for_each_height<Pairs>(product.rows, [&]<int Rows>(int64_t row, int64_t end)
                                             HWY_ATTR { multiply_slice<Rows>(product, slice, row, end, fetch); });
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void multiply_widened(const PanelProduct& product) { ORTOLAN_SIMD(multiply_widened)(product); }

void add_widening_kernels(MatrixKernels& kernels) {
  kernels.push_back({"int8_widening", Int8Kernel{multiply_widened}});
}

}  // namespace ortolan::impl::compute
#endif
