#include "compute/matrix/int8/unpacked.h"

#include <algorithm>

#include "compute/matrix/int8/dot.h"
#include "compute/vectorized.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::compute {
namespace {

// Sums wrap around, so they are unsigned.

template <class A, class B>
uint32_t dot(const A* a, int32_t a_zero, const B* b, int32_t b_zero, int64_t depth) {
  return vectorized([=] {
    uint32_t sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += static_cast<int16_t>(a[k] - a_zero) * static_cast<int16_t>(b[k] - b_zero);
    return sum;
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

}  // namespace

void multiply_unpacked(const Rows& rows, const Tensor& b, const int32_t* zero_points, int32_t* sums,
                       const Threads& threads) {
  constexpr int64_t kWidth = 1024;
  const int64_t columns = b.dim(1);
  const int64_t across = ceil_div(columns, kWidth);
  dispatch<kBytes>(rows.type, [&]<class A>() {
    dispatch<kBytes>(b.type(), [&]<class B>() {
      parallel_for(threads, rows.count * across, rows.channels * std::min(columns, kWidth) + 16,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t task = begin; task < end; ++task) {
                       const int64_t row = across == 1 ? task : task / across;
                       const A* a = static_cast<const A*>(rows.data) + row * rows.stride;
                       const int32_t a_zero =
                           rows.zero_point + (rows.row_zero_points != nullptr ? rows.row_zero_points[row] : 0);
                       auto* const to = reinterpret_cast<uint32_t*>(sums) + row * columns;
                       if (columns == 1) {
                         *to = dot(a, a_zero, b.data<B>(), *zero_points, rows.channels);
                       } else {
                         multiply_row<A, B>(a, a_zero, b, zero_points,
                                            Interval{0, columns}.from(task % across * kWidth, kWidth), to);
                       }
                     }
                   });
    });
  });
}

}  // namespace ortolan::impl::compute
