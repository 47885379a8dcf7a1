// The vector code for the tiles of integers.h. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_ATTENTION_INTEGERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_ATTENTION_INTEGERS_INL_H_
#undef ORTOLAN_COMPUTE_ATTENTION_INTEGERS_INL_H_
#else
#define ORTOLAN_COMPUTE_ATTENTION_INTEGERS_INL_H_
#endif

#include <hwy/highway.h>

#include <cmath>
#include <numbers>

#include "compute/attention/integers.h"
#include "compute/attention/keys-inl.h"
#include "compute/matrix/int8/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

/// Added to a divisor that may be zero.
inline constexpr float kLeastDivisor = 1e-30F;

/// Like `exp_nonpositive`, but within 3e-6, and zero in place of a denormal.
HWY_INLINE Floats rough_exp_nonpositive(Floats x) {
  using namespace math_detail;
  const Floats log2e = hn::Set(kTag, std::numbers::log2e_v<float>);
  const Floats rounder = hn::Set(kTag, kExponentRounder);
  x = at_least(x, hn::Set(kTag, -88));
  const Floats rounded = hn::MulAdd(x, log2e, rounder);
  const Floats r = hn::MulSub(x, log2e, hn::Sub(rounded, rounder));
  // Two short chains of multiply-adds, since latency sets the pace.
  const Floats high = polynomial(r, 0.24024099F, 0.055906426F, 0.009582854F);
  return hn::Mul(hn::MulAdd(high, hn::Mul(r, r), polynomial(r, 1, 0.6931242F)),
                 with_exponent<Floats>(bits_of(rounded)));
}

/// Scales each lane of `terms`, [depth, Vectors * kLanes], so that its product with `scales` has a norm of at most
/// `Norm`, and stores each pair of rows as one of words. Sets `units` to what 1 stands for in each lane, which is not
/// finite if a term is not.
template <int Norm, int Vectors>
HWY_NOINLINE HWY_FLATTEN void round_lanes(const float* terms, const float* scales, int64_t depth, int32_t* words,
                                          int64_t stride, float* units) {
  const auto term = [=](int64_t i, int64_t lane) HWY_ATTR {
    return hn::Mul(hn::Load(kTag, terms + (i * Vectors * kLanes) + lane), hn::Set(kTag, scales[i]));
  };
  Tile<2, Vectors> squares;
  Tile<1, Vectors> peaks;
  squares.clear();
  peaks.clear();
  const auto add_square = [&](int64_t i, int64_t chain, int64_t lane) HWY_ATTR {
    const Floats x = term(i, lane);
    Floats& sum = squares.sums[chain][lane / kLanes];
    sum = hn::MulAdd(x, x, sum);
    if constexpr (Norm > kQueryNorm) peaks.sums[0][lane / kLanes] = hn::Max(peaks.sums[0][lane / kLanes], hn::Abs(x));
  };
  for (int64_t i = 0; i + 1 < depth; i += 2)
    squares.for_each([&](Floats&, int64_t chain, int64_t lane) HWY_ATTR { add_square(i + chain, chain, lane); });
  if (depth % 2 != 0) peaks.for_each([&](Floats&, int64_t, int64_t lane) HWY_ATTR { add_square(depth - 1, 0, lane); });

  Tile<1, Vectors> inverses;
  inverses.for_each([&](Floats& inverse, int64_t, int64_t lane) HWY_ATTR {
    const int64_t v = lane / kLanes;
    const Floats sum = hn::Add(hn::Add(squares.sums[0][v], squares.sums[1][v]), hn::Set(kTag, kLeastDivisor));
    const Floats unit = at_least(hn::Mul(hn::Sqrt(sum), hn::Set(kTag, 1.0F / Norm)),
                                 hn::Mul(peaks.sums[0][v], hn::Set(kTag, 1.0F / kQueryNorm)));
    hn::Store(unit, kTag, units + lane);
    inverse = hn::Div(hn::Set(kTag, 1), unit);
  });
  const auto store_pair = [&](int64_t low, int64_t high) HWY_ATTR {
    inverses.for_each([&](Floats& inverse, int64_t, int64_t lane) HWY_ATTR {
      const auto code = [&](int64_t i) HWY_ATTR {
        return math_detail::bits_of(hn::MulAdd(term(i, lane), inverse, hn::Set(kTag, math_detail::kRounder)));
      };
      const dot::HalfTag halves;
      const dot::Words upper = high < depth ? hn::ShiftLeft<16>(code(high)) : hn::Zero(dot::WordTag());
      const auto pair = hn::OddEven(hn::BitCast(halves, upper), hn::BitCast(halves, code(low)));
      hn::Store(hn::BitCast(dot::WordTag(), pair), dot::WordTag(), words + lane);
    });
  };
  for (int64_t i = 0; i < depth; i += 2, words += stride) store_pair(i, i + 1);
}

/// A block's queries, or their weights, rounded for the product with one factor.
template <int Vectors>
class RoundedLanes {
 public:
  /// `terms` is [depth of the factor, width].
  RoundedLanes(const RoundedFactor& factor, const float* terms) : factor_(factor), words_(factor.pairs() * kWidth) {
    round_lanes<kQueryNorm, Vectors>(terms, factor.scales, factor.depth, words_.data(), kWidth, units_);
  }

  LaneSet lanes_with_unit_below(float limit) const {
    LaneSet lanes = 0;
    for (int64_t lane = 0; lane < kWidth; ++lane) lanes |= LaneSet{units_[lane] < limit} << lane;
    return lanes;
  }

  /// Sets `out`, [rows of the factor, width], to `start(row, lane)` plus the product.
  template <class Start>
  HWY_INLINE void multiply(const Start& start, Lookahead& ahead, float* out) const {
    if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) {
      if (has_dot_product()) return multiply_rows<true>(start, ahead, out);
    }
    multiply_rows<false>(start, ahead, out);
  }

 private:
  static constexpr int64_t kWidth = Vectors * kLanes;
  static constexpr int kRows = kRowsBeside<Vectors>;

  /// Adds the products of one pair of terms. With 16 registers, the third vector is read anew for each row, and its
  /// products take the place of the row's word.
  template <bool HasDotProduct>
  HWY_INLINE static void add_pair(const int32_t* rows, const int32_t* lanes, dot::Words (&sums)[kRows][Vectors]) {
    constexpr int kHeld = HasDotProduct || kTileSums > 12 ? Vectors : std::min(Vectors, 2);
    const auto load = [&](int64_t v) HWY_ATTR { return hn::Load(dot::WordTag(), lanes + (v * kLanes)); };
    dot::Words held[Vectors];
    ORTOLAN_UNROLL
    for (int v = 0; v < kHeld; ++v) held[v] = in_register(load(v));
    ORTOLAN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const dot::Words word = in_register(hn::Set(dot::WordTag(), rows[row]));
      lanes = opaque(lanes);
      ORTOLAN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        dot::Words& sum = sums[row][v];
        sum = HasDotProduct ? dot::with_wide_products(sum, word, held[v])
                            : dot::accumulated(sum, dot::sum_of_wide_products(word, v < kHeld ? held[v] : load(v)));
      }
    }
  }

  /// The last tile may pass beyond the factor's rows, into the rest of their panel.
  template <bool HasDotProduct, class Start>
  HWY_NOINLINE HWY_FLATTEN void multiply_rows(const Start start, Lookahead& ahead, float* out) const {
    const RoundedFactor factor = factor_;
    for (int64_t first = 0; first < factor.count; first += kRows) {
      ahead.step();
      dot::Words sums[kRows][Vectors];
      ORTOLAN_UNROLL
      for (int i = 0; i < kRows * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(dot::WordTag());
      const int32_t* rows = factor.first_word(first);
      const int32_t* lanes = words_.begin();
      // With a path around the loop, GCC spills some sums inside it.
      do {
        add_pair<HasDotProduct>(rows, lanes, sums);
        rows += kPanel;
        lanes += kWidth;
      } while (lanes != words_.end());
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < kRows; ++i) {
        const int64_t row = first + i;
        if (row == factor.count) return;
        const Floats unit = hn::Set(kTag, factor.units[row]);
        ORTOLAN_UNROLL
        for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
          const Floats sum = hn::Mul(hn::ConvertTo(kTag, sums[i][lane / kLanes]), hn::Load(kTag, units_ + lane));
          hn::Store(hn::MulAdd(sum, unit, start(row, lane)), kTag, out + (row * kWidth) + lane);
        }
      }
    }
  }

  HWY_ALIGN float units_[kWidth];
  const RoundedFactor& factor_;
  /// [pairs, width].
  Scratch<int32_t> words_;
};

/// Gives the scores of a block of queries, and returns those of `lanes` whose scores are accurate enough once they are
/// multiplied by `scale`. Scores that differ by a hundred within the tile are not, nor those that are not finite.
template <int Vectors>
HWY_NOINLINE HWY_FLATTEN LaneSet score(const RoundedTile& tile, const float* q, LaneSet lanes, float scale,
                                       Lookahead& ahead, float* scores) {
  constexpr int64_t kWidth = Vectors * kLanes;
  constexpr float kTolerance = 2e-3F;
  // Each term of a query is off by about 0.3 of its unit, and meets a term of about 1.3 in a key.
  const float error_per_unit = 0.4F * std::sqrt(static_cast<float>(tile.keys.depth)) * std::abs(scale);
  const RoundedLanes<Vectors> queries(tile.keys, q);
  lanes &= queries.lanes_with_unit_below(kTolerance / error_per_unit);
  if (lanes == 0) return 0;
  HWY_ALIGN float mean_scores[kWidth];
  Tile<1, Vectors> sums;
  sums.clear();
  sums.accumulate(tile.mean_key, 0, 1, q, kWidth, tile.keys.depth);
  sums.store(mean_scores, 0);
  queries.multiply([&](int64_t, int64_t lane) HWY_ATTR { return hn::Load(kTag, mean_scores + lane); }, ahead, scores);
  return lanes;
}

template <int Vectors>
void weigh(const RoundedTile& tile, const float* weights, const float* rescale, Lookahead& ahead, float* sums) {
  const auto old_sum = [=](int64_t column, int64_t lane) HWY_ATTR {
    return hn::Mul(hn::Load(kTag, sums + (column * Vectors * kLanes) + lane), hn::Load(kTag, rescale + lane));
  };
  RoundedLanes<Vectors>(tile.values, weights).multiply(old_sum, ahead, sums);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
