#include "compute/matrix/int8/unpacked.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "compute/conv/planar_tile.h"
#include "compute/matrix/int8/dot.h"
#include "compute/matrix/int8/pairs.h"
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

/// Whether packing `b` would take longer than it saves over products of 16-bit numbers.
bool goes_by_pairs(int64_t rows, int64_t depth, int64_t columns) {
  return rows > kFewRows && depth > 0 && columns >= 32 && depth <= (rows <= 32 ? std::min<int64_t>(columns, 128) : 16);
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

/// As a planar convolution of one tap, whose filters are the rows and whose image is `b`.
template <class A, class B>
void multiply_block_of_pairs(const Rows& rows, const Tensor& b, const int32_t* zero_points, Interval part,
                             Interval columns, uint32_t* sums) {
  const int64_t depth = rows.channels;
  const int64_t pairs = ceil_div(depth, 2);
  const int64_t width = columns.size();
  const Scratch<int16_t> factors(part.size() * 2 * pairs);
  for (int64_t i = 0; i < part.size(); ++i) {
    int16_t* const to = &factors[i * 2 * pairs];
    to[2 * pairs - 1] = 0;
    vectorized([=, a = static_cast<const A*>(rows.data) + (part.begin + i) * rows.stride,
                zero = zero_point_of(rows, part.begin + i)] {
      for (int64_t k = 0; k < depth; ++k) to[k] = static_cast<int16_t>(a[k] - zero);
    });
  }
  const Scratch<ShiftedSums::Term> terms(pairs);
  const Scratch<uint32_t> planes(pairs * width + ShiftedSums::kRoom);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const B* const low = b.data<B>() + 2 * pair * b.dim(1) + columns.begin;
    pair_up(
        low, 2 * pair + 1 < depth ? low + b.dim(1) : nullptr,
        [zeros = zero_points + columns.begin](int64_t j) { return zeros[j]; }, width, &planes[pair * width]);
    terms[pair] = {pair * width, pair};
  }
  uint32_t* const first = sums + part.begin * b.dim(1) + columns.begin;
  const bool is_direct = width >= ShiftedSums::kRoom;
  const Scratch<uint32_t> buffer(is_direct ? 0 : part.size() * ShiftedSums::kRoom);
  add_shifted({.terms = terms.span(),
               .pixels = reinterpret_cast<const float*>(planes.data()),
               .pixel_count = width,
               .channels = part.size(),
               .weights = reinterpret_cast<const float*>(factors.data()),
               .weight_stride = pairs,
               .sums = reinterpret_cast<float*>(is_direct ? first : buffer.data()),
               .sum_stride = is_direct ? b.dim(1) : ShiftedSums::kRoom,
               .in_pairs = true});
  for (int64_t i = 0; !is_direct && i < part.size(); ++i)
    std::copy_n(&buffer[i * ShiftedSums::kRoom], width, first + i * b.dim(1));
}

template <class A, class B>
void multiply_by_pairs(const Rows& rows, const Tensor& b, const int32_t* zero_points, uint32_t* sums,
                       const Threads& threads) {
  constexpr int64_t kBlockRows = 64;
  constexpr int64_t kBlockBytes = 8192;
  const int64_t columns = b.dim(1);
  const int64_t across = std::max<int64_t>(columns / std::max(kBlockBytes / rows.channels, ShiftedSums::kRoom), 1);
  const int64_t cost = std::min(rows.count + 8, kBlockRows) * (columns / across) * (rows.channels + 8) / 8;
  parallel_for(threads, ceil_div(rows.count, kBlockRows) * across, cost, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      multiply_block_of_pairs<A, B>(rows, b, zero_points,
                                    Interval{0, rows.count}.from(task / across * kBlockRows, kBlockRows),
                                    Interval{0, columns}.part(task % across, across), sums);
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
  return rows <= kFewRows || goes_by_dots(rows, depth, columns) || goes_by_pairs(rows, depth, columns);
}

void multiply_unpacked(const Rows& rows, const Tensor& b, const int32_t* zero_points, int32_t* sums,
                       const Threads& threads) {
  const bool by_dots = goes_by_dots(rows.count, rows.channels, b.dim(1));
  dispatch<kBytes>(rows.type, [&]<class A>() {
    dispatch<kBytes>(b.type(), [&]<class B>() {
      (by_dots ? multiply_by_dots<A, B>
       : goes_by_pairs(rows.count, rows.channels, b.dim(1))
           ? multiply_by_pairs<A, B>
           : multiply_by_rows<A, B>)(rows, b, zero_points, reinterpret_cast<uint32_t*>(sums), threads);
    });
  });
}

}  // namespace ortolan::impl::compute
