#include "compute/matrix/float/block.h"

#include <algorithm>

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/matrix/float/block.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/output-inl.h"
#include "compute/matrix/float/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kPanelColumns / kTileLanes;
constexpr int64_t kLine = 64;
constexpr int64_t kUnroll = 4;

/// Few rows take a wider tile, to have enough sums and enough streams from memory in flight.
constexpr int most_panels(int rows) {
  int panels = 4;
  while (rows * panels * kPanelVectors > kTileSums) panels /= 2;
  return panels;
}

/// One tile's rows of a block, with their share of its lookahead.
struct TileRow {
  int64_t first;
  const std::byte* ahead;
  /// How far `ahead` moves in `kUnroll` steps along the depth.
  int64_t ahead_step;
};

template <int PanelCount>
HWY_INLINE void fetch_line(const std::byte* line, int64_t panel_stride) {
  ORTOLAN_UNROLL
  for (int64_t panel = 0; panel < PanelCount; ++panel, line = opaque(line + panel_stride))
    __builtin_prefetch(line, 0, 2);
}

/// Fetching a line or so in each turn of the inner loop spreads the traffic from memory evenly over the arithmetic.
template <int PanelCount>
HWY_INLINE void fetch(const std::byte* ahead, int64_t panel_stride, int64_t bytes) {
  fetch_line<PanelCount>(ahead, panel_stride);
  if (HWY_LIKELY(bytes <= kLine)) return;
  fetch_line<PanelCount>(ahead + kLine, panel_stride);
  if (bytes <= 2 * kLine) return;
  fetch_line<PanelCount>(ahead + 2 * kLine, panel_stride);
  fetch_line<PanelCount>(ahead + 3 * kLine, panel_stride);
}

/// If it `Keeps`, it also writes what it reads of `b` to the block's `widened`.
template <class T, int Rows, int PanelCount, bool Keeps, int Vectors = PanelCount * kPanelVectors>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const Block& block, const TileRow& rows, int64_t panel) {
  const int64_t first = panel * kPanelColumns;
  const int64_t columns = block.columns - first;
  compute_tile<Rows, Vectors>(block.output, rows.first, first, columns, [&](Tile<Rows, Vectors>& tile) HWY_ATTR {
    const int64_t a_row_stride = block.a_row_stride;
    const int64_t panel_stride = block.b.panel_stride;
    const int64_t depth_stride = block.b.depth_stride;
    const int64_t kept_stride = panel_size(block.depth);
    const float* a = block.a + rows.first * a_row_stride;
    const std::byte* b = block.b.data + panel * panel_stride;
    const std::byte* ahead = rows.ahead + panel * block.lookahead.panel_stride;
    float* kept = Keeps ? block.widened + panel * kept_stride : nullptr;
    const auto weights = [&](int64_t v) HWY_ATTR {
      const T* line = reinterpret_cast<const T*>(b + v / kPanelVectors * panel_stride);
      if constexpr (std::is_same_v<T, float>) fetch_panel_ahead<Rows>(line);
      const auto floats = load_widened(line + v % kPanelVectors * kTileLanes);
      if constexpr (Keeps)
        Store(floats, Tile<1>::Tag(), kept + v / kPanelVectors * kept_stride + v % kPanelVectors * kTileLanes);
      return floats;
    };
    const auto step = [&]() HWY_ATTR {
      tile.multiply_add([&](int64_t row) HWY_ATTR { return a[row * a_row_stride]; }, weights);
      ++a;
      b = opaque(b + depth_stride);
      if constexpr (Keeps) kept = opaque(kept + kPanelColumns);
    };
    for (int64_t turns = block.depth / kUnroll; turns > 0; --turns, ahead += rows.ahead_step) {
      fetch<PanelCount>(ahead, block.lookahead.panel_stride, rows.ahead_step);
      ORTOLAN_UNROLL
      for (int64_t k = 0; k < kUnroll; ++k) step();
    }
#pragma GCC unroll 1
    for (int64_t rest = block.depth % kUnroll; rest > 0; --rest) step();
  });
}

template <class T, int Rows, bool Keeps = false, int PanelCount = most_panels(Rows)>
HWY_INLINE void multiply_tile_row(const Block& block, const TileRow& rows, int64_t panel = 0) {
  // Only the last panel of a tile may stick out.
  constexpr int64_t kLeastColumns = PanelCount > 1 ? (PanelCount - 1) * kPanelColumns + 1 : kPanelColumns;
  for (; panel * kPanelColumns + kLeastColumns <= block.columns; panel += PanelCount) {
    multiply_tile<T, Rows, PanelCount, Keeps>(block, rows, panel);
  }
  if constexpr (PanelCount > 1) {
    constexpr bool kHasEveryWidth = Rows == 1 || std::is_same_v<T, float>;
    multiply_tile_row<T, Rows, Keeps, kHasEveryWidth ? PanelCount - 1 : PanelCount / 2>(block, rows, panel);
  } else if (panel * kPanelColumns < block.columns) {
    // A tile of one vector is worth its code for float32 alone.
    constexpr int kThin = std::is_same_v<T, float> ? 1 : kPanelVectors;
    const bool is_thin = block.columns % kPanelColumns <= kTileLanes;
    (is_thin ? multiply_tile<T, Rows, 1, Keeps, kThin> : multiply_tile<T, Rows, 1, Keeps>)(block, rows, panel);
  }
}

/// From row `first` on. The tiles differ in height by one row at most: a thin one at the end would wait on the latency
/// of its few sums.
template <class T>
void multiply_tiles(const Block& block, int64_t first = 0) {
  const int64_t count = ceil_div(block.rows - first, kTileRows);
  const int64_t least_height = (block.rows - first) / count;
  const int64_t taller = (block.rows - first) % count;
  const int64_t turns = std::max<int64_t>(block.depth / kUnroll, 1);
  TileRow rows{first, block.lookahead.data, ceil_div(block.lookahead.bytes, count * turns)};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t height = least_height + (i < taller ? 1 : 0);
    with_constant<kTileRows>(height, [&]<int Rows>() HWY_ATTR { multiply_tile_row<T, Rows>(block, rows); });
    rows.first += height;
    rows.ahead += turns * rows.ahead_step;
  }
}

/// The first row of tiles widens `b` for the others, so that the stores hide behind its arithmetic.
template <class T>
void multiply_widening(const Block& block) {
  if (block.widened == nullptr || block.rows <= kTileRows) return multiply_tiles<T>(block);
  multiply_tile_row<T, kTileRows, true>(block, {0, block.lookahead.data, 0});
  Block rest = block;
  rest.b = PanelView::of_floats(block.widened, block.depth);
  multiply_tiles<float>(rest, kTileRows);
}

template <int Rows>
void multiply_few_rows(int64_t depth, MatrixView a, MatrixView b, float* c, int64_t c_stride) {
  const hn::CappedTag<float, 1> one;
  decltype(Zero(one)) sums[Rows];
  ORTOLAN_UNROLL
  for (int64_t row = 0; row < Rows; ++row) sums[row] = Zero(one);
  for (int64_t k = 0; k < depth; ++k, a.data += a.column_stride, b.data += b.column_stride) {
    ORTOLAN_UNROLL
    for (int64_t row = 0; row < Rows; ++row) {
      sums[row] = MulAdd(LoadU(one, a.data + row * a.row_stride), LoadU(one, b.data + row * b.row_stride), sums[row]);
    }
  }
  ORTOLAN_UNROLL
  for (int64_t row = 0; row < Rows; ++row) c[row * c_stride] = GetLane(sums[row]);
}

}  // namespace

TileShape tile_shape() { return {kTileRows, kTileColumns}; }

void multiply_block(const Block& block) {
  switch (block.b.type) {
    case ElementType::Float16: return multiply_widening<hwy::float16_t>(block);
    case ElementType::BFloat16: return multiply_widening<hwy::bfloat16_t>(block);
    default: return multiply_tiles<float>(block);
  }
}

void multiply_rows(int64_t rows, int64_t depth, MatrixView a, MatrixView b, float* c, int64_t c_stride) {
  constexpr int kAtOnce = 4;
  while (rows > 0) {
    const int64_t count = std::min<int64_t>(rows, kAtOnce);
    with_constant<kAtOnce>(count, [&]<int Rows>() HWY_ATTR { multiply_few_rows<Rows>(depth, a, b, c, c_stride); });
    rows -= count;
    a.data += count * a.row_stride;
    b.data += count * b.row_stride;
    c += count * c_stride;
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

TileShape tile_shape() { return ORTOLAN_SIMD(tile_shape)(); }

void multiply_block(const Block& block) { ORTOLAN_SIMD(multiply_block)(block); }

void multiply_rows(int64_t rows, int64_t depth, const MatrixView& a, const MatrixView& b, float* c, int64_t c_stride) {
  ORTOLAN_SIMD(multiply_rows)(rows, depth, a, b, c, c_stride);
}

}  // namespace ortolan::impl::compute
#endif
