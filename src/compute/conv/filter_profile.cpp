#include "compute/conv/filter_profile.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "compute/conv/algorithms.h"
#include "compute/float_mode.h"
#include "compute/gemm/pack.h"

namespace ortolan::impl::compute {
namespace {

using Lanes = std::array<float, kPanelColumns>;

float sum_of(std::span<const float> terms) { return std::reduce(terms.begin(), terms.end()); }

int64_t count_nonzero(std::span<const float> terms) { return std::ssize(terms) - std::ranges::count(terms, 0.0F); }

/// Sums of the squares of the weights, through all groups.
struct Energies {
  Energies(const Filter& filter, const float* packed) : by_input(filter.inputs), by_tap(filter.taps) {
    const FlushDenormals flush;
    std::vector<Lanes> taps(filter.taps);
    for (const float* panel = packed; panel < packed + filter.packed_size(); panel += filter.panel_size()) {
      Lanes outputs{};
      for (int64_t input = 0; input < filter.inputs; ++input) {
        Lanes kernels{};
        for (int64_t tap = 0; tap < filter.taps; ++tap) {
          Lanes squares;
          std::copy_n(panel + (((tap * filter.inputs) + input) * kPanelColumns), kPanelColumns, squares.begin());
          for (float& square : squares) square *= square;
          add(squares, kernels);
          add(squares, taps[tap]);
        }
        add(kernels, outputs);
        by_input[input] += sum_of(kernels);
        live_kernels += count_nonzero(kernels);
      }
      live_outputs += count_nonzero(outputs);
    }
    std::ranges::transform(taps, by_tap.begin(), sum_of);
  }

  static void add(const Lanes& terms, Lanes& sums) {
    for (int64_t lane = 0; lane < kPanelColumns; ++lane) sums[lane] += terms[lane];
  }

  std::vector<float> by_input;
  std::vector<float> by_tap;
  /// Those that are not all zeros. A kernel joins one input channel to one output channel.
  int64_t live_kernels = 0;
  int64_t live_outputs = 0;
};

/// Winograd's rounding follows the largest weight times the largest pixel of a tile. That is near an output's own
/// only if every tap counts, and if every output reads every input, as in a trained filter.
bool is_even(const Energies& energies) {
  const auto [least, most] = std::ranges::minmax(energies.by_tap);
  const int64_t kernels = count_nonzero(energies.by_input) * energies.live_outputs;
  // The transforms need some room to either end of float32's range.
  return least > 1e-20F && most < 1e20F && most <= least * kWidestEnergyRatio &&
         3 * energies.live_kernels > 2 * kernels;
}

}  // namespace

FilterProfile profile_filter(const Filter& filter, const float* packed) {
  if (filter.transposed || filter.is_depthwise() || filter.taps == 1) return {};
  Energies energies(filter, packed);
  if (!std::isfinite(sum_of(energies.by_tap))) return {};
  if (!is_even(energies) || gives_exact_sums({packed, packed + filter.packed_size()})) return {true};
  // A channel without weights keeps some gain, since its pixels could still overflow a transform.
  const float most = std::ranges::max(energies.by_input);
  for (float& energy : energies.by_input) energy = std::max(energy / most, 1e-20F);
  return {true, std::move(energies.by_input)};
}

bool gives_exact_sums(std::span<const float> weights) {
  constexpr int kMostBits = 12;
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
