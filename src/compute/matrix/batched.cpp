#include <algorithm>
#include <utility>

#include "compute/float_mode.h"
#include "compute/matrix/float/block.h"
#include "compute/matrix/matrix.h"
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
  multiply({ElementType::Float32, a.data, rows, m.a.dim(-1), a.row_stride, a.column_stride},
           {b, columns, {m.c.mutable_data<float>() + m.c_offset, columns}}, threads);
}

/// Whether a product is too small for a tile. Rows that fill a vector repay one, unless their sums are short.
bool is_tiny(int64_t rows, int64_t depth, int64_t columns) {
  return rows * columns <= 16 && (columns < 8 || rows * columns * depth <= 256);
}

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

void multiply_others(const Matrices& m, const Threads& threads) {
  const auto matrix = [](const Tensor& tensor, int64_t offset) {
    return tensor.strided({tensor.dim(-2), tensor.dim(-1)}, {tensor.stride(-2), tensor.stride(-1)}, offset);
  };
  multiply_generic(matrix(m.a, m.a_offset), matrix(m.b, m.b_offset), matrix(m.c, m.c_offset), threads);
}

Tensor leading_axes(const Tensor& tensor) {
  return tensor.strided(tensor.shape().slice(0, tensor.rank() - 2), tensor.strides().slice(0, tensor.rank() - 2));
}

}  // namespace

void matmul(const Tensor& a, const Tensor& b, const Tensor& c, const Threads& threads) {
  if (c.size() == 0) return;
  const auto multiply = c.type() == ElementType::Float32 ? &multiply_floats : &multiply_others;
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
  const bool tiny = c.type() == ElementType::Float32 && is_tiny(c.dim(-2), a.dim(-1), c.dim(-1));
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
