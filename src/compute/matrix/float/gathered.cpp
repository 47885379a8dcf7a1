#include "compute/matrix/float/gathered.h"

#include <algorithm>

#include "compute/matrix/float/pack.h"
#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/matrix/float/gathered.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<hn::ScalableTag<float>>;

constexpr int kMostVectors = 4;
constexpr int64_t kUnroll = 4;

constexpr int most_rows(int vectors) { return std::min(vectors == 1 ? 8 : 6, kTileSums / vectors); }

/// One column of tiles, and how far down it the work has come.
struct TileColumn {
  const float* panels;
  int64_t first;
  int64_t columns;
  int64_t row;
  /// An address to fetch from, which moves on by `fetch_step` bytes twice in `kUnroll` steps along the depth.
  const std::byte* fetch;
  int64_t fetch_step;
};

template <int Rows, int Vectors>
HWY_INLINE void accumulate(Tile<Rows, Vectors>& tile, const GatheredProduct& product, TileColumn& part) {
  const int64_t panel_size = product.panel_size;
  const int64_t end = product.source_offset + product.segment_length;
  const float* const* sources = product.sources + part.row;
  const int64_t fetch_step = part.fetch_step;
  const std::byte* fetch = part.fetch;
  for (const int64_t start : product.segment_starts) {
    const float* rows[Rows];
    ORTOLAN_UNROLL
    for (int row = 0; row < Rows; ++row) rows[row] = sources[row] + end;
    bool is_padding = HWY_UNLIKELY(product.zeros != nullptr);
    ORTOLAN_UNROLL
    for (int row = 0; row < Rows; ++row) is_padding = is_padding && sources[row] == product.zeros;
    sources += product.rows;
    if (is_padding) continue;
    const float* weights = part.panels + start * kPanelColumns;
    // Counting up to zero spares a register.
    int64_t k = -product.segment_length;
    const auto step = [&]() HWY_ATTR {
      tile.multiply_add([&](int64_t row) HWY_ATTR { return rows[row][k]; },
                        [&](int64_t v) HWY_ATTR {
                          const int64_t column = v * kTileLanes;
                          const float* line = weights + column / kPanelColumns * panel_size;
                          fetch_panel_ahead<Rows>(line);
                          return hn::LoadU(hn::ScalableTag<float>(), line + column % kPanelColumns);
                        });
      ++k;
      weights += kPanelColumns;
    };
    for (; k <= -kUnroll; fetch += 2 * fetch_step) {
      __builtin_prefetch(fetch, 0, 2);
      __builtin_prefetch(fetch + fetch_step, 0, 2);
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < kUnroll; ++i) step();
    }
#pragma GCC unroll 1
    for (int64_t rest = -k; rest > 0; --rest) step();
  }
  part.fetch = fetch;
  // Adding the zeros that were passed over would have turned a sum of -0 into +0.
  if (product.zeros != nullptr)
    tile.for_each([](Vector& sum, int64_t, int64_t) HWY_ATTR { sum = hn::Add(sum, splat<Vector>(0)); });
}

/// A shallow tile would spend a third of its time on addresses and choices. But no store can reach these copies of the
/// arguments, so the compiler works that out once for all tiles, and leaves out what `Plain` ones cannot need.
template <int Rows, int Vectors, bool Plain = false>
HWY_NOINLINE HWY_FLATTEN void multiply_tiles(const GatheredProduct& given, TileColumn& progress, int64_t tiles) {
  GatheredProduct product = given;
  TileColumn part = progress;
  if constexpr (Plain) {
    product.segment_starts = product.segment_starts.first(1);
    product.zeros = nullptr;
    product.output.accumulates = false;
    part.columns = int64_t{Vectors} * kTileLanes;
  }
  for (; tiles > 0; --tiles, part.row += Rows) {
    compute_tile<Rows, Vectors>(product.output, part.row, part.first, part.columns,
                                [&](Tile<Rows, Vectors>& tile) HWY_ATTR { accumulate(tile, product, part); });
  }
  progress = part;
}

/// Divides the rows evenly among the tiles, since a tile of one or two rows would wait on its own sums.
template <int Vectors>
void multiply_tile_column(const GatheredProduct& product, TileColumn& part, Upcoming upcoming) {
  const int64_t tiles = ceil_div(product.rows, most_rows(Vectors));
  const int64_t steps = tiles * std::ssize(product.segment_starts) * (product.segment_length / kUnroll) * 2;
  part.fetch = reinterpret_cast<const std::byte*>(upcoming.count > 0 ? upcoming.data : part.panels);
  part.fetch_step = std::min<int64_t>(ceil_div(upcoming.count * 4, std::max<int64_t>(steps, 1)), kAlignment);
  // As in a pointwise convolution, and in most of Winograd's products.
  const bool is_plain = product.segment_starts.size() == 1 && product.zeros == nullptr && !product.output.accumulates &&
                        part.columns == int64_t{Vectors} * kTileLanes;
  const auto run = [&](int64_t rows, int64_t count) HWY_ATTR {
    if (count == 0) return;
    with_constant<most_rows(Vectors)>(rows, [&]<int Rows>() HWY_ATTR {
      constexpr bool kIsUsual = Vectors == kTileVectors && Rows >= kTileRows - 1;
      (is_plain ? multiply_tiles<Rows, Vectors, kIsUsual> : multiply_tiles<Rows, Vectors>)(product, part, count);
    });
  };
  run(product.rows / tiles + 1, product.rows % tiles);
  run(product.rows / tiles, tiles - product.rows % tiles);
}

/// How many of the remaining vectors of columns the next column of tiles takes.
int64_t tile_vectors(int64_t rows, int64_t remaining) {
  const bool would_leave_one = remaining == kTileVectors + 1;
  const bool takes_most = would_leave_one || rows <= most_rows(kMostVectors);
  return std::min<int64_t>(remaining, takes_most ? kMostVectors : kTileVectors);
}

}  // namespace

void multiply_gathered(const GatheredProduct& product) {
  for (int64_t column = 0; column < product.columns;) {
    const int64_t vectors = tile_vectors(product.rows, ceil_div(product.columns - column, kTileLanes));
    TileColumn part{.panels = product.panels + column / kPanelColumns * product.panel_size,
                    .first = column,
                    .columns = std::min(vectors * kTileLanes, product.columns - column)};
    const int64_t panels_size = ceil_div(part.columns, kPanelColumns) * product.panel_size;
    const Upcoming upcoming = product.cold_panels
                                  ? Upcoming{part.panels + panels_size, panels_size}
                                  : Upcoming{product.upcoming.data + product.upcoming.count * column / product.columns,
                                             product.upcoming.count * part.columns / product.columns};
    with_constant<kMostVectors>(
        vectors, [&]<int Vectors>() HWY_ATTR { multiply_tile_column<Vectors>(product, part, upcoming); });
    column += part.columns;
  }
}

int64_t vector_lanes() { return kTileLanes; }

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void multiply_gathered(const GatheredProduct& product) { ORTOLAN_SIMD(multiply_gathered)(product); }

int64_t vector_lanes() { return ORTOLAN_SIMD(vector_lanes)(); }

}  // namespace ortolan::impl::compute
#endif
