// Takes the norms that acc16.h describes.

#include <algorithm>

#include "compute/matrix/int8/acc16.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/matrix/int8/norms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace dot;

constexpr int64_t kParts = kLanes / 4;
constexpr uint32_t kSaturated = UINT16_MAX;

using ByteTag = hn::ScalableTag<uint8_t>;
using Bytes = hn::Vec<ByteTag>;
using SquareTag = hn::ScalableTag<uint16_t>;
/// Sums of squares, which saturate.
using Squares = hn::Vec<SquareTag>;

HWY_INLINE Words as_words(Squares squares) { return hn::BitCast(WordTag(), squares); }
HWY_INLINE Squares as_squares(Words words) { return hn::BitCast(SquareTag(), words); }
HWY_INLINE Bytes halved_up(Bytes bytes) { return hn::AverageRound(bytes, hn::Zero(ByteTag())); }

/// The sums of pairs of `bytes * part`, where no part is above 64.
HWY_INLINE Squares squares_of(Bytes bytes, Bytes part) {
  return hn::BitCast(SquareTag(), sums_of_pairs(hn::BitCast(WordTag(), bytes), hn::BitCast(WordTag(), part)));
}

/// The largest sums of squares so far, in partial sums of 8, 4, 2 and 1 words.
struct Largest {
  Squares by_length[4];

  HWY_INLINE static Largest none() {
    const Squares zero = hn::Zero(SquareTag());
    return {{zero, zero, zero, zero}};
  }

  HWY_INLINE Squares note(int length, Squares sums) {
    by_length[length] = hn::Max(by_length[length], sums);
    return sums;
  }

  /// Writes the norms of each 16-byte part.
  HWY_INLINE void store(RowNorms* to, int64_t parts) const {
    const auto fold = [](auto d, Squares a, Squares b) HWY_ATTR {
      return hn::Max(hn::BitCast(SquareTag(), hn::InterleaveLower(d, hn::BitCast(d, a), hn::BitCast(d, b))),
                     hn::BitCast(SquareTag(), hn::InterleaveUpper(d, hn::BitCast(d, a), hn::BitCast(d, b))));
    };
    const hn::ScalableTag<uint32_t> d;
    const Squares halves =
        fold(hn::ScalableTag<uint64_t>(), fold(d, by_length[0], by_length[1]), fold(d, by_length[2], by_length[3]));
    const auto upper = hn::Max(halves, as_squares(hn::ShiftLeft<16>(as_words(halves))));
    const auto norms = hn::ShiftRight<16>(hn::BitCast(d, upper));
    if (parts >= kParts) return hn::StoreU(norms, d, to->by_length.data());
    store_first(norms, d, to->by_length.data(), 4 * parts);
  }
};

/// 16 bytes from each block, and again from the one at `last` for those beyond it.
template <class D>
HWY_INLINE hn::Vec<D> load_parts(D d, const uint8_t* from, int64_t offset, int64_t last) {
  if constexpr (kLanesOf<D> == 16) {
    return hn::LoadU(d, from + HWY_MIN(offset, last));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_parts(half, from, offset + kLanesOf<D>, last), load_parts(half, from, offset, last));
  }
}

}  // namespace

HWY_FLATTEN void measure_rows(const uint8_t* a, int64_t a_row_stride, int64_t rows, int64_t blocks, uint8_t centre,
                              RowNorms* norms) {
  const Bytes centres = hn::Set(ByteTag(), centre);
  const int64_t last = (blocks - 1) * kNormDepth;
  for (int64_t first = 0; first < rows; first += kNormRows, norms += blocks) {
    for (int64_t block = 0; block < blocks; block += kParts) {
      Largest largest = Largest::none();
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < kNormRows; ++i) {
        const uint8_t* const row = a + HWY_MIN(first + i, rows - 1) * a_row_stride;
        __builtin_prefetch(row + 2 * kNormRows * a_row_stride + block * kNormDepth);
        const auto ones = [&](const uint8_t* from) HWY_ATTR {
          Bytes bytes = load_parts(ByteTag(), from, block * kNormDepth, last);
          if (centre != 0) bytes = hn::Or(hn::SaturatedSub(bytes, centres), hn::SaturatedSub(centres, bytes));
          return largest.note(3, squares_of(bytes, halved_up(halved_up(bytes))));
        };
        const Squares twos = largest.note(2, hn::SaturatedAdd(ones(row), ones(row + kNormDepth / 2)));
        const Squares fours = largest.note(1, hn::SaturatedAdd(twos, as_squares(hn::Shuffle1032(as_words(twos)))));
        largest.note(0, hn::SaturatedAdd(fours, as_squares(hn::Shuffle2301(as_words(fours)))));
      }
      largest.store(norms + block, blocks - block);
    }
  }
}

HWY_FLATTEN void measure_panel(const int8_t* panel, int64_t blocks, NormLimits* limits) {
  const hn::ScalableTag<int8_t> d;
  for (int64_t block = 0; block < blocks; ++block, panel += kNormDepth * kColumns) {
    // These are halves of squared norms.
    Largest largest = Largest::none();
    ORTOLAN_UNROLL
    for (int64_t part = 0; part < int64_t{2} * kPanelVectors; ++part) {
      const auto one = [&](int64_t word) HWY_ATTR {
        const auto weights = hn::Load(d, panel + 4 * (word * kColumns + part / 2 * kLanes));
        const auto positive = hn::Max(weights, hn::Zero(d));
        const Bytes sizes = hn::BitCast(ByteTag(), part % 2 == 0 ? positive : hn::Sub(positive, weights));
        return largest.note(3, squares_of(sizes, halved_up(sizes)));
      };
      const auto two = [&](int64_t i) HWY_ATTR { return largest.note(2, hn::SaturatedAdd(one(i), one(i + 4))); };
      const auto four = [&](int64_t i) HWY_ATTR { return largest.note(1, hn::SaturatedAdd(two(i), two(i + 2))); };
      largest.note(0, hn::SaturatedAdd(four(0), four(1)));
    }
    std::array<RowNorms, kParts> parts;
    largest.store(parts.data(), kParts);
    for (size_t length = 0; length < 4; ++length) {
      constexpr uint32_t kLargestProduct = INT16_MAX * INT16_MAX / (4 * 2);
      constexpr uint32_t kLargestNorm = 2 * kNormWords * 128 * 64;
      uint32_t norm = 1;
      for (const RowNorms& part : parts) norm = std::max(norm, part.by_length[length]);
      limits[block].by_length[length] =
          static_cast<uint16_t>(std::min(kLargestProduct / (norm < kSaturated ? norm : kLargestNorm), kSaturated - 1));
    }
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void measure_rows(const uint8_t* a, int64_t a_row_stride, int64_t rows, int64_t blocks, uint8_t centre,
                  RowNorms* norms) {
  ORTOLAN_SIMD(measure_rows)(a, a_row_stride, rows, blocks, centre, norms);
}

void measure_panel(const int8_t* panel, int64_t blocks, NormLimits* limits) {
  ORTOLAN_SIMD(measure_panel)(panel, blocks, limits);
}

}  // namespace ortolan::impl::compute
#endif
