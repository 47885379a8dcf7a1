#include "compute/matrix/float/thin.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/matrix/float/block.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/matrix/float/thin.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/tile-inl.h"
#include "compute/matrix/float/transpose-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kTag;
using Floats = hn::Vec<hn::ScalableTag<float>>;
/// About as many as a core's own prefetcher follows.
constexpr int kStreams = 16;

/// Adds a few rows of `b` to the sums, which start from nothing unless it `GoesOn`.
template <int Rows, bool GoesOn>
HWY_INLINE void add_rows(const float* a, const float* b, int64_t row_stride, int64_t columns, float* c) {
  Floats factors[Rows];
  ORTOLAN_UNROLL
  for (int k = 0; k < Rows; ++k) factors[k] = hn::Set(kTag, a[k]);
  for_each_vector(kTag, 0, columns, [&](auto at) HWY_ATTR {
    Floats sum = GoesOn ? at.load(c) : hn::Zero(kTag);
    ORTOLAN_UNROLL
    for (int k = 0; k < Rows; ++k) sum = hn::MulAdd(factors[k], at.load(b + k * row_stride), sum);
    at.store(sum, c);
  });
}

/// The sums stay in registers. The last vector may overlap the one before it, or if it is the only one, stick out.
template <int Vectors>
HWY_INLINE void multiply_by_short_rows(const float* a, MatrixView b, int64_t depth, int64_t columns, float* c) {
  const auto place = [=](int64_t v) HWY_ATTR {
    if constexpr (Vectors == 1)
      return PartialVector<hn::ScalableTag<float>>{0, columns};
    else
      return WholeVector<hn::ScalableTag<float>>{v + 1 < Vectors ? v * kTileLanes : columns - kTileLanes};
  };
  Tile<1, Vectors> tile;
  tile.clear();
  for (int64_t k = 0; k < depth; ++k, b.data += b.row_stride)
    tile.multiply_add([&](int64_t) HWY_ATTR { return a[k]; },
                      [&](int64_t v) HWY_ATTR { return place(v).load(b.data); });
  ORTOLAN_UNROLL
  for (int64_t v = 0; v < Vectors; ++v) place(v).store(tile.sums[0][v], c);
}

HWY_FLATTEN void multiply_by_rows(const float* a, const MatrixView& b, int64_t depth, int64_t columns, float* c) {
  constexpr int kShortRow = 4;
  if (columns <= int64_t{kShortRow} * kTileLanes) {
    return with_constant<kShortRow>(ceil_div(columns, kTileLanes), [&]<int Vectors>() HWY_ATTR {
      multiply_by_short_rows<Vectors>(a, b, depth, columns, c);
    });
  }
  constexpr int kRows = 4;
  const int64_t first = (depth - 1) % kRows + 1;
  with_constant<kRows>(first, [&]<int Rows>() HWY_ATTR { add_rows<Rows, false>(a, b.data, b.row_stride, columns, c); });
  for (int64_t k = first; k < depth; k += kRows)
    add_rows<kRows, true>(a + k, b.data + k * b.row_stride, b.row_stride, columns, c);
}

/// Adds up to eight steps from `k` on, for the rows in vector `v`. Each sum is one sequence along the depth, so the
/// rows are transposed on their way into the lanes. It reads four or eight floats of each.
template <int Columns, int Vectors>
HWY_INLINE HWY_FLATTEN void add_steps(Tile<Columns, Vectors>& tile, MatrixView a, MatrixView b, int64_t v, int64_t k,
                                      int64_t steps) {
  const float* const rows = opaque(a.data + v * kTileLanes * a.row_stride + k);
  const auto add_step = [&](int64_t step, Floats lanes) HWY_ATTR {
    if (step >= steps) return;
    ORTOLAN_UNROLL
    for (int64_t j = 0; j < Columns; ++j) {
      const Floats factor = hn::Set(kTag, b.data[(k + step) * b.row_stride + j * b.column_stride]);
      tile.sums[j][v] = hn::MulAdd(factor, lanes, tile.sums[j][v]);
    }
  };
  steps > 4 ? transpose_eights(rows, a.row_stride, add_step) : transpose_fours(rows, a.row_stride, add_step);
}

/// The sums of `Columns` for as many rows of `a` as some `Vectors` have lanes. Up to three floats after each row are
/// read too. The second of two vectors runs `Lag` steps behind. Unless `ahead` is null, the next such rows lie there.
template <int Lag, int Columns, int Vectors>
HWY_INLINE void add_across_rows(Tile<Columns, Vectors>& tile, MatrixView a, int64_t depth, MatrixView b,
                                const float* ahead) {
  constexpr int64_t kRows = int64_t{Vectors} * kTileLanes;
  int64_t k = 0;
  for (; k < Lag; k += 8) add_steps(tile, a, b, 0, k, 8);
  for (; k + 8 <= depth; k += 8) {
    if (ahead != nullptr) {
      ORTOLAN_UNROLL
      for (int64_t line = 0; line < 8 * kRows; line += kPanelColumns)
        __builtin_prefetch(ahead + k * kRows + line, 0, 2);
    }
    ORTOLAN_UNROLL
    for (int64_t v = 0; v < Vectors; ++v) add_steps(tile, a, b, v, k - v * Lag, 8);
  }
  for (int64_t late = k - Lag; late < k; late += 8) add_steps(tile, a, b, Vectors - 1, late, 8);
  for (; k < depth; k += 4) {
    ORTOLAN_UNROLL
    for (int64_t v = 0; v < Vectors; ++v) add_steps(tile, a, b, v, k, std::min<int64_t>(depth - k, 4));
  }
}

/// Does the first rows, as far as they fill its vectors, and returns their number. `c` has no gaps.
template <int Columns, int Vectors>
HWY_NOINLINE HWY_FLATTEN int64_t multiply_across_rows(MatrixView a, int64_t rows, int64_t depth, MatrixView b,
                                                      float* c) {
  constexpr int64_t kRows = int64_t{Vectors} * kTileLanes;
  int64_t done = 0;
  for (Progress progress; done + kRows <= rows; done += kRows, a.data += kRows * a.row_stride) {
    progress.add(kRows * depth);
    Tile<Columns, Vectors> tile;
    tile.clear();
    // The hardware does not follow so many short streams. The next rows mostly lie in one piece after these.
    add_across_rows<0>(tile, a, depth, b, a.data + kRows * a.row_stride);
    const auto& sums = tile.sums;
    ORTOLAN_UNROLL
    for (int64_t v = 0; v < Vectors; ++v, c += Columns * kTileLanes) {
      if constexpr (Columns == 1) hn::StoreU(sums[0][v], kTag, c);
      if constexpr (Columns == 2) hn::StoreInterleaved2(sums[0][v], sums[1][v], kTag, c);
      if constexpr (Columns == 3) hn::StoreInterleaved3(sums[0][v], sums[1][v], sums[2][v], kTag, c);
      if constexpr (Columns == 4) hn::StoreInterleaved4(sums[0][v], sums[1][v], sums[2][v], sums[3][v], kTag, c);
    }
  }
  return done;
}

/// The same for one column and long rows. Each lane takes consecutive rows, which the hardware fetches as one stream.
template <int Lag>
HWY_NOINLINE HWY_FLATTEN int64_t multiply_in_streams(MatrixView a, int64_t rows, int64_t depth, MatrixView b,
                                                     float* c) {
  constexpr int kVectors = kStreams / kTileLanes;
  // An odd length keeps the streams from meeting in the cache's sets more than the rows do.
  const int64_t length = (rows / kStreams - 1) | 1;
  Progress progress;
  for (int64_t row = 0; row < length; ++row) {
    progress.add(kStreams * depth);
    Tile<1, kVectors> tile;
    tile.clear();
    add_across_rows<kVectors == 2 ? Lag : 0>(tile, {a.data + row * a.row_stride, length * a.row_stride}, depth, b,
                                             nullptr);
    float sums[kStreams];
    tile.store(sums, 0);
    for (int64_t lane = 0; lane < kStreams; ++lane) c[lane * length + row] = sums[lane];
  }
  return length * kStreams;
}

/// Returns how many of the first rows it has done.
int64_t multiply_by_one_column(const MatrixView& a, int64_t rows, int64_t depth, const MatrixView& b, float* c) {
  constexpr int64_t kLongRow = 192;
  constexpr int kLag = 128;
  int64_t done = 0;
  if (depth >= kLongRow && rows >= kStreams) {
    // Rows that lie whole pages apart share one set of the L1 cache, which has fewer ways than there are streams.
    // Where the streams fill two vectors, a lag puts each vector's in a set of their own.
    done = (a.row_stride % 1024 == 0 ? multiply_in_streams<kLag> : multiply_in_streams<0>)(a, rows, depth, b, c);
  }
  // Two sequences of multiply-adds hide each other's latency.
  return done +
         multiply_across_rows<1, 2>({a.data + done * a.row_stride, a.row_stride}, rows - done, depth, b, c + done);
}

void multiply_thin_densely(const MatrixView& a, int64_t rows, int64_t depth, const MatrixView& b, int64_t columns,
                           float* c) {
  // What is read after a row must be part of later ones.
  const int64_t spare = depth % 4 == 0 ? 0 : a.row_stride > 0 ? ceil_div(3, a.row_stride) : rows;
  int64_t done = 0;
  const auto rest = [&] { return MatrixView{a.data + done * a.row_stride, a.row_stride}; };
  if (columns == 1) done = multiply_by_one_column(a, rows - spare, depth, b, c);
  with_constant<kThinColumns>(columns, [&]<int Columns>() HWY_ATTR {
    done += multiply_across_rows<Columns, 1>(rest(), rows - spare - done, depth, b, c + done * Columns);
    // One more vector, which overlaps those before it, is quicker than its last rows one by one.
    if (done == 0 || rows - spare - done < 2) return;
    done = rows - spare - kTileLanes;
    done += multiply_across_rows<Columns, 1>(rest(), kTileLanes, depth, b, c + done * Columns);
  });
  for (int64_t j = 0; j < columns; ++j) {
    compute::multiply_rows(rows - done, depth, rest(), {b.data + j * b.column_stride, 0, b.row_stride},
                           c + done * columns + j, columns);
  }
}

}  // namespace

void multiply_one_row(const float* a, const MatrixView& b, int64_t depth, int64_t columns, const TileOutput& output) {
  float* const c = output.c;
  if (depth == 0) {
    std::fill_n(c, columns, 0.0F);
  } else if (b.column_stride == 1 && (columns > 1 || b.row_stride != 1)) {
    multiply_by_rows(a, b, depth, columns, c);
  } else {
    multiply_thin_densely({b.data, b.column_stride}, columns, depth, {a, 1}, 1, c);
  }
  if (const float* bias = output.bias)
    for_each_vector(kTag, 0, columns, [=](auto at) HWY_ATTR { at.store(hn::Add(at.load(c), at.load(bias)), c); });
}

void multiply_thin(const MatrixView& a, int64_t rows, int64_t depth, const MatrixView& b, int64_t columns,
                   const TileOutput& output) {
  multiply_thin_densely(a, rows, depth, b, columns, output.c);
  for (int64_t j = 0; output.bias != nullptr && j < columns; ++j) {
    for (int64_t row = 0; row < rows; ++row) output.c[row * columns + j] += output.bias[j];
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void multiply_one_row(const float* a, const MatrixView& b, int64_t depth, int64_t columns, const TileOutput& output) {
  ORTOLAN_SIMD(multiply_one_row)(a, b, depth, columns, output);
}

void multiply_thin(const MatrixView& a, int64_t rows, int64_t depth, const MatrixView& b, int64_t columns,
                   const TileOutput& output) {
  ORTOLAN_SIMD(multiply_thin)(a, rows, depth, b, columns, output);
}

}  // namespace ortolan::impl::compute
#endif
