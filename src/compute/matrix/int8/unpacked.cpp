#include "compute/matrix/int8/unpacked.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "compute/matrix/int8/dot.h"
#include "compute/vectorized.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::compute {
namespace {

// Sums wrap around, so they are unsigned.

constexpr int64_t kFewRows = 3;
constexpr int64_t kShortestDot = 32;

/// Whether each sum is best found as a dot product, with vectors along the depth.
bool goes_by_dots(int64_t rows, int64_t depth, int64_t columns) {
  return columns == 1 || (depth >= kShortestDot && columns <= (rows <= kFewRows ? 15 : 6));
}

int32_t zero_point_of(const Rows& rows, int64_t row) {
  return rows.zero_point + (rows.row_zero_points != nullptr ? rows.row_zero_points[row] : 0);
}

template <class A, class B>
void multiply_by_dots(const Rows& rows, const Tensor& b, const int32_t* zero_points, uint32_t* sums,
                      const Threads& threads) {
  const int64_t depth = rows.channels;
  const int64_t columns = b.dim(1);
  const Scratch<int16_t> transposed(columns * depth);
  for (int64_t j = 0; j < columns; ++j) {
    const auto centre = [from = b.data<B>() + j, to = transposed.data() + j * depth, zero = zero_points[j],
                         depth](auto step) {
      vectorized([=] {
        for (int64_t k = 0; k < depth; ++k) to[k] = static_cast<int16_t>(from[k * step] - zero);
      });
    };
    columns == 1 ? centre(std::integral_constant<int64_t, 1>()) : with_short_length(columns, centre);
  }
  parallel_for(threads, rows.count, depth * columns / 2 + 16, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const A* const a = static_cast<const A*>(rows.data) + row * rows.stride;
      const int32_t zero = zero_point_of(rows, row);
      if (columns == 1 && depth < kShortestDot / 2) {
        sums[row] = std::inner_product(a, a + depth, transposed.begin(), 0, std::plus(),
                                       [=](A byte, int16_t weight) { return (byte - zero) * weight; });
        continue;
      }
      write_dots(a, zero, depth, transposed.data(),
                 {reinterpret_cast<int32_t*>(sums) + row * columns, static_cast<size_t>(columns)});
    }
  });
}

template <class A, class B>
void multiply_row(const A* a, int32_t a_zero, const Tensor& b, const int32_t* zero_points, Interval columns,
                  uint32_t* sums) {
  const Scratch<int16_t> factors(b.dim(0));
  uint32_t total = 0;
  for (int64_t k = 0; k < factors.size(); ++k) total += factors[k] = static_cast<int16_t>(a[k] - a_zero);
  for (int64_t j = columns.begin; j < columns.end; ++j) sums[j] = (0 - total) * zero_points[j];
  add_weighted_rows(factors.span(), b.data<B>() + columns.begin, b.dim(1), columns.size(),
                    reinterpret_cast<int32_t*>(sums) + columns.begin);
}

template <class A, class B>
void multiply_by_rows(const Rows& rows, const Tensor& b, const int32_t* zero_points, uint32_t* sums,
                      const Threads& threads) {
  constexpr int64_t kWidth = 1024;
  const int64_t columns = b.dim(1);
  const int64_t across = ceil_div(columns, kWidth);
  parallel_for(threads, rows.count * across, rows.channels * std::min(columns, kWidth) + 16,
               [&](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t row = task / across;
                   multiply_row<A, B>(static_cast<const A*>(rows.data) + row * rows.stride, zero_point_of(rows, row), b,
                                      zero_points, Interval{0, columns}.from(task % across * kWidth, kWidth),
                                      sums + row * columns);
                 }
               });
}

}  // namespace

bool is_faster_unpacked(int64_t rows, int64_t depth, int64_t columns) {
  return rows <= kFewRows || goes_by_dots(rows, depth, columns);
}

void multiply_unpacked(const Rows& rows, const Tensor& b, const int32_t* zero_points, int32_t* sums,
                       const Threads& threads) {
  const bool by_dots = goes_by_dots(rows.count, rows.channels, b.dim(1));
  dispatch<kBytes>(rows.type, [&]<class A>() {
    dispatch<kBytes>(b.type(), [&]<class B>() {
      (by_dots ? multiply_by_dots<A, B> : multiply_by_rows<A, B>)(rows, b, zero_points,
                                                                  reinterpret_cast<uint32_t*>(sums), threads);
    });
  });
}

}  // namespace ortolan::impl::compute
