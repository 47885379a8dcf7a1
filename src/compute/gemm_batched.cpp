#include <algorithm>
#include <array>
#include <utility>

#include "base/scratch.h"
#include "compute/float_mode.h"
#include "compute/gemm.h"
#include "compute/gemm_block.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::compute {
namespace {

/// One product of a batch. The strides are those of the tensors' last two axes.
struct Matrices {
  const Tensor& a;
  const Tensor& b;
  const Tensor& c;
  int64_t a_offset;
  int64_t b_offset;
  int64_t c_offset;
};

MatrixView view(const Tensor& tensor, int64_t offset) {
  return {tensor.data<float>() + offset, tensor.stride(-2), tensor.stride(-1)};
}

MatrixView transposed(const MatrixView& matrix) { return {matrix.data, matrix.column_stride, matrix.row_stride}; }

void multiply_floats(const Matrices& m, const Threads& threads) {
  MatrixView a = view(m.a, m.a_offset);
  MatrixView b = view(m.b, m.b_offset);
  int64_t rows = m.c.dim(-2);
  int64_t columns = m.c.dim(-1);
  // A single column would fill one lane of each vector. Its transpose fills them all, and lies the same in memory.
  if (columns == 1) {
    a = transposed(std::exchange(b, transposed(a)));
    std::swap(rows, columns);
  }
  gemm(rows, m.a.dim(-1), a,
       {.columns = columns, .b = b, .c = m.c.mutable_data<float>() + m.c_offset, .c_row_stride = columns}, threads);
}

// Products with at most this many elements are too small for a tile.
constexpr int64_t kTinyArea = 16;

/// Multiplies `count` tiny pairs, `a_step` and `b_step` apart, one element of many products at a time.
void multiply_tiny_floats(const Matrices& m, int64_t count, int64_t a_step, int64_t b_step) {
  constexpr int64_t kGroup = 128;
  const FlushDenormals flush;
  const int64_t columns = m.c.dim(-1);
  const int64_t area = m.c.dim(-2) * columns;
  for (int64_t first = 0; first < count; first += kGroup) {
    const MatrixView a = view(m.a, m.a_offset + first * a_step);
    const MatrixView b = view(m.b, m.b_offset + first * b_step);
    for (int64_t i = 0; i < area; ++i) {
      multiply_rows(std::min(kGroup, count - first), m.a.dim(-1),
                    {a.data + i / columns * a.row_stride, a_step, a.column_stride},
                    {b.data + i % columns * b.column_stride, b_step, b.row_stride},
                    m.c.mutable_data<float>() + m.c_offset + first * area + i, area);
    }
  }
}

// The other types take a small tile of the compiler's own vectors, and a panel of `b` that fits the L1 cache.
constexpr int64_t kPlainRows = 2;
constexpr int64_t kPlainBytes = 64;
constexpr int64_t kPlainDepth = 256;
constexpr int64_t kPlainPatchRows = 128;

template <class T>
using PlainLine = std::array<T, kPlainBytes / sizeof(T)>;

template <class T>
void accumulate_lines(const T* a0, const T* a1, int64_t a_stride, std::span<const PlainLine<T>> panel,
                      std::array<PlainLine<T>, kPlainRows>& lines) {
  auto sums = lines;
  for (const PlainLine<T>& line : panel) {
#pragma GCC unroll 16
    for (size_t j = 0; j < line.size(); ++j) {
      sums[0][j] += *a0 * line[j];
      sums[1][j] += *a1 * line[j];
    }
    a0 += a_stride;
    a1 += a_stride;
  }
  lines = sums;
}

template <class T>
void multiply_plain_patch(const Matrices& m, int64_t first_row, int64_t first_column) {
  const int64_t rows = std::min(kPlainPatchRows, m.c.dim(-2) - first_row);
  const int64_t columns = std::min<int64_t>(PlainLine<T>().size(), m.c.dim(-1) - first_column);
  const Scratch<PlainLine<T>> panel(kPlainDepth);
  const Scratch<std::array<PlainLine<T>, kPlainRows>> sums(ceil_div(rows, kPlainRows));
  std::ranges::fill(sums, std::array<PlainLine<T>, kPlainRows>{});
  for (int64_t first = 0; first < m.a.dim(-1); first += kPlainDepth) {
    const int64_t depth = std::min(kPlainDepth, m.a.dim(-1) - first);
    const T* b = m.b.data<T>() + m.b_offset + first * m.b.stride(-2) + first_column * m.b.stride(-1);
    for (int64_t k = 0; k < depth; ++k, b += m.b.stride(-2)) {
      panel[k] = {};
      for (int64_t j = 0; j < columns; ++j) panel[k][j] = b[j * m.b.stride(-1)];
    }
    const T* a = m.a.data<T>() + m.a_offset + first_row * m.a.stride(-2) + first * m.a.stride(-1);
    for (int64_t row = 0; row < rows; row += kPlainRows) {
      accumulate_lines<T>(a + row * m.a.stride(-2), a + std::min(row + 1, rows - 1) * m.a.stride(-2), m.a.stride(-1),
                          panel.span().first(depth), sums[row / kPlainRows]);
    }
  }
  T* c = m.c.mutable_data<T>() + m.c_offset + first_row * m.c.dim(-1) + first_column;
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(sums[row / kPlainRows][row % kPlainRows].data(), columns, c + row * m.c.dim(-1));
  }
}

template <class T>
void multiply_plain(const Matrices& m, const Threads& threads) {
  constexpr int64_t kColumns = PlainLine<T>().size();
  const int64_t across = ceil_div(m.c.dim(-1), kColumns);
  const int64_t cost = std::min(kPlainPatchRows, m.c.dim(-2)) * kColumns * m.a.dim(-1);
  parallel_for(threads, across * ceil_div(m.c.dim(-2), kPlainPatchRows), cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      multiply_plain_patch<T>(m, i / across * kPlainPatchRows, i % across * kColumns);
  });
}

/// Signed integers wrap to the same bits as unsigned ones.
auto routine_for(ElementType type) {
  if (type == ElementType::Float32) return &multiply_floats;
  if (type == ElementType::Float64) return &multiply_plain<double>;
  return element_size(type) == sizeof(uint32_t) ? &multiply_plain<uint32_t> : &multiply_plain<uint64_t>;
}

Tensor leading_axes(const Tensor& tensor) {
  return tensor.strided(tensor.shape().slice(0, tensor.rank() - 2), tensor.strides().slice(0, tensor.rank() - 2));
}

}  // namespace

void matmul(const Tensor& a, const Tensor& b, const Tensor& c, const Threads& threads) {
  if (c.size() == 0) return;
  const auto multiply = routine_for(c.type());
  const int64_t area = c.dim(-2) * c.dim(-1);
  const int64_t count = c.size() / area;
  if (count == 1) return multiply({a, b, c, 0, 0, 0}, threads);

  const Tensor a_batch = leading_axes(a);
  const Tensor b_batch = leading_axes(b);
  if (b_batch.size() == 1) {
    const int64_t rows = count * c.dim(-2);
    if (const std::optional<Tensor> stacked = a.try_reshaped({rows, a.dim(-1)})) {
      return multiply({*stacked, b, c.reshaped({rows, c.dim(-1)}), 0, 0, 0}, threads);
    }
  }
  const StridedLoop loop(leading_axes(c).shape(), {&a_batch, &b_batch});
  const bool tiny = c.type() == ElementType::Float32 && area <= kTinyArea;
  const auto multiply_range = [&](int64_t begin, int64_t end, const Threads& own_threads) {
    loop.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t run) {
      const int64_t first = std::exchange(begin, begin + run);
      if (tiny) return multiply_tiny_floats({a, b, c, at[0], at[1], first * area}, run, loop.stride(0), loop.stride(1));
      for (int64_t i = 0; i < run; ++i) {
        multiply({a, b, c, at[0] + i * loop.stride(0), at[1] + i * loop.stride(1), (first + i) * area}, own_threads);
      }
    });
  };
  // Whole products go to the threads as far as they share out evenly; the rest are each split.
  const int64_t whole = count >= 8 * int64_t{threads.width()} ? count : count - count % threads.width();
  const int64_t cost = checked_multiply(area / 4 + c.dim(-1), a.dim(-1)) + (tiny ? area : 512);
  parallel_for(threads, whole, cost, [&](int64_t begin, int64_t end) { multiply_range(begin, end, single_thread()); });
  if (whole < count) multiply_range(whole, count, threads);
}

}  // namespace ortolan::impl::compute
