// A panel's product for any `Dot` that adds one word at a time. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_MATRIX_INT8_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_INT8_TILES_INL_H_
#undef ORTOLAN_COMPUTE_MATRIX_INT8_TILES_INL_H_
#else
#define ORTOLAN_COMPUTE_MATRIX_INT8_TILES_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/matrix/int8/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE::dot {

/// What is fetched while tiles pass over a panel: as many bytes again, a share in each pass.
struct PanelFetch {
  PanelFetch(const int8_t* first, int64_t passes) : next(first), step(ceil_div(kDotDepth * kColumns, passes)) {}

  const int8_t* next;
  /// For each `kDotDepth`.
  int64_t step;
};

/// Adds the products of the first `bytes` of each row, a multiple of `kDotDepth`.
template <class Dot, int Rows>
HWY_INLINE void add_words(SumTile<Rows>& tile, const uint8_t* a, int64_t stride, const int32_t* panel, int64_t bytes,
                          PanelFetch& fetch) {
  auto [ahead, step] = fetch;
  for (const uint8_t* const end = a + bytes; a < end; a += kDotDepth, panel += 2 * kColumns, ahead += step) {
    __builtin_prefetch(ahead, 0, 2);
    tile.template add_word<Dot>(a, stride, panel);
    tile.template add_word<Dot>(a + 4, stride, panel + kColumns);
  }
  fetch.next = ahead;
}

struct StoredTiles {
  explicit StoredTiles(const PanelProduct& /*product*/) {}

  template <int Rows>
  HWY_INLINE static void store(SumTile<Rows>& tile, const PanelProduct& product, int64_t row) {
    tile.store(product.sums + row * product.sums_row_stride, product.sums_row_stride);
  }
};

template <class Dot, int Rows, class Output>
HWY_NOINLINE HWY_FLATTEN void multiply_equal_tiles(const PanelProduct product, int64_t row, int64_t end,
                                                   PanelFetch& fetch, const Output& output) {
  for (; row < end; row += Rows) {
    SumTile<Rows> tile;
    tile.start(product, row);
    add_words<Dot>(tile, product.a + row * product.a_row_stride, product.a_row_stride,
                   reinterpret_cast<const int32_t*>(product.panel), product.depth, fetch);
    output.store(tile, product, row);
  }
}

/// Calls `body<Height>(first, end)` for the rows that tiles of each height take. They differ by one row at most, since
/// a thin tile would wait on its own sums.
template <class Dot, class Body>
HWY_INLINE void for_each_height(int64_t rows, const Body& body) {
  const auto take = [&](int64_t height, int64_t first, int64_t end) HWY_ATTR {
    if (first == end) return;
    with_constant<Dot::kRows>(height, [&]<int Rows>() HWY_ATTR { body.template operator()<Rows>(first, end); });
  };
  const int64_t tiles = ceil_div(rows, Dot::kRows);
  const int64_t height = rows / tiles;
  const int64_t in_taller_tiles = rows % tiles * (height + 1);
  take(height + 1, 0, in_taller_tiles);
  take(height, in_taller_tiles, rows);
}

template <class Dot, class Output = StoredTiles>
void multiply_tiles(const PanelProduct& product) {
  PanelFetch fetch(product.panel + product.depth * kColumns, ceil_div(product.rows, Dot::kRows));
  const Output output(product);
  for_each_height<Dot>(product.rows, [&]<int Rows>(int64_t row, int64_t end) HWY_ATTR {
    multiply_equal_tiles<Dot, Rows>(product, row, end, fetch, output);
  });
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE::dot
HWY_AFTER_NAMESPACE();

#endif
