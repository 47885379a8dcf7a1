#include "compute/gemm/block.h"

#include <algorithm>

#include "compute/float_mode.h"
#include "compute/simd.h"
#include "compute/tuning.h"
#define HWY_TARGET_INCLUDE "compute/gemm/block.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/gemm/tile-inl.h"
#include "compute/gemm/widen-inl.h"
#include "compute/vector_loop-inl.h"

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
struct Strip {
  const float* a;
  float* c;
  const float* addend;
  const std::byte* ahead;
  /// How far `ahead` moves in `kUnroll` steps along the depth.
  int64_t ahead_step;

  void pass(const Block& block, int64_t rows) {
    a += rows * block.a_row_stride;
    c += rows * block.c_row_stride;
    if (addend != nullptr) addend += rows * block.addend_row_stride;
  }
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

/// For what a tile touches at its end, when there is no arithmetic left to hide a miss behind.
template <int Rows, int PanelCount>
HWY_INLINE void fetch_rows(const float* row, int64_t row_stride) {
  ORTOLAN_UNROLL
  for (int64_t i = 0; i < Rows; ++i, row += row_stride) {
    ORTOLAN_UNROLL
    for (int64_t panel = 0; panel < PanelCount; ++panel) __builtin_prefetch(row + panel * kPanelColumns);
  }
}

/// Adds to some columns of sums that have been stored. The addition is no part of the product, so it keeps denormals.
HWY_NOINLINE void add_addend(const Block& block, const Strip& strip, int64_t rows, int64_t first, int64_t end) {
  const KeepDenormals keep;
  for (int64_t row = 0; row < rows; ++row) {
    float* const c = strip.c + row * block.c_row_stride;
    const float* const addend = strip.addend + row * block.addend_row_stride;
    for_each_vector(hn::ScalableTag<float>(), first, end,
                    [=](auto at) HWY_ATTR { at.store(Add(at.load(c), at.load(addend)), c); });
  }
}

/// If it `Keeps`, it also writes what it reads of `b` to the block's room.
template <class T, int Rows, int PanelCount, bool Keeps, int Vectors = PanelCount * kPanelVectors>
HWY_NOINLINE void multiply_tile(const Block& block, const Strip& strip, int64_t panel) {
  const int64_t first = panel * kPanelColumns;
  const int64_t a_row_stride = block.a_row_stride;
  const int64_t panel_stride = block.b.panel_stride;
  const int64_t depth_stride = block.b.depth_stride;
  const float* a = strip.a;
  const std::byte* b = block.b.data + panel * panel_stride;
  const std::byte* ahead = strip.ahead + panel * block.lookahead.panel_stride;
  const int64_t kept_stride = panel_size(block.depth);
  float* kept = Keeps ? block.room + panel * kept_stride : nullptr;

  fetch_rows<Rows, PanelCount>(strip.c + first, block.c_row_stride);
  if (strip.addend != nullptr) fetch_rows<Rows, PanelCount>(strip.addend + first, block.addend_row_stride);
  if (block.bias != nullptr) fetch_rows<1, PanelCount>(block.bias + first, 0);

  Tile<Rows, Vectors> tile;
  if (block.accumulates) {
    tile.load(strip.c + first, block.c_row_stride);
  } else {
    tile.clear();
  }
  const auto step = [&]() HWY_ATTR __attribute__((always_inline)) {
    tile.multiply_add([&](int64_t row) HWY_ATTR { return a[row * a_row_stride]; },
                      [&](int64_t v) HWY_ATTR {
                        const T* line = reinterpret_cast<const T*>(b + v / kPanelVectors * panel_stride);
                        if constexpr (std::is_same_v<T, float>) fetch_panel_ahead<Rows>(line);
                        const auto floats = load_widened(line + v % kPanelVectors * kTileLanes);
                        if constexpr (Keeps) {
                          Store(floats, Tile<1>::Tag(),
                                kept + v / kPanelVectors * kept_stride + v % kPanelVectors * kTileLanes);
                        }
                        return floats;
                      });
    ++a;
    b = opaque(b + depth_stride);
    if constexpr (Keeps) kept = opaque(kept + kPanelColumns);
  };
  for (int64_t turns = block.depth / kUnroll; turns > 0; --turns, ahead += strip.ahead_step) {
    fetch<PanelCount>(ahead, block.lookahead.panel_stride, strip.ahead_step);
    ORTOLAN_UNROLL
    for (int64_t k = 0; k < kUnroll; ++k) step();
  }
#pragma GCC unroll 1
  for (int64_t rest = block.depth % kUnroll; rest > 0; --rest) step();

  if (block.bias != nullptr) tile.add(block.bias + first, 0);
  const bool adds_later = strip.addend != nullptr && tile.has_tiny_sum();
  if (strip.addend != nullptr && !adds_later) tile.add(strip.addend + first, block.addend_row_stride);
  tile.store(strip.c + first, block.c_row_stride);
  if (HWY_UNLIKELY(adds_later)) add_addend(block, strip, Rows, first, first + PanelCount * kPanelColumns);
}

using TileFunction = void (*)(const Block&, const Strip&, int64_t);

/// The panel in which the columns end goes through a buffer.
void multiply_last_panel(TileFunction multiply, const Block& block, const Strip& strip, int64_t rows) {
  const hn::ScalableTag<float> d;
  const int64_t panel = block.columns / kPanelColumns;
  const int64_t first = panel * kPanelColumns;
  HWY_ALIGN float sums[kTileRows][kPanelColumns];
  for (int64_t row = 0; block.accumulates && row < rows; ++row) {
    for (int64_t i = 0; i < kPanelColumns; i += kTileLanes) {
      const int64_t count = std::clamp<int64_t>(block.columns - first - i, 0, kTileLanes);
      Store(load_first(d, strip.c + row * block.c_row_stride + first + i, count), d, &sums[row][i]);
    }
  }
  Block buffered = block;
  buffered.b.data += panel * block.b.panel_stride;
  if (block.room != nullptr) buffered.room += panel * panel_size(block.depth);
  buffered.c_row_stride = kPanelColumns;
  buffered.bias = nullptr;
  multiply(buffered, {strip.a, sums[0], nullptr, strip.ahead + panel * block.lookahead.panel_stride, strip.ahead_step},
           0);
  for (int64_t column = first; column < block.columns; column += kTileLanes) {
    const int64_t count = std::min<int64_t>(block.columns - column, kTileLanes);
    for (int64_t row = 0; row < rows; ++row) {
      auto sum = Load(d, &sums[row][column - first]);
      if (block.bias != nullptr) sum = Add(sum, load_first(d, block.bias + column, count));
      store_first(sum, d, strip.c + row * block.c_row_stride + column, count);
    }
  }
  if (strip.addend != nullptr) add_addend(block, strip, rows, first, block.columns);
}

template <class T, int Rows, bool Keeps = false, int PanelCount = most_panels(Rows)>
HWY_INLINE void multiply_strip(const Block& block, const Strip& strip, int64_t panel = 0) {
  for (; (panel + PanelCount) * kPanelColumns <= block.columns; panel += PanelCount) {
    multiply_tile<T, Rows, PanelCount, Keeps>(block, strip, panel);
  }
  if constexpr (PanelCount > 1) {
    multiply_strip<T, Rows, Keeps, Rows == 1 ? PanelCount - 1 : PanelCount / 2>(block, strip, panel);
  } else if (panel * kPanelColumns < block.columns) {
    // A tile of one vector is worth its code for float32 alone.
    constexpr int kThin = std::is_same_v<T, float> ? 1 : kPanelVectors;
    const bool is_thin = block.columns % kPanelColumns <= kTileLanes;
    multiply_last_panel(is_thin ? &multiply_tile<T, Rows, 1, Keeps, kThin> : &multiply_tile<T, Rows, 1, Keeps>, block,
                        strip, Rows);
  }
}

/// The strips differ in height by one row at most: a thin one at the end would wait on the latency of its few sums.
template <class T>
void multiply_strips(const Block& block) {
  const int64_t strips = ceil_div(block.rows, kTileRows);
  const int64_t least_rows = block.rows / strips;
  const int64_t taller_strips = block.rows % strips;
  const int64_t turns = std::max<int64_t>(block.depth / kUnroll, 1);
  Strip strip{block.a, block.c, block.addend, block.lookahead.data, ceil_div(block.lookahead.bytes, strips * turns)};
  for (int64_t i = 0; i < strips; ++i) {
    const int64_t rows = least_rows + (i < taller_strips ? 1 : 0);
    with_constant<kTileRows>(rows, [&]<int Rows>() HWY_ATTR { multiply_strip<T, Rows>(block, strip); });
    strip.pass(block, rows);
    strip.ahead += turns * strip.ahead_step;
  }
}

/// The first strip widens `b` for the others, so that the stores hide behind its arithmetic.
template <class T>
void multiply_narrow_strips(const Block& block) {
  if (block.room == nullptr || block.rows <= kTileRows) return multiply_strips<T>(block);
  Strip strip{block.a, block.c, block.addend, block.lookahead.data, 0};
  multiply_strip<T, kTileRows, true>(block, strip);
  strip.pass(block, kTileRows);
  Block rest = block;
  rest.rows -= kTileRows;
  rest.a = strip.a;
  rest.b = PanelView::of_floats(block.room, block.depth);
  rest.c = strip.c;
  rest.addend = strip.addend;
  multiply_strips<float>(rest);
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

TileShape tile_shape() { return {kTileRows, kTileColumns, tuning().most_widening_tiles * kTileRows}; }

void multiply_block(const Block& block) {
  switch (block.b.type) {
    case ElementType::Float16: return multiply_narrow_strips<hwy::float16_t>(block);
    case ElementType::BFloat16: return multiply_narrow_strips<hwy::bfloat16_t>(block);
    default: return multiply_strips<float>(block);
  }
}

void multiply_rows(int64_t rows, int64_t depth, MatrixView a, MatrixView b, float* c, int64_t c_stride) {
  constexpr int kChains = 4;
  while (rows > 0) {
    const int64_t count = rows >= kChains ? kChains : 1;
    if (count == kChains) {
      multiply_few_rows<kChains>(depth, a, b, c, c_stride);
    } else {
      multiply_few_rows<1>(depth, a, b, c, c_stride);
    }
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
