#include <algorithm>
#include <array>
#include <cstring>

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

constexpr int64_t kRows = 4;
constexpr int64_t kVectors = 2;
constexpr int64_t kBlockRows = 128;
// A panel of this depth fits the L1 cache.
constexpr int64_t kDepth = 256;
constexpr int64_t kRowBlockColumns = 256;

/// The product for one type. It uses the compiler's own vectors, since Highway 1.0 cannot multiply 64-bit integers.
template <class T>
struct Generic {
  using Vector [[gnu::vector_size(HWY_MAX_BYTES)]] = T;
  struct Line {
    Vector vectors[kVectors];
  };
  static constexpr int64_t kColumns = sizeof(Line) / sizeof(T);

  const Tensor& a;
  const Tensor& b;
  const Tensor& c;

  static void accumulate(const std::array<const T*, kRows>& rows, int64_t stride, std::span<const Line> panel,
                         Line* lines) {
    Vector sums[kRows * kVectors];
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = lines[i / kVectors].vectors[i % kVectors];
    int64_t at = 0;
    for (const Line& line : panel) {
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] += rows[i / kVectors][at] * line.vectors[i % kVectors];
      at += stride;
    }
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < kRows * kVectors; ++i) lines[i / kVectors].vectors[i % kVectors] = sums[i];
  }

  void pack(int64_t first_k, int64_t first_column, int64_t columns, std::span<Line> panel) const {
    const int64_t row_stride = b.stride(0);
    const int64_t column_stride = b.stride(1);
    const T* from = b.data<T>() + first_k * row_stride + first_column * column_stride;
    for (Line& line : panel) {
      if (columns == kColumns && column_stride == 1) {
        std::memcpy(&line, from, sizeof line);
      } else {
        line = {};
        for (int64_t j = 0; j < columns; ++j) reinterpret_cast<T*>(&line)[j] = from[j * column_stride];
      }
      from += row_stride;
    }
  }

  void multiply_block(int64_t first_row, int64_t first_column) const {
    const int64_t rows = std::min(kBlockRows, c.dim(0) - first_row);
    const int64_t columns = std::min(kColumns, c.dim(1) - first_column);
    const Scratch<Line> buffer(kDepth);
    const Scratch<Line> sums(round_up(rows, kRows));
    std::memset(sums.data(), 0, sums.size() * sizeof(Line));
    for (int64_t k = 0; k < a.dim(1); k += kDepth) {
      const std::span<Line> panel = buffer.span().first(std::min(kDepth, a.dim(1) - k));
      pack(k, first_column, columns, panel);
      for (int64_t row = 0; row < rows; row += kRows) {
        // The last row stands in for those beyond it.
        std::array<const T*, kRows> starts{};
        for (int64_t i = 0; i < kRows; ++i) {
          starts[i] = a.data<T>() + (first_row + std::min(row + i, rows - 1)) * a.stride(0) + k * a.stride(1);
        }
        accumulate(starts, a.stride(1), panel, &sums[row]);
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(c.mutable_data<T>() + (first_row + row) * c.dim(1) + first_column, &sums[row], columns * sizeof(T));
    }
  }

  /// A single row reads `b` once, so it does so in the order of memory. The sums are the same.
  void multiply_row(int64_t first, int64_t last) const {
    T* __restrict sums = c.mutable_data<T>();
    std::fill(sums + first, sums + last, 0);
    for (int64_t k = 0; k < a.dim(1); ++k) {
      const T factor = a.data<T>()[k * a.stride(1)];
      const T* row = b.data<T>() + k * b.stride(0);
      for (int64_t j = first; j < last; ++j) sums[j] += factor * row[j];
    }
  }

  void run(const Threads& threads) const {
    const bool by_row = c.dim(0) == 1 && b.stride(1) == 1;
    const int64_t width = by_row ? kRowBlockColumns : kColumns;
    const int64_t across = ceil_div(c.dim(1), width);
    const int64_t cost = std::min(kBlockRows, c.dim(0)) * width * a.dim(1);
    parallel_for(threads, across * ceil_div(c.dim(0), kBlockRows), cost, [&](int64_t begin, int64_t end) HWY_ATTR {
      if (by_row) return multiply_row(begin * width, std::min(end * width, c.dim(1)));
      for (int64_t i = begin; i < end; ++i) multiply_block(i / across * kBlockRows, i % across * width);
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
