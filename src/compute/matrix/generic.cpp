#include <algorithm>

#include "compute/interval.h"
#include "compute/matrix/float/block.h"
#include "compute/simd.h"
#include "memory/scratch.h"
#define HWY_TARGET_INCLUDE "compute/matrix/generic.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr int64_t kRows = 6;
constexpr int64_t kVectors = 2;
constexpr int64_t kBlockRows = 120;
// A panel of this depth fits the L1 cache.
constexpr int64_t kDepth = 256;
constexpr int64_t kRowBlockColumns = 1024;

/// The product for one type. Each sum is one sequence along the depth, whichever way is taken. It uses the compiler's
/// own vectors, since Highway 1.0 cannot multiply 64-bit integers.
template <class T>
struct Generic {
  using Vector [[gnu::vector_size(HWY_MAX_BYTES)]] = T;
  struct Line {
    Vector vectors[kVectors];
  };
  static constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  static constexpr int64_t kColumns = kVectors * kLanes;

  const Tensor& a;
  const Tensor& b;
  const Tensor& c;

  /// For a vector or for one element.
  template <class V>
  static HWY_INLINE V multiply_add(T factor, V other, V sum) {
    if constexpr (!std::is_same_v<T, double> || HWY_TARGET == HWY_SSE4) {
      return sum + factor * other;
    } else if constexpr (std::is_same_v<V, T>) {
      return __builtin_fma(factor, other, sum);
    } else {
      const hwy::HWY_NAMESPACE::ScalableTag<T> d;
      using Wrapped = decltype(Zero(d));
      return MulAdd(Set(d, factor), Wrapped{other}, Wrapped{sum}).raw;
    }
  }

  using Tag = hn::ScalableTag<T>;

  /// The first `count` elements of a vector, or all.
  static HWY_INLINE Vector load(const T* from, int64_t count) {
    const hn::Vec<Tag> loaded = count >= kLanes ? hn::LoadU(Tag(), from) : load_first(Tag(), from, count);
    return reinterpret_cast<Vector>(loaded.raw);
  }
  static HWY_INLINE void store(Vector vector, T* to, int64_t count) {
    const hn::Vec<Tag> wrapped{reinterpret_cast<decltype(hn::Vec<Tag>::raw)>(vector)};
    count >= kLanes ? hn::StoreU(wrapped, Tag(), to) : store_first(wrapped, Tag(), to, count);
  }

  /// `depth` rows of `b`, `step` apart, from `k` on. Whole vectors may be read from each.
  struct Panel {
    const T* data;
    int64_t step;
    int64_t k, depth;
  };

  /// Fills whole vectors at `to`, or adds to them after the first panel.
  template <int64_t Rows, int64_t Vectors>
  HWY_NOINLINE HWY_FLATTEN void multiply_tile(int64_t row, Panel panel, T* to, int64_t stride) const {
    const int64_t row_stride = a.stride(0);
    const int64_t depth_stride = a.stride(1);
    const T* left = a.data<T>() + row * row_stride + panel.k * depth_stride;
    Vector sums[Rows * Vectors];
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < Rows * Vectors; ++i)
      sums[i] = panel.k > 0 ? load(to + i / Vectors * stride + i % Vectors * kLanes, kLanes) : Vector{};
#pragma GCC unroll 2
    for (; panel.depth > 0; --panel.depth, left += depth_stride, panel.data += panel.step) {
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < Rows * Vectors; ++i)
        sums[i] =
            multiply_add(left[i / Vectors * row_stride], load(panel.data + i % Vectors * kLanes, kLanes), sums[i]);
    }
    to = opaque(to);
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < Rows * Vectors; ++i)
      store(sums[i], to + i / Vectors * stride + i % Vectors * kLanes, kLanes);
  }

  /// The columns take `Vectors` vectors, the last perhaps in part.
  template <int64_t Vectors>
  HWY_FLATTEN void multiply_panel(Interval rows, Interval columns, const Panel& panel) const {
    const int64_t width = c.dim(1);
    for (int64_t row = rows.begin; row < rows.end; row += kRows) {
      const int64_t height = std::min(kRows, rows.end - row);
      const auto multiply = [&](T* to, int64_t stride) HWY_ATTR {
        with_constant<kRows>(height,
                             [&]<int Rows>() HWY_ATTR { multiply_tile<Rows, Vectors>(row, panel, to, stride); });
      };
      T* const to = c.mutable_data<T>() + row * width + columns.begin;
      if (columns.size() == Vectors * kLanes) {
        multiply(to, width);
        continue;
      }
      Line edge[kRows];
      const auto for_each_vector = [&](const auto& visit) HWY_ATTR {
        for (int64_t i = 0; i < height; ++i) {
          for (int64_t v = 0; v < Vectors; ++v)
            visit(edge[i].vectors[v], to + i * width + v * kLanes, columns.size() - v * kLanes);
        }
      };
      if (panel.k > 0) for_each_vector([](Vector& sum, T* at, int64_t count) HWY_ATTR { sum = load(at, count); });
      multiply(reinterpret_cast<T*>(edge), kColumns);
      for_each_vector([](Vector& sum, T* at, int64_t count) HWY_ATTR { store(sum, at, count); });
    }
  }

  void pack(int64_t first_k, Interval columns, std::span<Line> panel) const {
    const int64_t row_stride = b.stride(0);
    const int64_t column_stride = b.stride(1);
    const T* from = b.data<T>() + first_k * row_stride + columns.begin * column_stride;
    for (Line& line : panel) {
      if (column_stride == 1) {
        ORTOLAN_UNROLL
        for (int64_t v = 0; v < kVectors; ++v)
          line.vectors[v] =
              v * kLanes < columns.size() ? load(from + v * kLanes, columns.size() - v * kLanes) : Vector{};
      } else {
        line = {};
        for (int64_t j = 0; j < columns.size(); ++j) reinterpret_cast<T*>(&line)[j] = from[j * column_stride];
      }
      from += row_stride;
    }
  }

  void multiply_block(Interval rows, Interval columns) const {
    // A panel repays its copy only if many tiles read it, and if it would otherwise spread over the cache.
    const bool is_compact = b.stride(0) * a.dim(1) <= kDepth * kColumns;
    const bool reads_in_place =
        b.stride(1) == 1 && columns.size() % kLanes == 0 && (is_compact || rows.size() <= kRows);
    const Scratch<Line> buffer(reads_in_place ? 0 : kDepth);
    for (int64_t k = 0; k < a.dim(1); k += kDepth) {
      Panel panel{b.data<T>() + k * b.stride(0) + columns.begin, b.stride(0), k, std::min(kDepth, a.dim(1) - k)};
      if (!reads_in_place) {
        pack(k, columns, buffer.span().first(panel.depth));
        panel = {reinterpret_cast<const T*>(buffer.data()), kColumns, k, panel.depth};
      }
      columns.size() > kLanes ? multiply_panel<kVectors>(rows, columns, panel)
                              : multiply_panel<1>(rows, columns, panel);
    }
  }

  /// For few rows or little depth: reads `b` and writes `c` in the order of memory.
  void multiply_by_rows(Interval rows, Interval columns) const {
    const int64_t depth = a.dim(1);
    for (int64_t row = rows.begin; depth == 0 && row < rows.end; ++row)
      std::fill_n(c.mutable_data<T>() + row * c.dim(1) + columns.begin, columns.size(), 0);
    for (int64_t k = 0; k < depth; ++k) {
      const T* const from = b.data<T>() + k * b.stride(0);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const T factor = a.data<T>()[row * a.stride(0) + k * a.stride(1)];
        T* const sums = c.mutable_data<T>() + row * c.dim(1);
        (k == 0 ? add_row<false> : add_row<true>)(factor, from + columns.begin, columns.size(), sums + columns.begin);
      }
    }
  }

  template <bool kGoesOn>
  static void add_row(T factor, const T* __restrict from, int64_t count, T* __restrict sums) {
#pragma GCC unroll 2
    for (int64_t j = 0; j < count; ++j) sums[j] = multiply_add(factor, from[j], kGoesOn ? sums[j] : 0);
  }

  template <int64_t Rows>
  HWY_INLINE void multiply_column(int64_t row, int64_t column) const {
    const int64_t row_stride = a.stride(0);
    const T* left = a.data<T>() + row * row_stride;
    const T* right = b.data<T>() + column * b.stride(1);
    T sums[Rows] = {};
    for (int64_t k = a.dim(1), a_step = a.stride(1), b_step = b.stride(0); k > 0;
         --k, left += a_step, right += b_step) {
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < Rows; ++i) sums[i] = multiply_add(*right, left[i * row_stride], sums[i]);
    }
    T* const to = c.mutable_data<T>() + row * c.dim(1) + column;
    const int64_t width = c.dim(1);
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < Rows; ++i) to[i * width] = sums[i];
  }

  /// For too few columns to fill a vector: several rows at a time hide the latency of each sum.
  void multiply_by_columns(Interval rows, Interval columns) const {
    constexpr int64_t kAtOnce = 8;
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      int64_t row = rows.begin;
      for (; row + kAtOnce <= rows.end; row += kAtOnce) multiply_column<kAtOnce>(row, column);
      for (; row < rows.end; ++row) multiply_column<1>(row, column);
    }
  }

  void run(const Threads& threads) const {
    const bool by_columns = c.dim(1) < 3;
    const bool by_rows = !by_columns && (a.dim(1) == 0 || (b.stride(1) == 1 && std::min(c.dim(0), a.dim(1)) <= 2));
    const int64_t width = by_columns ? c.dim(1) : by_rows ? kRowBlockColumns : kColumns;
    const int64_t height = by_rows ? 2 : kBlockRows;
    const int64_t across = ceil_div(c.dim(1), width);
    const int64_t cost = std::min(height, c.dim(0)) * std::min(width, c.dim(1)) * (a.dim(1) + 1);
    const auto multiply = by_columns ? &Generic::multiply_by_columns
                          : by_rows  ? &Generic::multiply_by_rows
                                     : &Generic::multiply_block;
    parallel_for(threads, across * ceil_div(c.dim(0), height), cost, [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t i = begin; i < end; ++i) {
        (this->*multiply)(Interval{0, c.dim(0)}.from(i / across * height, height),
                          Interval{0, c.dim(1)}.from(i % across * width, width));
      }
    });
  }
};

}  // namespace

void multiply_generic(const Tensor& a, const Tensor& b, const Tensor& c, const Threads& threads) {
  if (c.type() == ElementType::Float64) return Generic<double>{a, b, c}.run(threads);
  // Signed integers wrap to the same bits as unsigned ones.
  if (element_size(c.type()) == sizeof(uint32_t)) return Generic<uint32_t>{a, b, c}.run(threads);
  Generic<uint64_t>{a, b, c}.run(threads);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void multiply_generic(const Tensor& a, const Tensor& b, const Tensor& c, const Threads& threads) {
  ORTOLAN_SIMD(multiply_generic)(a, b, c, threads);
}

}  // namespace ortolan::impl::compute
#endif
