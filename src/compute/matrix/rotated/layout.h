#pragma once

#include "compute/matrix/kernel.h"

namespace ortolan::impl::compute {

/// A panel's line has one word of 4 bytes for each of its columns.
inline constexpr int64_t kLineBytes = 4 * kPanelColumns;
/// A micro-kernel's turn takes this many words of each row, and channels are padded to whole turns.
inline constexpr int64_t kTurnWords = 8;
inline constexpr int64_t kTurnBytes = 4 * kTurnWords;

/// The panels that a single row reads side by side, to have several streams from memory in flight.
inline constexpr int kOneRowPanels = 4;

/// Where things lie, in bytes. A rounded row, or pixel, is its codes, a float32 scale for each group, and its mean.
///
/// A matrix is its `ChannelFactors` and then its panels. For each tap, a panel has a line of its weights' exact sums,
/// which the means meet. Then each group has a line of scales and its lines of codes, and a kernel's `start_turns` puts
/// a line of starts before every so many turns of those.
struct RotatedLayout {
  RotatedLayout(const RotatedKernel& kernel, int64_t channel_count, int64_t tap_count = 1)
      : channels(channel_count),
        taps(tap_count),
        code_size(kernel.bits / 8),
        padded_channels(round_up(channels, kTurnBytes / code_size)),
        groups(ceil_div(channels, kGroupChannels)),
        start_turns(kernel.start_turns) {}

  int64_t channels, taps, code_size, padded_channels, groups, start_turns;

  int64_t code_bytes() const { return padded_channels * code_size; }
  int64_t mean_offset() const { return code_bytes() + 4 * groups; }
  int64_t row_bytes() const { return mean_offset() + 4; }

  /// With the padding.
  Interval group_channels(int64_t group) const {
    return Interval{0, padded_channels}.from(group * kGroupChannels, kGroupChannels);
  }
  /// Of a panel's tap, up to this channel, which starts a group or is the end.
  int64_t bytes_before(int64_t channel) const {
    const int64_t turns = channel * code_size / kTurnBytes;
    return (1 + ceil_div(channel, kGroupChannels) + (start_turns > 0 ? ceil_div(turns, start_turns) : 0) +
            turns * kTurnWords) *
           kLineBytes;
  }
  int64_t tap_bytes() const { return bytes_before(padded_channels); }
  int64_t panel_bytes() const { return taps * tap_bytes(); }
  int64_t factor_bytes() const { return 8 * padded_channels; }
  int64_t matrix_bytes(int64_t columns) const {
    return checked_add(factor_bytes(), checked_multiply(ceil_div(columns, kPanelColumns), panel_bytes()));
  }
};

/// For each padded channel.
struct ChannelFactors {
  const float* factors;
  /// Of a row's mean. They add up to 1; or else they are null, and no mean is taken off.
  const float* shares = nullptr;

  static ChannelFactors of(const std::byte* packed, const RotatedLayout& layout) {
    const auto* const floats = reinterpret_cast<const float*>(packed);
    return {floats, floats + layout.padded_channels};
  }
};

/// What a `RotatedKernel`'s micro-kernel multiplies.
struct RotatedProduct {
  int64_t rows;
  int64_t columns;
  const RotatedLayout* layout;
  /// [taps, rows]: the rounded pixels.
  const std::byte* const* sources;
  /// The pixel that stands for padding, or null. A tile passes over a tap at which all its rows have it.
  const std::byte* padding;
  /// Those that follow in memory are fetched meanwhile.
  const std::byte* panels;
  TileOutput output;
};

/// Takes the mean off each of `count` rows of floats, multiplies them by the factors, rotates them, and rounds each
/// group to within the limits. The rounded rows lie end to end. A NaN or an infinity makes the mean NaN.
void round_rows(const float* rows, int64_t stride, int64_t count, const ChannelFactors& factors,
                const RotatedLayout& layout, const CodeLimits& limits, std::byte* to);

/// Rotates a group's padded channels where they lie. Twice over, that multiplies each by its `rotation_gain` squared.
void rotate_group(float* group, int64_t count);
/// The factor by which `rotate_group` lengthens this channel.
float rotation_gain(int64_t channel, int64_t count);

}  // namespace ortolan::impl::compute
