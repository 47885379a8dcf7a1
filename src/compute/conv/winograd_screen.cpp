#include "compute/conv/winograd_screen.h"

#include <algorithm>
#include <limits>

#include "compute/conv/algorithms.h"
#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/conv/winograd_screen.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/tile-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

HWY_FLATTEN void note_energies(const float* pixels, int64_t count, std::span<const float> gains, float* least,
                               float* most) {
  const hn::ScalableTag<float> d;
  const int64_t channels = std::ssize(gains);
  for_each_vector(hn::Full128<float>(), 0, count, [=](auto four) HWY_ATTR {
    const float* rows[4];
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < 4; ++i) rows[i] = pixels + (std::min(four.offset + i, count - 1) * channels);
    Tile<1, 4> squares;
    squares.clear();
    for_each_vector(d, 0, channels, [&](auto at) HWY_ATTR {
      const auto gain = at.load(gains.data());
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < 4; ++i) {
        const auto x = at.load(rows[i]);
        add_product(squares.sums[0][i], hn::Mul(x, gain), x);
      }
    });
    const auto energies = nan_as_infinity(sums_of_lanes(squares.sums[0]));
    four.store(hn::Min(four.load(least), energies), least);
    four.store(hn::Max(four.load(most), energies), most);
  });
}

/// The least of `least`, and the largest of `most`.
std::ranges::minmax_result<float> extremes(const float* least, const float* most, int64_t count) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const hn::ScalableTag<float> d;
  auto low = hn::Set(d, kInfinity);
  auto high = hn::Zero(d);
  for_each_vector(d, 0, count, [&](auto at) HWY_ATTR {
    low = hn::Min(low, at.padded(at.load(least), kInfinity));
    high = hn::Max(high, at.load(most));
  });
  return {min_of_lanes(low), max_of_lanes(high)};
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

WinogradScreen::WinogradScreen(int64_t width, const FilterProfile& profile)
    : profile_(&profile), least_(width), most_(width) {
  std::ranges::fill(least_, std::numeric_limits<float>::infinity());
  std::ranges::fill(most_, 0.0F);
}

void WinogradScreen::add_row(const float* pixels, Interval columns) const {
  for (const std::vector<float>* gains : {&profile_->channel_gains, &profile_->common_gains}) {
    if (gains->empty()) continue;
    ORTOLAN_SIMD(note_energies)(pixels, columns.size(), *gains, least_.data() + columns.begin,
                                most_.data() + columns.begin);
  }
}

bool WinogradScreen::is_even(int64_t first, int64_t count, int64_t step) const {
  auto [least, most] = ORTOLAN_SIMD(extremes)(&least_[first], &most_[first], step == 1 ? count : 1);
  for (int64_t i = 1; step > 1 && i < count; ++i) {
    least = std::min(least, least_[first + (i * step)]);
    most = std::max(most, most_[first + (i * step)]);
  }
  // A sum of zero may have underflowed, from any size.
  return least > 0 && most / kWidestEnergyRatio < least;
}

}  // namespace ortolan::impl::compute
#endif
