#include "compute/matrix/int8/dot.h"

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/matrix/int8/dot.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/dot-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

using namespace dot;

int64_t int8_panel_columns() { return kColumns; }

void fill_panel(const uint8_t* from, std::span<const int64_t> offsets, uint8_t flip, int8_t* panel) {
  const hn::CappedTag<uint8_t, kColumns> d;
  const auto row = [=](size_t i) HWY_ATTR { return hn::Xor(hn::LoadU(d, from + offsets[i]), hn::Set(d, flip)); };
  for (size_t i = 0; i < offsets.size(); i += 4, panel += 4 * kColumns) {
    hn::StoreInterleaved4(row(i), row(i + 1), row(i + 2), row(i + 3), d, reinterpret_cast<uint8_t*>(panel));
  }
}

void subtract_products(std::span<const int32_t> factors, std::span<const int32_t> terms, int32_t* sums,
                       int64_t row_stride) {
  const WordTag d;
  for (const int32_t factor : factors) {
    for_each_vector(d, 0, factor != 0 ? std::ssize(terms) : 0, [=](auto at) HWY_ATTR {
      at.store(hn::Sub(at.load(sums), hn::Mul(hn::Set(d, factor), at.load(terms.data()))), sums);
    });
    sums += row_stride;
  }
}

template <class Byte>
void add_weighted_rows(std::span<const int16_t> factors, const Byte* rows, int64_t row_stride, int64_t count,
                       int32_t* sums) {
  using Bytes = hn::Rebind<Byte, WordTag>;
  constexpr int64_t kAtOnce = 8;
  const int64_t depth = std::ssize(factors);
  for (int64_t k = 0; k < depth; k += kAtOnce) {
    // Rows past the last one repeat it, with a factor of 0. A word's upper half is 0 too, and so adds nothing.
    Words own[kAtOnce];
    const Byte* from[kAtOnce];
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < kAtOnce; ++i) {
      own[i] = hn::Set(WordTag(), k + i < depth ? static_cast<uint16_t>(factors[k + i]) : 0);
      from[i] = rows + std::min(k + i, depth - 1) * row_stride;
    }
    const auto products = [&](auto at) HWY_ATTR {
      Words total = hn::Zero(WordTag());
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < kAtOnce; ++i)
        total = hn::Add(total, sum_of_wide_products(own[i], hn::PromoteTo(WordTag(), at.as(Bytes()).load(from[i]))));
      return total;
    };
    // A part of a vector of bytes is slow to load, so the last one overlaps the one before it if there is one.
    const int64_t rest = count > kLanes ? count % kLanes : 0;
    for_each_vector(WordTag(), 0, count - rest,
                    [&](auto at) HWY_ATTR { at.store(hn::Add(at.load(sums), products(at)), sums); });
    if (rest == 0) continue;
    const WholeVector<WordTag> last{count - kLanes};
    last.store(hn::Add(last.load(sums), hn::IfThenZeroElse(hn::FirstN(WordTag(), kLanes - rest), products(last))),
               sums);
  }
}

template <int Columns, class Byte>
HWY_INLINE void write_some_dots(const Byte* row, int32_t zero_point, int64_t depth, const int16_t* columns,
                                int32_t* sums) {
  constexpr int64_t kStep = kLanesOf<HalfTag>;
  const HalfTag d;
  Words totals[Columns];
  ORTOLAN_UNROLL
  for (int j = 0; j < Columns; ++j) totals[j] = hn::Zero(WordTag());
  const auto add = [&](auto at, int64_t skipped) HWY_ATTR {
    Halves factors = hn::Sub(hn::PromoteTo(d, at.as(hn::Rebind<Byte, HalfTag>()).load(row)), hn::Set(d, zero_point));
    if (skipped > 0) factors = hn::IfThenZeroElse(hn::FirstN(d, skipped), factors);
    ORTOLAN_UNROLL
    for (int j = 0; j < Columns; ++j) {
      const Words weights = hn::BitCast(WordTag(), at.load(columns + j * depth));
      totals[j] = hn::Add(totals[j], sum_of_wide_products(hn::BitCast(WordTag(), factors), weights));
    }
  };
  const int64_t rest = depth & (kStep - 1);
  for (int64_t k = 0; k < depth - rest; k += kStep) add(WholeVector<HalfTag>{k}, 0);
  // As above, the last vector overlaps the one before it if there is one.
  if (rest > 0)
    depth > kStep ? add(WholeVector<HalfTag>{depth - kStep}, kStep - rest) : add(PartialVector<HalfTag>{0, rest}, 0);
  ORTOLAN_UNROLL
  for (int j = 0; j < Columns; ++j) sums[j] = sum_of_lanes(totals[j]);
}

template <class Byte>
HWY_FLATTEN void write_dots(const Byte* row, int32_t zero_point, int64_t depth, const int16_t* columns,
                            std::span<int32_t> sums) {
  constexpr int kAtOnce = 4;
  for (int64_t j = 0; j < std::ssize(sums); j += kAtOnce) {
    with_constant<kAtOnce>(std::min<int64_t>(std::ssize(sums) - j, kAtOnce), [&]<int Columns>() HWY_ATTR {
      write_some_dots<Columns>(row, zero_point, depth, columns + j * depth, &sums[j]);
    });
  }
}

void sum_rows(const uint8_t* bytes, int64_t row_stride, int64_t count, std::span<int32_t> sums) {
  const hn::ScalableTag<uint8_t> d;
  const int64_t rest = count & (kLanesOf<decltype(d)> - 1);
  const int64_t whole = count - rest;
  const auto is_in_row = hn::FirstN(d, rest);
  const uint8_t* const end = bytes + (std::ssize(sums) - 1) * row_stride + count;
  for (int32_t& sum : sums) {
    // A part of a vector of bytes is slow to load, so it takes in what follows, if anything does.
    const bool has_room = end - (bytes + whole) >= kLanesOf<decltype(d)>;
    auto parts = hn::SumsOf8(has_room ? hn::IfThenElseZero(is_in_row, hn::LoadU(d, bytes + whole))
                                      : load_first(d, bytes + whole, rest));
    for (int64_t i = 0; i < whole; i += kLanesOf<decltype(d)>)
      parts = hn::Add(parts, hn::SumsOf8(hn::LoadU(d, bytes + i)));
    sum = static_cast<int32_t>(sum_of_lanes(parts));
    bytes += row_stride;
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

int64_t int8_panel_columns() { return ORTOLAN_SIMD(int8_panel_columns)(); }

void fill_panel(const uint8_t* from, std::span<const int64_t> offsets, uint8_t flip, int8_t* panel) {
  ORTOLAN_SIMD(fill_panel)(from, offsets, flip, panel);
}

void subtract_products(std::span<const int32_t> factors, std::span<const int32_t> terms, int32_t* sums,
                       int64_t row_stride) {
  ORTOLAN_SIMD(subtract_products)(factors, terms, sums, row_stride);
}

template <class Byte>
void add_weighted_rows(std::span<const int16_t> factors, const Byte* rows, int64_t row_stride, int64_t count,
                       int32_t* sums) {
  ORTOLAN_SIMD(add_weighted_rows<Byte>)(factors, rows, row_stride, count, sums);
}
template void add_weighted_rows(std::span<const int16_t>, const int8_t*, int64_t, int64_t, int32_t*);
template void add_weighted_rows(std::span<const int16_t>, const uint8_t*, int64_t, int64_t, int32_t*);

template <class Byte>
void write_dots(const Byte* row, int32_t zero_point, int64_t depth, const int16_t* columns, std::span<int32_t> sums) {
  ORTOLAN_SIMD(write_dots<Byte>)(row, zero_point, depth, columns, sums);
}
template void write_dots(const int8_t*, int32_t, int64_t, const int16_t*, std::span<int32_t>);
template void write_dots(const uint8_t*, int32_t, int64_t, const int16_t*, std::span<int32_t>);

void sum_rows(const uint8_t* bytes, int64_t row_stride, int64_t count, std::span<int32_t> sums) {
  ORTOLAN_SIMD(sum_rows)(bytes, row_stride, count, sums);
}

}  // namespace ortolan::impl::compute
#endif
