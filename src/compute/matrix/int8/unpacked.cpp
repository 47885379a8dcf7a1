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

constexpr int64_t kFewRows = 3;
constexpr int64_t kShortestDot = 32;

enum class Way : uint8_t {
  /// With vectors along the depth, for few columns.
  Dots,
  /// As a weighted sum of the rows of `b`, for few rows.
  Rows,
  /// As products of 16-bit numbers, where packing `b` would take longer than it saves.
  Pairs,
  Packed,
};

Way fastest_way(int64_t rows, int64_t depth, int64_t columns) {
  if (columns == 1 || (depth >= kShortestDot && columns <= (rows <= kFewRows ? 15 : 6))) return Way::Dots;
  if (rows <= kFewRows) return Way::Rows;
  const bool is_small = rows <= 32 && columns >= 32 && depth <= std::min<int64_t>(columns, 96);
  const bool is_shallow = depth <= 16 && columns >= ShiftedSums::kRoom;
  return depth > 0 && (is_small || is_shallow) ? Way::Pairs : Way::Packed;
}

/// `count` bytes, `step` apart, less their zero point.
template <class Byte, class Step = std::integral_constant<int64_t, 1>>
void centre(const Byte* from, int32_t zero_point, int64_t count, int16_t* to, Step step = {}) {
  vectorized([=] {
    for (int64_t k = 0; k < count; ++k) to[k] = static_cast<int16_t>(from[k * step] - zero_point);
  });
}

template <class A, class B>
class UnpackedProduct {
 public:
  UnpackedProduct(const Rows& rows, const Tensor& b, const int32_t* zero_points)
      : rows_(rows),
        b_(b.data<B>()),
        zero_points_(zero_points),
        depth_(b.dim(0)),
        columns_(b.dim(1)),
        way_(fastest_way(rows.count, depth_, columns_)),
        transposed_(way_ == Way::Dots ? b.size() : 0) {
    for (int64_t j = 0; j * depth_ < transposed_.size(); ++j) {
      const auto centre_column = [&](auto step) {
        centre(b_ + j, zero_points_[j], depth_, &transposed_[j * depth_], step);
      };
      columns_ == 1 ? centre_column(std::integral_constant<int64_t, 1>()) : with_short_length(columns_, centre_column);
    }
  }

  void run(const Epilogue& epilogue, const Threads& threads) const {
    constexpr int64_t kBlockRows = 64;
    // A block of `b` stays in the cache while the rows pass.
    const int64_t width = way_ == Way::Pairs ? std::clamp<int64_t>(8192 / depth_, ShiftedSums::kRoom, 512) : 1024;
    const int64_t height =
        way_ == Way::Pairs ? kBlockRows : std::clamp<int64_t>(16384 / (depth_ * columns_ + 1), 1, 256);
    const int64_t across = std::max<int64_t>(columns_ / width, 1);
    const int64_t cost =
        std::min(rows_.count, height) * (columns_ / across) * (depth_ + 8) / (way_ == Way::Pairs ? 6 : 2);
    parallel_for(threads, ceil_div(rows_.count, height) * across, cost, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        compute(Interval{0, rows_.count}.from(task / across * height, height),
                Interval{0, columns_}.part(task % across, across), epilogue);
      }
    });
  }

 private:
  struct Block {
    Interval rows, columns;
    int32_t* sums;
    int64_t stride;
  };

  const A* row(int64_t index) const { return static_cast<const A*>(rows_.data) + index * rows_.stride; }
  int32_t zero_point_of(int64_t index) const {
    return rows_.zero_point + (rows_.row_zero_points != nullptr ? rows_.row_zero_points[index] : 0);
  }

  void compute(Interval rows, Interval columns, const Epilogue& epilogue) const {
    const int64_t stride = way_ == Way::Pairs ? std::max(columns.size(), ShiftedSums::kRoom) : columns.size();
    const bool is_direct = epilogue.scales == nullptr && stride == columns.size();
    const Scratch<int32_t> buffer(is_direct ? 0 : rows.size() * stride);
    int32_t* const output = static_cast<int32_t*>(epilogue.output);
    const Block block{rows, columns,
                      is_direct ? output + rows.begin * epilogue.row_stride + columns.begin : buffer.data(),
                      is_direct ? epilogue.row_stride : stride};
    if (way_ == Way::Dots) multiply_by_dots(block);
    if (way_ == Way::Rows) multiply_by_rows(block);
    if (way_ == Way::Pairs) multiply_by_pairs(block);
    if (!is_direct) epilogue.finish(block.sums, stride, rows, columns);
  }

  void multiply_by_dots(Block block) const {
    for (int64_t i = block.rows.begin; i < block.rows.end; ++i, block.sums += block.stride) {
      const int32_t zero = zero_point_of(i);
      if (depth_ < kShortestDot / 2) {
        *block.sums = std::inner_product(row(i), row(i) + depth_, transposed_.begin(), 0, std::plus(),
                                         [=](A byte, int16_t weight) { return (byte - zero) * weight; });
      } else {
        write_dots(row(i), zero, depth_, transposed_.data(), {block.sums, block.sums + columns_});
      }
    }
  }

  void multiply_by_rows(Block block) const {
    const Scratch<int16_t> factors(depth_);
    const int64_t first = block.columns.begin;
    for (int64_t i = block.rows.begin; i < block.rows.end; ++i, block.sums += block.stride) {
      centre(row(i), zero_point_of(i), depth_, factors.data());
      // It may wrap around, as the sums do.
      const auto total = static_cast<int32_t>(std::accumulate(factors.begin(), factors.end(), uint32_t{0}));
      std::fill_n(block.sums, block.columns.size(), 0);
      subtract_products({&total, 1}, {zero_points_ + first, zero_points_ + block.columns.end}, block.sums, 0);
      add_weighted_rows(factors.span(), b_ + first, columns_, block.columns.size(), block.sums);
    }
  }

  /// As a planar convolution of one tap, whose filters are the rows and whose image is `b`.
  void multiply_by_pairs(const Block& block) const {
    const int64_t pairs = ceil_div(depth_, 2);
    const int64_t width = block.columns.size();
    const Scratch<int16_t> factors(block.rows.size() * 2 * pairs);
    for (int64_t i = block.rows.begin, at = 0; i < block.rows.end; ++i, at += 2 * pairs) {
      factors[at + 2 * pairs - 1] = 0;
      centre(row(i), zero_point_of(i), depth_, &factors[at]);
    }
    const Scratch<ShiftedSums::Term> terms(pairs);
    const Scratch<uint32_t> planes(pairs * width + ShiftedSums::kRoom);
    const Scratch<int16_t> zeros(width);
    std::copy_n(zero_points_ + block.columns.begin, width, zeros.begin());
    for (int64_t pair = 0; pair < pairs; ++pair) terms[pair] = {pair * width, pair};
    vectorized([width, b = b_ + block.columns.begin, depth = depth_, stride = columns_, zero = zeros.data(),
                to = planes.data()] {
      for (int64_t k = 0; k < depth; k += 2) {
        pair_up(
            b + k * stride, k + 1 < depth ? b + (k + 1) * stride : nullptr, [=](int64_t j) { return zero[j]; }, width,
            to + k / 2 * width);
      }
    });
    add_shifted({.terms = terms.span(),
                 .pixels = reinterpret_cast<const float*>(planes.data()),
                 .pixel_count = width,
                 .channels = block.rows.size(),
                 .weights = reinterpret_cast<const float*>(factors.data()),
                 .weight_stride = pairs,
                 .sums = reinterpret_cast<float*>(block.sums),
                 .sum_stride = block.stride,
                 .in_pairs = true});
  }

  const Rows& rows_;
  const B* b_;
  const int32_t* zero_points_;
  int64_t depth_, columns_;
  Way way_;
  /// For dots: `b` less its zero points, column by column.
  Scratch<int16_t> transposed_;
};

}  // namespace

bool is_faster_unpacked(int64_t rows, int64_t depth, int64_t columns) {
  return fastest_way(rows, depth, columns) != Way::Packed;
}

void multiply_unpacked(const Rows& rows, const Tensor& b, const int32_t* zero_points, const Epilogue& epilogue,
                       const Threads& threads) {
  dispatch<kBytes>(rows.type, [&]<class A>() {
    dispatch<kBytes>(b.type(), [&]<class B>() { UnpackedProduct<A, B>(rows, b, zero_points).run(epilogue, threads); });
  });
}

}  // namespace ortolan::impl::compute
