#include "compute/int8/leftovers.h"

#include <algorithm>

#include "compute/int8/dot.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/int8/leftovers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/int8/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace dot;

/// Four words from every fourth row.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const uint8_t* from, int64_t row_bytes) {
  if constexpr (kLanesOf<D> == 4) {
    return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), from));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + kLanesOf<D> / 2 * row_bytes, row_bytes),
                       load_blocks(half, from, row_bytes));
  }
}

/// Calls `visit(column, words)` for four columns of words, with the rows across the lanes.
template <class Visit>
HWY_INLINE void for_four_columns(const uint8_t* from, int64_t row_bytes, const Visit& visit) {
  const WordTag d;
  const hn::Repartition<int64_t, WordTag> pairs;
  const Words r0 = load_blocks(d, from, row_bytes);
  const Words r1 = load_blocks(d, from + row_bytes, row_bytes);
  const Words r2 = load_blocks(d, from + 2 * row_bytes, row_bytes);
  const Words r3 = load_blocks(d, from + 3 * row_bytes, row_bytes);
  const auto visit_two = [&](int64_t column, Words upper_rows, Words lower_rows) HWY_ATTR {
    const auto a = hn::BitCast(pairs, upper_rows);
    const auto b = hn::BitCast(pairs, lower_rows);
    visit(column, hn::BitCast(d, hn::InterleaveLower(pairs, a, b)));
    visit(column + 1, hn::BitCast(d, hn::InterleaveUpper(pairs, a, b)));
  };
  visit_two(0, hn::InterleaveLower(d, r0, r1), hn::InterleaveLower(d, r2, r3));
  visit_two(2, hn::InterleaveUpper(d, r0, r1), hn::InterleaveUpper(d, r2, r3));
}

}  // namespace

/// There is at least a vector of rows, and the depth is at least 16; the last pieces of each overlap those before.
HWY_FLATTEN void transpose_words(const uint8_t* a, int64_t a_row_stride, int64_t rows, int64_t depth, int32_t* to,
                                 int64_t lanes) {
  constexpr int64_t kLine = 64;
  for (int64_t line = 0; line < depth; line += kLine) {
    for (int64_t next_row = 0; next_row < rows; next_row += kLanes) {
      const int64_t row = std::min(next_row, rows - kLanes);
      for (int64_t next = line; next < std::min(line + kLine, depth); next += 16) {
        const int64_t at = std::min(next, depth - 16);
        for_four_columns(a + row * a_row_stride + at, a_row_stride, [=](int64_t column, Words words) HWY_ATTR {
          hn::StoreU(words, WordTag(), to + (at / 4 + column) * lanes + row);
        });
      }
    }
  }
}

HWY_FLATTEN void add_by_columns(std::span<const Leftover> leftovers, const int32_t* transposed, int64_t rows,
                                int64_t lanes, int32_t* column_sums, int32_t* sums, int64_t sums_row_stride) {
  const WordTag d;
  constexpr int kMostVectors = 8;
  for (int64_t first = 0; first < lanes; first += kMostVectors * kLanes) {
    with_constant<kMostVectors>((lanes - first) / kLanes, [=]<int Vectors>() HWY_ATTR {
      const Leftover* next = leftovers.data();
      const Leftover* const end = next + leftovers.size();
      for (uint32_t column = 0; column < kColumns; ++column) {
        Words sum[Vectors];
        ORTOLAN_UNROLL
        for (Words& each : sum) each = hn::Zero(d);
        for (; next < end && next->column == column; ++next) {
          const Words weight = hn::Set(d, (next->weight & 0xff) << (next->depth % 4 * 8));
          const int32_t* const from = transposed + next->depth / 4 * lanes + first;
          ORTOLAN_UNROLL
          for (int i = 0; i < Vectors; ++i) {
            const Words bytes = hn::Load(d, from + i * kLanes);
            sum[i] = Pairs::add(sum[i], &bytes, &weight);
          }
        }
        ORTOLAN_UNROLL
        for (int i = 0; i < Vectors; ++i) hn::Store(sum[i], d, column_sums + column * lanes + first + i * kLanes);
      }
    });
  }
  for (int64_t column = 0; column < kColumns; column += kLanes) {
    for (int64_t row = 0; row < rows; row += LeftoverProduct::kRowUnit) {
      for_four_columns(reinterpret_cast<const uint8_t*>(column_sums + column * lanes + row), 4 * lanes,
                       [=](int64_t i, Words words) HWY_ATTR {
                         int32_t* const to = sums + (row + i) * sums_row_stride + column;
                         hn::StoreU(hn::Add(hn::LoadU(d, to), words), d, to);
                       });
    }
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

/// Bringing a panel's sums back into rows costs as much as this many left-overs do one by one.
constexpr int64_t kFewLeftovers = 4;

int64_t lanes_for(int64_t rows, int64_t depth, int64_t count, int64_t panels) {
  const int64_t vector = int8_panel_columns() / 2;
  return rows >= vector && depth >= 16 && count > depth / 16 + kFewLeftovers * panels ? round_up(rows, vector) : 0;
}

}  // namespace

LeftoverProduct::LeftoverProduct(const uint8_t* a, int64_t a_row_stride, int64_t rows, int64_t depth, int64_t count,
                                 int64_t panels)
    : a_(a),
      a_row_stride_(a_row_stride),
      rows_(rows),
      lanes_(lanes_for(rows, depth, count, panels)),
      transposed_(depth / 4 * lanes_),
      column_sums_(int8_panel_columns() * lanes_) {
  if (lanes_ == 0) return;
  ORTOLAN_SIMD(transpose_words)(a, a_row_stride, rows, depth, transposed_.data(), lanes_);
}

void LeftoverProduct::add(std::span<const Leftover> leftovers, int32_t* sums, int64_t sums_row_stride) const {
  if (lanes_ > 0 && std::ssize(leftovers) > kFewLeftovers) {
    return ORTOLAN_SIMD(add_by_columns)(leftovers, transposed_.data(), rows_, lanes_, column_sums_.data(), sums,
                                        sums_row_stride);
  }
  const int64_t rows = rows_;
  const int64_t a_row_stride = a_row_stride_;
  for (const Leftover leftover : leftovers) {
    const uint8_t* from = a_ + leftover.depth;
    auto* to = reinterpret_cast<uint32_t*>(sums) + leftover.column;
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row, from += a_row_stride, to += sums_row_stride)
      *to += *from * leftover.weight;
  }
}

}  // namespace ortolan::impl::compute
#endif
