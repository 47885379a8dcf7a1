#include "compute/conv/filter_profile.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "compute/conv/algorithms.h"
#include "compute/float_mode.h"
#include "compute/matrix/float/pack.h"

namespace ortolan::impl::compute {
namespace {

using Lanes = std::array<float, kPanelColumns>;

float sum_of(std::span<const float> terms) { return std::reduce(terms.begin(), terms.end()); }

/// Sums of the squares of the weights, through all groups.
struct Energies {
  Energies(const Filter& filter, const float* packed)
      : by_tap(filter.taps), shares(filter.inputs), least_shares(filter.inputs, 1) {
    const FlushDenormals flush;
    std::vector<Lanes> taps(filter.taps);
    // Each frame of a volume is transformed and screened by itself, so each has a kernel of its own.
    std::vector<Lanes> kernels(filter.frame_taps * filter.inputs);
    const int64_t kernel_taps = filter.taps / filter.frame_taps;
    for (const float* panel = packed; panel < packed + filter.packed_size(); panel += filter.panel_size()) {
      Lanes outputs{};
      for (int64_t i = 0; i < std::ssize(kernels); ++i) {
        const int64_t input = i % filter.inputs;
        const int64_t first_tap = i / filter.inputs * kernel_taps;
        Lanes kernel{};
        for (int64_t tap = first_tap; tap < first_tap + kernel_taps; ++tap) {
          Lanes squares;
          std::copy_n(panel + (((tap * filter.inputs) + input) * kPanelColumns), kPanelColumns, squares.begin());
          for (float& square : squares) square *= square;
          add(squares, kernel);
          add(squares, taps[tap]);
        }
        add(kernels[i] = kernel, outputs);
      }
      add_shares(kernels, outputs);
    }
    std::ranges::transform(taps, by_tap.begin(), sum_of);
  }

  static void add(const Lanes& terms, Lanes& sums) {
    for (int64_t lane = 0; lane < kPanelColumns; ++lane) sums[lane] += terms[lane];
  }

  void add_shares(std::span<const Lanes> kernels, const Lanes& outputs) {
    for (int64_t lane = 0; lane < kPanelColumns; ++lane) {
      if (outputs[lane] == 0) continue;
      ++live_outputs;
      const float factor = 1 / outputs[lane];
      for (size_t first = 0; first < kernels.size(); first += shares.size()) {
        for (size_t input = 0; input < shares.size(); ++input) {
          const float share = kernels[first + input][lane] * factor;
          shares[input] += share;
          least_shares[input] = std::min(least_shares[input], share);
        }
      }
    }
  }

  std::vector<float> by_tap;
  /// Each input channel's share in the weights of an output channel: the sum over those, and the least in any kernel.
  std::vector<float> shares;
  std::vector<float> least_shares;
  /// The output channels whose weights are not all zeros.
  float live_outputs = 0;
};

/// Winograd's rounding follows the largest tap, and its transforms need some room to either end of float32's range.
bool has_even_taps(const Energies& energies) {
  const auto [least, most] = std::ranges::minmax(energies.by_tap);
  return least > 1e-20F && most < 1e20F && most <= least * kWidestEnergyRatio;
}

}  // namespace

FilterProfile profile_filter(const Filter& filter, const float* packed) {
  // Of its mean share. Trained filters seldom come below this.
  constexpr float kLeastShare = 1e-4F;
  if (filter.transposed || filter.is_depthwise() || filter.taps == 1) return {};
  const Energies energies(filter, packed);
  if (!std::isfinite(sum_of(energies.by_tap))) return {};
  if (!has_even_taps(energies)) return {true};
  for (const float* group = packed; group < packed + filter.packed_size(); group += filter.group_size()) {
    if (gives_exact_sums({group, group + filter.group_size()})) return {true};
  }
  FilterProfile profile{true};
  for (int64_t input = 0; input < filter.inputs; ++input) {
    const float share = energies.shares[input] / energies.live_outputs;
    // A channel without weights keeps some gain, since its pixels could still overflow a transform.
    profile.channel_gains.push_back(std::max(share, 1e-20F));
    profile.common_gains.push_back(energies.least_shares[input] >= kLeastShare * share ? profile.channel_gains.back()
                                                                                       : 0);
  }
  if (sum_of(profile.common_gains) < 0.5F) return {true};
  if (profile.common_gains == profile.channel_gains) profile.common_gains.clear();
  return profile;
}

bool gives_exact_sums(std::span<const float> weights) {
  constexpr int kMostBits = 16;
  // The exponents of the highest and the lowest bit that any weight has set.
  int highest = 0;
  int lowest = 255;
  return std::ranges::all_of(weights, [&](float weight) {
    if (weight == 0) return true;
    const auto bits = std::bit_cast<uint32_t>(std::abs(weight));
    const auto exponent = static_cast<int>(bits >> 23);
    highest = std::max(highest, exponent);
    lowest = std::min(lowest, exponent - 23 + std::countr_zero(bits | 1U << 23));
    return highest - lowest < kMostBits;
  });
}

}  // namespace ortolan::impl::compute
