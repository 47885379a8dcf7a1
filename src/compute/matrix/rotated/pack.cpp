#include "compute/matrix/rotated/pack.h"

#include <numeric>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/float_mode.h"
#include "compute/matrix/rotated/balance.h"
#include "compute/matrix/rotated/layout.h"

namespace ortolan::impl::compute {
namespace {

const RotatedKernel& format_of(const MatrixKernel& kernel) { return std::get<RotatedKernel>(kernel.format); }

RotatedLayout layout_of(const StoredRotatedMatrix& matrix, const MatrixKernel& kernel) {
  return {format_of(kernel), matrix.channels(), matrix.taps};
}

/// As [columns, taps, channels].
Tensor stored_view(const StoredRotatedMatrix& matrix, const std::byte* stored, int64_t index) {
  const Strides strides = matrix.transposed ? Strides{matrix.depth, 1, matrix.taps} : Strides{1, 0, matrix.columns};
  return {matrix.type,
          {matrix.columns, matrix.taps, matrix.channels()},
          strides,
          stored + index * matrix.depth * matrix.columns * element_size(matrix.type)};
}

float random_sign(int64_t channel) {
  uint64_t bits = static_cast<uint64_t>(channel + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 31U) * 0xd6e8feb86659fd93U;
  return bits >> 63U != 0 ? -1 : 1;
}

float sum_of(const float* x, int64_t count) {
  std::array<float, 16> sums{};
  for (; count >= 16; count -= 16, x += 16)
    for (int i = 0; i < 16; ++i) sums[i] += x[i];
  return std::accumulate(x, x + count, std::accumulate(sums.begin(), sums.end(), 0.0F));
}

/// Packs one matrix.
class MatrixPacker {
 public:
  MatrixPacker(const StoredRotatedMatrix& matrix, const MatrixKernel& kernel, const PackInput& input, int64_t index,
               std::byte* to)
      : matrix_(matrix),
        kernel_(format_of(kernel)),
        layout_(layout_of(matrix, kernel)),
        input_(input),
        stored_(stored_view(matrix, input.stored, index)),
        to_(to) {}

  void pack() const {
    const Scratch<float> factors(layout_.padded_channels);
    find_factors(reinterpret_cast<float*>(to_), factors.data());
    const Scratch<std::byte> rounded(kPanelColumns * (2 * kGroupChannels + 8));
    for_each_block([&](int64_t panel, int64_t tap, Interval channels, const float* block, int64_t columns) {
      const RotatedLayout group(kernel_, channels.size());
      round_rows(block, channels.size(), columns, {&factors[channels.begin]}, group, kernel_.weight_limits,
                 rounded.data());
      std::byte* const start = to_ + layout_.matrix_bytes(panel * kPanelColumns) + tap * layout_.tap_bytes();
      write_group(rounded.data(), columns, group, start + layout_.bytes_before(channels.begin));
      auto* const sums = reinterpret_cast<float*>(start);
      if (channels.begin == 0) std::fill_n(sums, kPanelColumns, 0.0F);
      for (int64_t i = 0; i < columns; ++i) sums[i] += sum_of(block + i * channels.size(), channels.size());
    });
  }

 private:
  /// Calls `visit(panel, tap, channels, floats, columns)` with each group of each panel, as [columns, channels]. It
  /// reads the stored matrix in order, and lets go of its pages behind it.
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    constexpr int64_t kMostHeld = int64_t{4} << 20;
    const int64_t panels = ceil_div(matrix_.columns, kPanelColumns);
    const Scratch<float> block(kPanelColumns * kGroupChannels);
    const std::byte* held_from = stored_.data();
    for (int64_t i = 0; i < panels * layout_.groups; ++i) {
      const int64_t panel = matrix_.transposed ? i / layout_.groups : i % panels;
      const int64_t group = matrix_.transposed ? i % layout_.groups : i / panels;
      const Interval columns = Interval{0, matrix_.columns}.from(panel * kPanelColumns, kPanelColumns);
      const Interval channels = Interval{0, layout_.channels}.from(group * kGroupChannels, kGroupChannels);
      const Tensor part = stored_.sliced(0, columns.begin, columns.size()).sliced(2, channels.begin, channels.size());
      if ((matrix_.transposed ? group : panel) == 0 && part.data() - held_from >= kMostHeld) {
        input_.evict(held_from - input_.stored, part.data() - held_from);
        held_from = part.data();
      }
      for (int64_t tap = 0; tap < layout_.taps; ++tap) {
        convert(part.selected(1, tap), Tensor(ElementType::Float32, {columns.size(), channels.size()}, block.data()),
                single_thread());
        visit(panel, tap, channels, block.data(), columns.size());
      }
    }
  }

  /// Writes the rows' `ChannelFactors`, and the weights' factors. The two undo each other and the rotation's gains, and
  /// are zero for the padding.
  void find_factors(float* for_rows, float* for_weights) const {
    ChannelBalance balance(layout_.channels);
    for_each_block([&](int64_t, int64_t, Interval channels, const float* block, int64_t columns) {
      balance.add(block, columns, channels);
    });
    const std::vector<double> scales = balance.scales();
    const double total = std::inner_product(scales.begin(), scales.end(), scales.begin(), 0.0);
    std::fill_n(for_rows, 2 * layout_.padded_channels, 0.0F);
    std::fill_n(for_weights, layout_.padded_channels, 0.0F);
    for (int64_t k = 0; k < layout_.channels; ++k) {
      const double factor =
          random_sign(k) / rotation_gain(k % kGroupChannels, layout_.group_channels(k / kGroupChannels).size());
      for_rows[k] = static_cast<float>(factor * scales[k]);
      for_weights[k] = static_cast<float>(factor / scales[k]);
      // This mean leaves a balanced row the shortest.
      for_rows[layout_.padded_channels + k] = static_cast<float>(scales[k] * scales[k] / total);
    }
  }

  /// From the columns as `round_rows` leaves them.
  void write_group(const std::byte* rounded, int64_t columns, const RotatedLayout& group, std::byte* line) const {
    // Transposing floats only moves their bits.
    const auto write_lines = [&](int64_t first_word, int64_t count) {
      pack_panels({reinterpret_cast<const float*>(rounded) + first_word, 1, group.row_bytes() / 4}, count, columns,
                  reinterpret_cast<float*>(line), 0);
      line += count * kLineBytes;
    };
    const int64_t words = group.code_bytes() / 4;
    write_lines(words, 1);
    if (kernel_.start_turns == 0) return write_lines(0, words);
    for (int64_t first = 0; first < words; first += kernel_.start_turns * kTurnWords) {
      const int64_t count = std::min(kernel_.start_turns * kTurnWords, words - first);
      std::byte* const starts = std::exchange(line, line + kLineBytes);
      write_lines(first, count);
      kernel_.find_starts(starts, count, kernel_.row_limits.offset);
    }
  }

  const StoredRotatedMatrix& matrix_;
  const RotatedKernel& kernel_;
  RotatedLayout layout_;
  const PackInput& input_;
  Tensor stored_;
  std::byte* to_;
};

/// One column's codes in a group, times their scale. `line` is at that column in the group's first line.
template <class Code>
void read_group(const std::byte* line, int64_t count, int64_t start_turns, float* to) {
  constexpr int64_t kPerWord = 4 / sizeof(Code);
  const float scale = *reinterpret_cast<const float*>(line);
  for (int64_t word = 0; word < count / kPerWord; ++word) {
    line += start_turns > 0 && word % (start_turns * kTurnWords) == 0 ? 2 * kLineBytes : kLineBytes;
    for (int64_t i = 0; i < kPerWord; ++i) *to++ = scale * static_cast<float>(reinterpret_cast<const Code*>(line)[i]);
  }
}

}  // namespace

const MatrixKernel& rotated_kernel(int bits) {
  return *std::ranges::find_if(matrix_kernels(), [=](const MatrixKernel& kernel) {
    const auto* rotated = std::get_if<RotatedKernel>(&kernel.format);
    return rotated != nullptr && rotated->bits == bits && kernel.is_available();
  });
}

double rotated_speedup(int bits, int64_t channels, int64_t taps, int64_t columns) {
  // In float32 multiply-adds: to round a channel, to scale a group's sum, and to start a tap's.
  constexpr double kRounding = 18;
  constexpr double kScaling = 3;
  constexpr double kStarting = 3;
  const RotatedKernel& kernel = format_of(rotated_kernel(bits));
  const RotatedLayout layout(kernel, channels, taps);
  const double per_sum = static_cast<double>(layout.padded_channels) / kernel.speedup(layout) +
                         kScaling * static_cast<double>(layout.groups) + kStarting;
  return static_cast<double>(taps * channels * columns) /
         (static_cast<double>(taps * round_up(columns, kPanelColumns)) * per_sum +
          kRounding * static_cast<double>(channels));
}

Buffer pack_rotated_matrix(const StoredRotatedMatrix& matrix, const MatrixKernel& kernel, const PackInput& input) {
  const FlushDenormals flush;
  const int64_t bytes = layout_of(matrix, kernel).matrix_bytes(matrix.columns);
  Buffer packed(checked_multiply(matrix.count, bytes), input.allocator);
  for (int64_t i = 0; i < matrix.count; ++i) MatrixPacker(matrix, kernel, input, i, packed.data() + i * bytes).pack();
  return packed;
}

RotatedMatrix RotatedMatrix::of(const StoredRotatedMatrix& matrix, const MatrixKernel& kernel, const Buffer& packed,
                                int64_t index) {
  return {&kernel, packed.data() + (index > 0 ? index * layout_of(matrix, kernel).matrix_bytes(matrix.columns) : 0)};
}

void unpack_rotated_column(const StoredRotatedMatrix& matrix, const RotatedMatrix& packed, int64_t column, float* to) {
  const RotatedLayout layout = layout_of(matrix, *packed.kernel);
  const auto* const factors = reinterpret_cast<const float*>(packed.packed);
  const std::byte* panel =
      packed.packed + layout.matrix_bytes(column - column % kPanelColumns) + 4 * (column % kPanelColumns);
  std::array<float, kGroupChannels> floats;
  for (int64_t tap = 0; tap < layout.taps; ++tap, panel += layout.tap_bytes()) {
    for (int64_t group = 0; group < layout.groups; ++group) {
      const Interval channels = layout.group_channels(group);
      (layout.code_size == 1 ? read_group<int8_t> : read_group<int16_t>)(panel + layout.bytes_before(channels.begin),
                                                                         channels.size(), layout.start_turns,
                                                                         floats.data());
      rotate_group(floats.data(), channels.size());
      for (int64_t k = channels.begin; k < std::min(channels.end, layout.channels); ++k)
        *to++ = floats[k - channels.begin] * factors[k];
    }
  }
}

void unpack_rotated_matrix(const StoredRotatedMatrix& matrix, const MatrixKernel& kernel, const Buffer& packed,
                           std::byte* stored) {
  const Scratch<float> floats(matrix.depth);
  const Scratch<std::byte> narrow(matrix.depth * element_size(matrix.type));
  const Tensor column(matrix.type, {matrix.taps, matrix.channels()}, narrow.data());
  for (int64_t index = 0; index < matrix.count; ++index) {
    const Tensor view = stored_view(matrix, stored, index);
    for (int64_t i = 0; i < matrix.columns; ++i) {
      unpack_rotated_column(matrix, RotatedMatrix::of(matrix, kernel, packed, index), i, floats.data());
      convert(Tensor(ElementType::Float32, column.shape(), floats.data()), column, single_thread());
      copy(column, view.selected(0, i), single_thread());
    }
  }
}

}  // namespace ortolan::impl::compute
