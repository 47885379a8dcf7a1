// The last layer of a vocoder or a segmenter has one output channel or three. Each is then a dot product.

#include <algorithm>

#include "compute/matrix/float/gathered.h"
#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/matrix/float/few_columns.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/tile-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr int kRows = 4;

/// Rows past the last one repeat it.
template <int Columns>
HWY_INLINE void multiply_rows(const GatheredProduct& product, const float* weights, int64_t depth, int64_t first) {
  const auto row_at = [&](int64_t i) { return std::min(first + i, product.rows - 1); };
  Tile<kRows, Columns> tile;
  tile.clear();
  const float* const* sources = product.sources;
  for (const int64_t start : product.segment_starts) {
    const float* rows[kRows];
    ORTOLAN_UNROLL
    for (int i = 0; i < kRows; ++i) rows[i] = sources[row_at(i)] + product.source_offset;
    sources += product.rows;
    for_each_vector(hn::ScalableTag<float>(), 0, product.segment_length, [&](auto at) HWY_ATTR {
      tile.for_each([&](auto& sum, int64_t i, int64_t lane) HWY_ATTR {
        sum = hn::MulAdd(at.load(rows[i]), at.load(weights + lane / kTileLanes * depth + start), sum);
      });
    });
  }
  tile.for_each([&](auto& sum, int64_t i, int64_t lane) HWY_ATTR {
    const TileOutput output = product.output.from(row_at(i), lane / kTileLanes);
    *output.c = sum_of_lanes(sum) + (output.bias != nullptr ? *output.bias : 0);
  });
}

}  // namespace

HWY_FLATTEN void multiply_few_columns(const GatheredProduct& product, const float* weights, int64_t depth) {
  with_constant<kFewColumns>(product.columns, [&]<int Columns>() HWY_ATTR {
    for (int64_t row = 0; row < product.rows; row += kRows) multiply_rows<Columns>(product, weights, depth, row);
  });
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void multiply_few_columns(const GatheredProduct& product, const float* weights, int64_t depth) {
  ORTOLAN_SIMD(multiply_few_columns)(product, weights, depth);
}

}  // namespace ortolan::impl::compute
#endif
