#include "compute/matrix/rotated/pack.h"

#include <cmath>
#include <cstring>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/float_mode.h"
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

/// Of those that are not zero; or else 1.
double median_of(std::span<const double> numbers) {
  std::vector<double> some;
  std::ranges::copy_if(numbers, std::back_inserter(some), [](double each) { return each > 0; });
  if (some.empty()) return 1;
  std::ranges::nth_element(some, some.begin() + std::ssize(some) / 2);
  return some[some.size() / 2];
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
    const Scratch<std::byte> rounded(kPanelColumns * (2 * kGroupChannels + 4));
    for_each_block([&](int64_t panel, int64_t tap, Interval channels, const float* block, int64_t columns) {
      const RotatedLayout group(kernel_, channels.size());
      round_rows(block, channels.size(), columns, &factors[channels.begin], group, kernel_.weight_limits,
                 rounded.data());
      write_group(rounded.data(), columns, group,
                  to_ + layout_.matrix_bytes(panel * kPanelColumns) + tap * layout_.tap_bytes() +
                      layout_.bytes_before(channels.begin));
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

  /// The two sides' factors for each channel, whose product undoes the rotation's gains. They are zero for the padding.
  void find_factors(float* for_rows, float* for_weights) const {
    const Scratch<double> squares(layout_.padded_channels);
    std::ranges::fill(squares, 0);
    for_each_block([&](int64_t, int64_t, Interval channels, const float* block, int64_t columns) {
      double* __restrict sums = &squares[channels.begin];
      for (int64_t column = 0; column < columns; ++column, block += channels.size()) {
        for (int64_t i = 0; i < channels.size(); ++i) sums[i] += double{block[i]} * block[i];
      }
    });
    // A weight that is not finite spoils its column alone.
    for (double& each : squares) each = std::isfinite(each) ? std::sqrt(each) : 0;
    const double usual = median_of(squares.span().first(layout_.channels));
    const auto balance = [&](double norm) {
      constexpr double kBand = 4;
      const double ratio = norm / usual;
      return ratio / std::sqrt(std::clamp(ratio, 1 / kBand, kBand));
    };
    const double largest = std::max(balance(std::ranges::max(squares)), 1.0);
    for (int64_t k = 0; k < layout_.padded_channels; ++k) {
      // A smaller share would make small activations vanish.
      constexpr double kLeastShare = 0x1p-40;
      const double share = std::max(balance(squares[k]) / largest, kLeastShare);
      const double factor =
          k < layout_.channels
              ? random_sign(k) / rotation_gain(k % kGroupChannels, layout_.group_channels(k / kGroupChannels).size())
              : 0;
      for_rows[k] = static_cast<float>(factor * share);
      for_weights[k] = static_cast<float>(factor / share);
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
  // In float32 multiply-adds: to round a channel, and to scale a group's sum.
  constexpr double kRounding = 12;
  constexpr double kScaling = 5;
  const RotatedKernel& kernel = format_of(rotated_kernel(bits));
  const RotatedLayout layout(kernel, channels, taps);
  const double per_sum =
      static_cast<double>(layout.padded_channels) / kernel.speedup() + kScaling * static_cast<double>(layout.groups);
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
