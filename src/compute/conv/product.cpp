#include "compute/conv/product.h"

#include <algorithm>

#include "compute/float_mode.h"
#include "compute/gemm/pack.h"
#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/conv/product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/gemm/tile-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<hn::ScalableTag<float>>;

constexpr int kMostVectors = 4;
constexpr int64_t kUnroll = 4;

constexpr int most_rows(int vectors) { return std::min(vectors == 1 ? 8 : 6, kTileSums / vectors); }

/// Some columns of a product, and how far their rows have come.
struct Strip {
  const float* panels;
  /// Padded to whole vectors.
  const float* bias;
  float* result;
  const float* addend;
  int64_t columns;
  int64_t row;
  /// An address to fetch from, which moves on by `fetch_step` bytes twice in `kUnroll` steps along the depth.
  const std::byte* fetch;
  int64_t fetch_step;
};

template <int Rows, int Vectors>
HWY_INLINE void accumulate(Tile<Rows, Vectors>& tile, const GatheredProduct& product, Strip& strip) {
  const int64_t panel_size = product.panel_size;
  const int64_t end = product.source_offset + product.segment_length;
  const float* const* sources = product.sources + strip.row;
  const int64_t fetch_step = strip.fetch_step;
  const std::byte* fetch = strip.fetch;
  for (const int64_t start : product.segment_starts) {
    const float* rows[Rows];
    ORTOLAN_UNROLL
    for (int row = 0; row < Rows; ++row) rows[row] = sources[row] + end;
    bool is_padding = true;
    ORTOLAN_UNROLL
    for (int row = 0; row < Rows; ++row) is_padding = is_padding && sources[row] == product.zeros;
    sources += product.rows;
    if (is_padding) continue;
    const float* weights = strip.panels + start * kPanelColumns;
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
  strip.fetch = fetch;
}

/// Fewer columns than a tile has.
HWY_NOINLINE void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
                            int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for_each_vector(hn::ScalableTag<float>(), 0, columns, [=](auto at) HWY_ATTR { at.store(at.load(from), to); });
  }
}

/// Runs the epilogue on sums that have been stored. It is no part of the product, so it keeps denormals.
HWY_NOINLINE void finish_rows(const GatheredProduct& product, const float* addend, float* result, int64_t rows,
                              int64_t columns) {
  const KeepDenormals keep;
  const QuickEpilogue epilogue = product.epilogue;
  for (; rows > 0; --rows, addend += product.result_stride, result += product.result_stride) {
    for_each_vector(hn::ScalableTag<float>(), 0, columns, [=](auto at) HWY_ATTR {
      const Vector sum = hn::Add(at.load(result), at.load(addend));
      at.store(epilogue.clips ? at_most(at_least(sum, splat<Vector>(epilogue.low)), splat<Vector>(epilogue.high)) : sum,
               result);
    });
  }
}

/// For what a tile touches at its end, when there is no arithmetic left to hide a miss behind.
template <int Rows, int64_t Width>
HWY_INLINE void fetch_rows(const float* row, int64_t stride) {
  ORTOLAN_UNROLL
  for (int i = 0; i < Rows; ++i, row += stride) {
    ORTOLAN_UNROLL
    for (int64_t column = 0; column < Width; column += kPanelColumns) __builtin_prefetch(row + column);
  }
}

template <int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_tiles(const GatheredProduct& product, Strip& strip, int64_t tiles) {
  constexpr int64_t kWidth = int64_t{Vectors} * kTileLanes;
  // A tile that sticks out past the last column passes through here.
  HWY_ALIGN float edge[Rows * kWidth];
  const bool whole = strip.columns == kWidth;
  const int64_t stride = whole ? product.result_stride : kWidth;
  for (; tiles > 0; --tiles, strip.row += Rows) {
    float* const result = strip.result + strip.row * product.result_stride;
    const float* addend = strip.addend != nullptr ? strip.addend + strip.row * product.result_stride : nullptr;
    fetch_rows<Rows, kWidth>(result, product.result_stride);
    if (addend != nullptr) fetch_rows<Rows, kWidth>(addend, product.result_stride);
    Tile<Rows, Vectors> tile;
    if (product.accumulates) {
      if (!whole) copy_rows(result, product.result_stride, edge, kWidth, Rows, strip.columns);
      tile.load(whole ? result : edge, stride);
    } else {
      tile.clear();
    }
    accumulate(tile, product, strip);
    // Adding the zeros that were passed over would have turned a sum of -0 into +0.
    if (product.zeros != nullptr) {
      tile.for_each([](Vector& sum, int64_t, int64_t) HWY_ATTR { sum = hn::Add(sum, splat<Vector>(0)); });
    }
    if (strip.bias != nullptr) tile.add(strip.bias, 0);
    const bool finishes_later = addend != nullptr && (!whole || tile.has_tiny_sum());
    if (addend != nullptr && !finishes_later) tile.add(addend, stride);
    if (product.epilogue.clips && !finishes_later) {
      const Vector low = splat<Vector>(product.epilogue.low);
      const Vector high = splat<Vector>(product.epilogue.high);
      tile.for_each([&](Vector& sum, int64_t, int64_t) HWY_ATTR { sum = at_most(at_least(sum, low), high); });
    }
    tile.store(whole ? result : edge, stride);
    if (!whole) copy_rows(edge, kWidth, result, product.result_stride, Rows, strip.columns);
    if (finishes_later) finish_rows(product, addend, result, Rows, strip.columns);
  }
}

/// Divides the rows evenly among the tiles, since a tile of one or two rows would wait on its own sums.
template <int Vectors>
void multiply_strip(const GatheredProduct& product, Strip& strip, Upcoming upcoming) {
  const int64_t tiles = ceil_div(product.rows, most_rows(Vectors));
  const int64_t steps = tiles * std::ssize(product.segment_starts) * (product.segment_length / kUnroll) * 2;
  strip.fetch = reinterpret_cast<const std::byte*>(upcoming.count > 0 ? upcoming.data : strip.panels);
  strip.fetch_step = std::min<int64_t>(ceil_div(upcoming.count * 4, std::max<int64_t>(steps, 1)), kAlignment);
  const auto run = [&](int64_t rows, int64_t count) HWY_ATTR {
    if (count == 0) return;
    with_constant<most_rows(Vectors)>(
        rows, [&]<int Rows>() HWY_ATTR { multiply_tiles<Rows, Vectors>(product, strip, count); });
  };
  run(product.rows / tiles + 1, product.rows % tiles);
  run(product.rows / tiles, tiles - product.rows % tiles);
}

/// How many of the remaining vectors of columns the next strip takes.
int64_t strip_vectors(int64_t rows, int64_t remaining) {
  const bool would_leave_one = remaining == kTileVectors + 1;
  const bool takes_most = would_leave_one || rows <= most_rows(kMostVectors);
  return std::min<int64_t>(remaining, takes_most ? kMostVectors : kTileVectors);
}

}  // namespace

void multiply(const GatheredProduct& product) {
  for (int64_t column = 0; column < product.columns;) {
    const int64_t vectors = strip_vectors(product.rows, ceil_div(product.columns - column, kTileLanes));
    Strip strip{.panels = product.panels + column / kPanelColumns * product.panel_size,
                .bias = product.bias != nullptr ? product.bias + column : nullptr,
                .result = product.result + column,
                .addend = product.epilogue.addend != nullptr ? product.epilogue.addend + column : nullptr,
                .columns = std::min(vectors * kTileLanes, product.columns - column)};
    HWY_ALIGN float padded_bias[kMostVectors * kTileLanes];
    if (strip.bias != nullptr && strip.columns % kTileLanes != 0) {
      std::fill(std::copy_n(strip.bias, strip.columns, padded_bias), std::end(padded_bias), 0.0F);
      strip.bias = padded_bias;
    }
    const int64_t strip_size = ceil_div(strip.columns, kPanelColumns) * product.panel_size;
    const Upcoming upcoming = product.cold_panels
                                  ? Upcoming{strip.panels + strip_size, strip_size}
                                  : Upcoming{product.upcoming.data + product.upcoming.count * column / product.columns,
                                             product.upcoming.count * strip.columns / product.columns};
    with_constant<kMostVectors>(vectors,
                                [&]<int Vectors>() HWY_ATTR { multiply_strip<Vectors>(product, strip, upcoming); });
    column += strip.columns;
  }
}

int64_t vector_lanes() { return kTileLanes; }

int64_t strip_columns() { return kTileColumns; }

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void multiply(const GatheredProduct& product) { ORTOLAN_SIMD(multiply)(product); }

int64_t vector_lanes() { return ORTOLAN_SIMD(vector_lanes)(); }

int64_t strip_columns() { return ORTOLAN_SIMD(strip_columns)(); }

}  // namespace ortolan::impl::compute
#endif
