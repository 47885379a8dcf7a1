#include "compute/int8/pack.h"

#include <algorithm>
#include <array>
#include <vector>

namespace ortolan::impl::compute {
namespace {

/// It fills the first cache line. Then come the panels, each one's first left-over, the column sums and the left-overs.
struct Header {
  DotMethod method;
  int64_t panel_columns;
};

/// 255 times this still fits 16 bits, as does 255 times its negative.
constexpr int kSafeSum = 128;

/// Where a weight lies in its panel.
int64_t place_of(int64_t depth, int64_t column, int64_t panel_columns) {
  return (depth & ~int64_t{3}) * panel_columns + column * 4 + (depth & 3);
}

/// Calls `visit(stored offset, place, column)` for each weight of a panel. Columns are numbered through all groups.
template <class Visit>
void for_each_weight(const StoredInt8Matrix matrix, int64_t panel, int64_t panel_columns, const Visit& visit) {
  const int64_t group_panels = ceil_div(matrix.columns, panel_columns);
  const int64_t in_group = panel % group_panels * panel_columns;
  const int64_t first = panel / group_panels * matrix.columns + in_group;
  const int64_t count = std::min(panel_columns, matrix.columns - in_group);
  const int64_t column_stride = matrix.transposed ? matrix.depth() : 1;
  const int64_t channel_stride = matrix.transposed ? matrix.taps : matrix.columns;
  for (int64_t channel = 0; channel < matrix.channels; ++channel) {
    for (int64_t tap = 0; tap < matrix.taps; ++tap) {
      const int64_t stored = first * column_stride + channel * channel_stride + tap;
      const int64_t place = place_of(tap * matrix.channels + channel, 0, panel_columns);
      for (int64_t i = 0; i < count; ++i) visit(stored + i * column_stride, place + 4 * i, first + i);
    }
  }
}

/// Takes the largest of these weights out until their products cannot saturate a 16-bit sum.
template <size_t Count, class Take>
void make_safe(const std::array<int8_t*, Count>& weights, const Take& take) {
  for (const int sign : {1, -1}) {
    while (true) {
      int sum = 0;
      for (const int8_t* weight : weights) sum += std::max(sign * *weight, 0);
      if (sum <= kSafeSum) break;
      take(*std::ranges::max_element(weights, {}, [=](const int8_t* weight) { return sign * *weight; }));
    }
  }
}

/// Whether any `Words` pairs of weights, one from each of two rows of this length, are too large together.
template <int Words>
bool may_saturate(const int8_t* row, int64_t length) {
  int16_t most = 0;
  for (int64_t i = 0; i < length; i += 2) {
    int16_t sum = 0;
    int16_t magnitude = 0;
    for (const int16_t weight :
         {row[i], row[i + 1], row[i + (Words - 1) * length], row[i + (Words - 1) * length + 1]}) {
      sum = static_cast<int16_t>(sum + weight);
      magnitude = static_cast<int16_t>(magnitude + std::abs(weight));
    }
    most = std::max(most, static_cast<int16_t>(magnitude + std::abs(sum)));
  }
  return most > 4 * kSafeSum / Words;
}

/// Moves to `leftovers` the weights of a panel that stand in the way of summing `Words` pairs of products in 16 bits.
template <int Words>
void take_leftovers(std::span<int8_t> panel, int64_t panel_columns, std::vector<Leftover>& leftovers) {
  const int64_t length = 4 * panel_columns;
  const auto take = [&](int8_t* weight) {
    const int64_t place = weight - panel.data();
    leftovers.push_back({std::exchange(*weight, 0), static_cast<uint32_t>(place % length / 4),
                         static_cast<uint32_t>(place / length * 4 + place % 4)});
  };
  for (int8_t* row = panel.data(); row < panel.data() + panel.size(); row += Words * length) {
    if (!may_saturate<Words>(row, length)) continue;
    for (int8_t* at = row; at < row + length; at += 2) {
      if constexpr (Words == 1) make_safe(std::array{at, at + 1}, take);
      if constexpr (Words == 2) make_safe(std::array{at, at + 1, at + length, at + length + 1}, take);
    }
  }
}

/// Weighs each method's speed against the left-overs that it leaves in a sample of the panels.
DotMethod fastest_method(std::span<const int8_t> panels, int64_t panel_columns) {
  if (is_available(DotMethod::Native)) return DotMethod::Native;
  if (!is_available(DotMethod::Pairs)) return DotMethod::Widened;
  constexpr int64_t kSamples = 128;
  const int64_t step = kDotDepth * panel_columns;
  const int64_t steps = std::ssize(panels) / step;
  std::vector<int8_t> sample;
  for (int64_t i = 0; i < steps; i += (steps / kSamples) | 1) {
    sample.insert(sample.end(), panels.begin() + i * step, panels.begin() + (i + 1) * step);
  }
  // In the time that `Pairs` takes for one weight.
  constexpr double kLeftoverCost = 7;
  const auto cost = [&](double base, auto take, std::vector<int8_t> weights) {
    std::vector<Leftover> leftovers;
    take(weights, panel_columns, leftovers);
    return base + kLeftoverCost * static_cast<double>(leftovers.size()) / static_cast<double>(weights.size() + 1);
  };
  constexpr double kWidenedCost = 1.6;
  const double pairs = cost(1, take_leftovers<1>, sample);
  if (cost(0.85, take_leftovers<2>, sample) < std::min(pairs, kWidenedCost)) return DotMethod::Quads;
  return pairs < kWidenedCost ? DotMethod::Pairs : DotMethod::Widened;
}

template <class T>
std::byte* append(const std::vector<T>& items, std::byte* to) {
  return std::ranges::copy(std::as_bytes(std::span(items)), to).out;
}

}  // namespace

Buffer pack_int8_matrix(const StoredInt8Matrix& matrix, const std::byte* stored, std::optional<DotMethod> method) {
  const int64_t panel_columns = int8_panel_columns();
  const int64_t panel_size = round_up(matrix.depth(), kDotDepth) * panel_columns;
  const int64_t count = matrix.groups * ceil_div(matrix.columns, panel_columns);
  check_allocation(checked_multiply(count, panel_size));
  std::vector<int8_t> panels(count * panel_size);
  std::vector<uint32_t> column_sums(matrix.all_columns());
  for (int64_t panel = 0; panel < count; ++panel) {
    for_each_weight(matrix, panel, panel_columns,
                    [stored, flip = matrix.middle(), to = panels.data() + panel * panel_size,
                     sums = column_sums.data()](int64_t offset, int64_t place, int64_t column) {
                      const auto weight = static_cast<int8_t>(std::to_integer<uint8_t>(stored[offset]) ^ flip);
                      to[place] = weight;
                      sums[column] += weight;
                    });
  }

  if (matrix.depth() > Leftover::kDepthLimit && !is_available(DotMethod::Native)) method = DotMethod::Widened;
  const Header header{method ? *method : fastest_method(panels, panel_columns), panel_columns};
  std::vector<Leftover> leftovers;
  std::vector<int64_t> leftover_starts{0};
  for (int64_t panel = 0; panel < count; ++panel) {
    const std::span weights = std::span(panels).subspan(panel * panel_size, panel_size);
    if (header.method == DotMethod::Pairs) take_leftovers<1>(weights, panel_columns, leftovers);
    if (header.method == DotMethod::Quads) take_leftovers<2>(weights, panel_columns, leftovers);
    std::stable_sort(leftovers.begin() + leftover_starts.back(), leftovers.end(),
                     [](Leftover a, Leftover b) { return a.column < b.column; });
    leftover_starts.push_back(std::ssize(leftovers));
  }

  Buffer packed(kAlignment + panels.size() + std::span(leftover_starts).size_bytes() +
                std::span(column_sums).size_bytes() + std::span(leftovers).size_bytes());
  *packed.as<Header>() = header;
  append(leftovers, append(column_sums, append(leftover_starts, append(panels, packed.data() + kAlignment))));
  return packed;
}

void unpack_int8_matrix(const StoredInt8Matrix& matrix, const Buffer& packed, std::byte* stored) {
  const Int8Panels panels(matrix, packed);
  for (int64_t panel = 0; panel < matrix.groups * panels.group_panels(); ++panel) {
    std::vector<int8_t> weights(panels.panel(panel), panels.panel(panel + 1));
    for (const Leftover leftover : panels.leftovers(panel)) {
      weights[place_of(leftover.depth, leftover.column, panels.panel_columns())] = static_cast<int8_t>(leftover.weight);
    }
    for_each_weight(matrix, panel, panels.panel_columns(), [&](int64_t offset, int64_t place, int64_t /*column*/) {
      stored[offset] = static_cast<std::byte>(weights[place] ^ matrix.middle());
    });
  }
}

Int8Panels::Int8Panels(const StoredInt8Matrix& matrix, const Buffer& packed)
    : method_(packed.as<Header>()->method),
      panel_columns_(packed.as<Header>()->panel_columns),
      padded_depth_(round_up(matrix.depth(), kDotDepth)),
      group_panels_(ceil_div(matrix.columns, panel_columns_)),
      panels_(packed.as<int8_t>() + kAlignment),
      leftover_starts_(reinterpret_cast<const int64_t*>(panel(matrix.groups * group_panels_))),
      column_sums_(reinterpret_cast<const int32_t*>(leftover_starts_ + matrix.groups * group_panels_ + 1)),
      leftovers_(reinterpret_cast<const Leftover*>(column_sums_ + matrix.all_columns())) {}

}  // namespace ortolan::impl::compute
