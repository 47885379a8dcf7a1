#include "compute/int8/pack.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "compute/copy/transpose.h"
#include "compute/int8/depthwise.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

/// It fills the first cache line. Then come each matrix's panels, their limits and its column sums.
struct Header {
  /// A position in `dot_methods()`.
  int64_t method;
  int64_t panel_columns;
};

/// A cache line of columns, and a whole number of panels.
constexpr int64_t kStripColumns = 64;

int64_t padded_depth_of(const StoredInt8Matrix& matrix, const DotMethod& method) {
  return round_up(matrix.depth(), method.depth_unit);
}

/// Some columns of a stored matrix, as rows along the depth in their stored order, and then a row of padding.
class Strip {
 public:
  Strip(const StoredInt8Matrix& matrix, const Int8Panels& panels)
      : matrix_(matrix),
        width_(std::min(kStripColumns, panels.group_panels() * panels.panel_columns())),
        bytes_((matrix.depth() + 1) * width_),
        offsets_(panels.padded_depth()) {
    std::memset(row(matrix.depth()), matrix.middle(), width_);
    int64_t* offset = offsets_.data();
    for (int64_t tap = 0; tap < matrix.taps; ++tap) {
      for (int64_t channel = 0; channel < matrix.channels; ++channel)
        *offset++ = (channel * matrix.taps + tap) * width_;
    }
    std::fill(offset, offsets_.end(), matrix.depth() * width_);
  }

  /// Columns are numbered through all groups.
  void read(const std::byte* stored, int64_t first, int64_t count) const {
    const int64_t depth = matrix_.depth();
    if (count < width_) std::memset(row(0), matrix_.middle(), depth * width_);
    if (!matrix_.transposed) {
      for (int64_t i = 0; i < depth; ++i) std::memcpy(row(i), stored + i * matrix_.columns + first, count);
    } else if (!try_transpose(stored + first * depth, depth, row(0), width_, count, depth, 1)) {
      for (int64_t column = 0; column < count; ++column) {
        for (int64_t i = 0; i < depth; ++i) row(i)[column] = stored[(first + column) * depth + i];
      }
    }
  }

  void write_panel(int64_t column, int8_t* panel) const {
    fill_panel(reinterpret_cast<const uint8_t*>(row(0)) + column, offsets_.span(),
               static_cast<uint8_t>(matrix_.middle()), panel);
  }

 private:
  std::byte* row(int64_t index) const { return bytes_.data() + index * width_; }

  StoredInt8Matrix matrix_;
  int64_t width_;
  Scratch<std::byte> bytes_;
  /// Of the rows, in the order of a panel's depth.
  Scratch<int64_t> offsets_;
};

/// The product with a row of ones, for the first `count` columns.
void sum_columns(const int8_t* panel, std::span<const uint8_t> ones, int64_t count, int32_t* sums) {
  static constexpr std::array<int32_t, kStripColumns> kZeros{};
  std::array<int32_t, kStripColumns> all;
  kWidenedMethod.multiply({1, std::ssize(ones), ones.data(), 0, panel, kZeros.data(), all.data()});
  std::copy_n(all.begin(), count, sums);
}

/// Of one matrix's panels, limits and column sums.
int64_t packed_bytes(const StoredInt8Matrix& matrix, const DotMethod& method, int64_t columns) {
  const int64_t depth =
      checked_multiply(matrix.groups * ceil_div(matrix.columns, columns), padded_depth_of(matrix, method));
  const int64_t stretches = method.needs_norms ? depth / kStretch : 0;
  return round_up(checked_multiply(depth, columns) + stretches * int64_t{sizeof(ChainLimits)} +
                      matrix.all_columns() * int64_t{sizeof(int32_t)},
                  kAlignment);
}

Buffer allocate(const StoredInt8Matrix& matrix, const DotMethod& method) {
  const int64_t columns = int8_panel_columns();
  const int64_t bytes = packed_bytes(matrix, method, columns);
  Buffer packed(kAlignment + checked_multiply(matrix.count, bytes));
  // Equal weights must give equal bytes, also in the padding of the header and of each matrix.
  for (int64_t i = 0; i <= matrix.count; ++i) std::memset(packed.data() + i * bytes, 0, kAlignment);
  *packed.as<Header>() = {std::ranges::find(dot_methods(), &method) - dot_methods().begin(), columns};
  return packed;
}

void fill_panels(const StoredInt8Matrix& matrix, const std::byte* stored, const Int8Panels& panels) {
  const Strip strip(matrix, panels);
  const Scratch<uint8_t> ones(panels.padded_depth());
  std::ranges::fill(ones, 1);
  int64_t panel = 0;
  for (int64_t group = 0; group < matrix.groups; ++group) {
    for (int64_t column = 0; column < matrix.columns; column += panels.panel_columns(), ++panel) {
      const int64_t first = group * matrix.columns + column;
      const int64_t remaining = matrix.columns - column;
      if (column % kStripColumns == 0) strip.read(stored, first, std::min(kStripColumns, remaining));
      strip.write_panel(column % kStripColumns, panels.panel(panel));
      measure_panel(panels.panel(panel), panels.stretches(), panels.limits(panel));
      sum_columns(panels.panel(panel), ones.span(), std::min(panels.panel_columns(), remaining),
                  panels.column_sums() + first);
    }
  }
}

void read_panels(const StoredInt8Matrix& matrix, const Int8Panels& panels, std::byte* stored) {
  const int64_t width = panels.panel_columns();
  const int64_t column_stride = matrix.transposed ? matrix.depth() : 1;
  const int64_t channel_stride = matrix.transposed ? matrix.taps : matrix.columns;
  for (int64_t column = 0; column < matrix.all_columns(); ++column, stored += column_stride) {
    const int64_t in_group = column % matrix.columns;
    const int8_t* const words =
        panels.panel(column / matrix.columns * panels.group_panels() + in_group / width) + in_group % width * 4;
    int64_t depth = 0;
    for (int64_t tap = 0; tap < matrix.taps; ++tap) {
      for (int64_t channel = 0; channel < matrix.channels; ++channel, ++depth) {
        const int8_t weight = words[(depth & ~int64_t{3}) * width + (depth & 3)];
        stored[channel * channel_stride + tap] = static_cast<std::byte>(weight ^ matrix.middle());
      }
    }
  }
}

/// A mapped file that has been cut reads as zeros.
Header header_of(const Buffer& packed) {
  const Header header = *packed.as<Header>();
  if (header.panel_columns == 0) internal_error("packed 8-bit weights have lost their header");
  return header;
}

}  // namespace

Buffer pack_int8_matrix(const StoredInt8Matrix& matrix, const std::byte* stored, const DotMethod& method) {
  if (is_depthwise(matrix)) return pack_depthwise(matrix, stored);
  Buffer packed = allocate(matrix, method);
  for (int64_t i = 0; i < matrix.count; ++i) fill_panels(matrix, stored + i * matrix.size(), {matrix, packed, i});
  return packed;
}

void unpack_int8_matrix(const StoredInt8Matrix& matrix, const Buffer& packed, std::byte* stored) {
  if (is_depthwise(matrix)) return unpack_depthwise(matrix, packed, stored);
  for (int64_t i = 0; i < matrix.count; ++i) read_panels(matrix, {matrix, packed, i}, stored + i * matrix.size());
}

Int8Panels::Int8Panels(const StoredInt8Matrix& matrix, const Buffer& packed, int64_t index)
    : method_(dot_methods()[header_of(packed).method]),
      panel_columns_(header_of(packed).panel_columns),
      padded_depth_(padded_depth_of(matrix, *method_)),
      group_panels_(ceil_div(matrix.columns, panel_columns_)),
      panels_(packed.as<int8_t>() + kAlignment +
              (index > 0 ? index * packed_bytes(matrix, *method_, panel_columns_) : 0)),
      limits_(reinterpret_cast<ChainLimits*>(panel(matrix.groups * group_panels_))),
      column_sums_(reinterpret_cast<int32_t*>(limits(matrix.groups * group_panels_))) {}

}  // namespace ortolan::impl::compute
