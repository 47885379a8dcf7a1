#include "compute/conv/filter.h"

#include <algorithm>
#include <cstring>

#include "compute/matrix/float/pack.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

int64_t panels_per_group(const Filter& filter) { return ceil_div(filter.columns(), kPanelColumns); }

/// Calls `visit(stored_index, packed_index)` for each weight of a panel; panels are numbered through all groups.
template <class Visit>
void for_each_in_panel(const Filter& filter, int64_t panel, Visit visit) {
  // Few enough that the rows being filled stay in the first-level cache.
  constexpr int64_t kInputsAtOnce = 32;
  const int64_t inputs = filter.inputs;
  const int64_t group = panel / panels_per_group(filter) * inputs * filter.outputs * filter.taps;
  const int64_t first_column = panel % panels_per_group(filter) * kPanelColumns;
  const int64_t width = std::min(kPanelColumns, filter.columns() - first_column);
  const int64_t input_step = filter.transposed ? filter.outputs * filter.taps : filter.taps;
  const int64_t tap_step = filter.transposed ? filter.row_taps : 1;
  const int64_t taps = filter.taps / tap_step;
  for (int64_t first = 0; first < inputs; first += kInputsAtOnce) {
    const int64_t last = std::min(inputs, first + kInputsAtOnce);
    for (int64_t lane = 0; lane < width; ++lane) {
      const int64_t column = first_column + lane;
      const int64_t from = group + (filter.transposed ? column % filter.outputs * filter.taps + column / filter.outputs
                                                      : column * inputs * filter.taps);
      const int64_t to = panel * filter.panel_size() + lane;
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t input = first; input < last; ++input) {
          visit(from + tap * tap_step + input * input_step, to + (tap * inputs + input) * kPanelColumns);
        }
      }
    }
  }
}

template <class Visit>
void for_each_weight(const Filter& filter, const Threads& threads, Visit visit) {
  if (filter.is_depthwise()) {
    const int64_t channels = filter.all_outputs();
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < filter.taps; ++tap) visit(channel * filter.taps + tap, tap * channels + channel);
    }
    return;
  }
  parallel_for(threads, filter.groups * panels_per_group(filter), filter.panel_size(), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) for_each_in_panel(filter, panel, visit);
  });
}

/// A panel of a plain filter is the transpose of 16 stored rows, but with the taps before the input channels.
void pack_plain_panel(const Filter& filter, int64_t panel, const float* stored, float* packed) {
  constexpr int64_t kRowsAtOnce = 256;
  const int64_t depth = filter.depth();
  const int64_t first_column = panel % panels_per_group(filter) * kPanelColumns;
  const int64_t width = std::min(kPanelColumns, filter.outputs - first_column);
  const float* const from = stored + (panel / panels_per_group(filter) * filter.outputs + first_column) * depth;
  float* const to = packed + panel * filter.panel_size();
  std::fill(to + depth * kPanelColumns, to + filter.panel_size(), 0.0F);
  if (filter.taps == 1) return pack_panels({from, 1, depth}, depth, width, to, 0);

  const Scratch<float> rows(kRowsAtOnce * kPanelColumns);
  int64_t input = 0;
  int64_t tap = 0;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, depth - first);
    pack_panels({from + first, 1, depth}, count, width, rows.data(), 0);
    for (int64_t row = 0; row < count; ++row) {
      std::memcpy(to + (tap * filter.inputs + input) * kPanelColumns, &rows[row * kPanelColumns],
                  kPanelColumns * sizeof(float));
      if (++tap < filter.taps) continue;
      tap = 0;
      ++input;
    }
  }
}

}  // namespace

Filter::Filter(const Shape& weight, int64_t group_count, bool is_transposed)
    : groups(group_count),
      inputs(is_transposed ? weight[0] / group_count : weight[1]),
      outputs(is_transposed ? weight[1] : weight[0] / group_count),
      taps(element_count(weight.slice(2))),
      row_taps(weight.back()),
      frame_taps(weight.size() == 5 && row_taps > 1 ? weight[2] : 1),
      transposed(is_transposed) {}

int64_t Filter::panel_size() const { return compute::panel_size(depth()); }

int64_t Filter::group_size() const { return panels_per_group(*this) * panel_size(); }

int64_t Filter::packed_size() const { return is_depthwise() ? taps * all_outputs() : groups * group_size(); }

void pack_filter(const Filter& filter, const std::byte* stored, float* packed, const Threads& threads) {
  if (!filter.is_depthwise() && !filter.transposed) {
    return parallel_for(threads, filter.groups * panels_per_group(filter), filter.panel_size(),
                        [&](int64_t begin, int64_t end) {
                          for (int64_t panel = begin; panel < end; ++panel)
                            pack_plain_panel(filter, panel, reinterpret_cast<const float*>(stored), packed);
                        });
  }
  if (!filter.is_depthwise()) std::fill_n(packed, filter.packed_size(), 0.0F);
  for_each_weight(filter, threads, [=](int64_t from, int64_t to) {
    std::memcpy(packed + to, stored + from * sizeof(float), sizeof(float));
  });
}

void unpack_filter(const Filter& filter, const float* packed, std::byte* stored) {
  for_each_weight(filter, single_thread(), [=](int64_t to, int64_t from) {
    std::memcpy(stored + to * sizeof(float), packed + from, sizeof(float));
  });
}

}  // namespace ortolan::impl::compute
