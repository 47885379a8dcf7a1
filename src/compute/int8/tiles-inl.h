// A panel's product for any `Method` that adds one word at a time. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_INT8_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_INT8_TILES_INL_H_
#undef ORTOLAN_COMPUTE_INT8_TILES_INL_H_
#else
#define ORTOLAN_COMPUTE_INT8_TILES_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/int8/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE::dot {

/// The rows from `first` on. Fetches from `ahead`, in steps of `ahead_step` bytes for each `kDotDepth`.
template <class Method, int Rows>
HWY_INLINE void multiply_tile(const PanelProduct& product, int64_t first, const int8_t* ahead, int64_t ahead_step) {
  const int64_t stride = product.a_row_stride;
  const uint8_t* const a = product.a + first * stride;
  SumTile<Rows> tile;
  tile.start(product, first);
  const auto* panel = reinterpret_cast<const int32_t*>(product.panel);
  const uint8_t* const end = a + product.depth;
  for (const uint8_t* next = a; next < end; next += kDotDepth, panel += 2 * kColumns, ahead += ahead_step) {
    __builtin_prefetch(ahead, 0, 2);
    tile.template add_word<Method>(next, stride, panel);
    tile.template add_word<Method>(next + 4, stride, panel + kColumns);
  }
  tile.store(product.sums + first * product.sums_row_stride, product.sums_row_stride);
}

template <class Method, int Rows>
HWY_NOINLINE void multiply_equal_tiles(const PanelProduct product, int64_t row, int64_t end, const int8_t*& ahead,
                                       int64_t ahead_step) {
  for (; row < end; row += Rows, ahead += ahead_step * (product.depth / kDotDepth)) {
    multiply_tile<Method, Rows>(product, row, ahead, ahead_step);
  }
}

/// The tiles share the fetching of the next panel. They differ in height by one row at most, since a thin one would
/// wait on its own sums.
template <class Method>
void multiply_tiles(const PanelProduct& product) {
  const int64_t tiles = ceil_div(product.rows, Method::kRows);
  const int64_t step = ceil_div(kDotDepth * kColumns, tiles);
  const int8_t* ahead = product.panel + product.depth * kColumns;
  const auto multiply = [&](int64_t height, int64_t row, int64_t end) HWY_ATTR {
    if (row == end) return;
    with_constant<Method::kRows>(
        height, [&]<int Rows>() HWY_ATTR { multiply_equal_tiles<Method, Rows>(product, row, end, ahead, step); });
  };
  const int64_t height = product.rows / tiles;
  const int64_t in_taller_tiles = product.rows % tiles * (height + 1);
  multiply(height + 1, 0, in_taller_tiles);
  multiply(height, in_taller_tiles, product.rows);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE::dot
HWY_AFTER_NAMESPACE();

#endif
