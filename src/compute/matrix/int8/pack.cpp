#include "compute/matrix/int8/pack.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "compute/copy/runs.h"
#include "compute/copy/transpose.h"
#include "compute/matrix/int8/depthwise.h"
#include "compute/matrix/int8/panels.h"
#include "compute/target.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

/// A cache line of columns, and a whole number of panels.
constexpr int64_t kLineColumns = 64;

/// Some columns of a stored matrix, as rows along the depth in their stored order, and then a row of padding.
class StoredColumns {
 public:
  StoredColumns(const StoredInt8Matrix& matrix, const Int8Panels& panels)
      : matrix_(matrix),
        width_(std::min(kLineColumns, panels.group_panels() * panels.panel_columns())),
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
      copy_runs(stored + first, matrix_.columns, row(0), width_, depth, count);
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
  static constexpr std::array<int32_t, kLineColumns> kZeros{};
  std::array<int32_t, kLineColumns> all;
  // Arm's instruction would take the ones for -127.
  const auto multiply = current_target() != Target::Neon && has_dot_product() ? multiply_natively : multiply_paired;
  multiply({1, std::ssize(ones), ones.data(), 0, panel, kZeros.data(), all.data()});
  std::copy_n(all.begin(), count, sums);
}

/// Of one matrix's panels, limits and column sums.
int64_t packed_bytes(const StoredInt8Matrix& matrix, const Int8Kernel& kernel) {
  const int64_t columns = int8_panel_columns();
  const int64_t depth =
      checked_multiply(matrix.groups * ceil_div(matrix.columns, columns), round_up(matrix.depth(), kernel.depth_unit));
  const int64_t norm_blocks = kernel.needs_norms ? depth / kNormDepth : 0;
  return round_up(checked_multiply(depth, columns) + norm_blocks * int64_t{sizeof(NormLimits)} +
                      matrix.all_columns() * int64_t{sizeof(int32_t)},
                  kAlignment);
}

/// Transposes each of `count` matrices [height, width] of `Item`s where it lies.
template <class Item>
void transpose_each(void* matrices, int64_t count, int64_t height, int64_t width) {
  const Scratch<Item> before(height * width);
  for (Item* items = static_cast<Item*>(matrices); count > 0; --count) {
    std::copy_n(items, before.size(), before.begin());
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t row = 0; row < height; ++row) *items++ = before[row * width + column];
    }
  }
}

void fill_panels(const StoredInt8Matrix& matrix, const std::byte* stored, const Int8Panels& panels) {
  const StoredColumns columns(matrix, panels);
  const Scratch<uint8_t> ones(panels.padded_depth());
  std::ranges::fill(ones, 1);
  int64_t panel = 0;
  for (int64_t group = 0; group < matrix.groups; ++group) {
    for (int64_t column = 0; column < matrix.columns; column += panels.panel_columns(), ++panel) {
      const int64_t first = group * matrix.columns + column;
      const int64_t remaining = matrix.columns - column;
      if (column % kLineColumns == 0) columns.read(stored, first, std::min(kLineColumns, remaining));
      columns.write_panel(column % kLineColumns, panels.panel(panel));
      measure_panel(panels.panel(panel), panels.norm_blocks(), panels.limits(panel));
      sum_columns(panels.panel(panel), ones.span(), std::min(panels.panel_columns(), remaining),
                  panels.column_sums() + first);
      if (const int64_t run = panels.kernel().run; run > 4)
        transpose_each<int32_t>(panels.panel(panel), panels.padded_depth() / run, run / 4, panels.panel_columns());
    }
  }
}

void read_panels(const StoredInt8Matrix& matrix, const Int8Panels& panels, std::byte* stored) {
  const int64_t width = panels.panel_columns();
  const int64_t run = panels.kernel().run;
  const int64_t column_stride = matrix.transposed ? matrix.depth() : 1;
  const int64_t channel_stride = matrix.transposed ? matrix.taps : matrix.columns;
  for (int64_t column = 0; column < matrix.all_columns(); ++column, stored += column_stride) {
    const int64_t in_group = column % matrix.columns;
    const int8_t* const words =
        panels.panel(column / matrix.columns * panels.group_panels() + in_group / width) + in_group % width * run;
    int64_t depth = 0;
    for (int64_t tap = 0; tap < matrix.taps; ++tap) {
      for (int64_t channel = 0; channel < matrix.channels; ++channel, ++depth) {
        const int8_t weight = words[(depth & -run) * width + (depth & (run - 1))];
        stored[channel * channel_stride + tap] = static_cast<std::byte>(weight ^ matrix.middle());
      }
    }
  }
}

}  // namespace

const MatrixKernel& kernel_for(const StoredInt8Matrix& matrix) { return fastest_kernel({}, Int8Matrix{matrix}); }

Buffer pack_int8_matrix(const StoredInt8Matrix& matrix, const MatrixKernel& kernel, const PackInput& input) {
  if (is_depthwise(matrix)) return pack_depthwise(matrix, input);
  const auto& format = std::get<Int8Kernel>(kernel.format);
  const int64_t bytes = packed_bytes(matrix, format);
  Buffer packed(checked_multiply(matrix.count, bytes), input.allocator);
  for (int64_t i = 0; bytes > 0 && i < matrix.count; ++i) {
    // Equal weights must give equal bytes, also in the padding at the end.
    std::memset(packed.data() + (i + 1) * bytes - kAlignment, 0, kAlignment);
    fill_panels(matrix, input.stored + i * matrix.size(), {matrix, format, packed.data(), i});
  }
  return packed;
}

void unpack_int8_matrix(const StoredInt8Matrix& matrix, const MatrixKernel& kernel, const Buffer& packed,
                        std::byte* stored) {
  if (is_depthwise(matrix)) return unpack_depthwise(matrix, packed, stored);
  for (int64_t i = 0; i < matrix.count; ++i)
    read_panels(matrix, {matrix, std::get<Int8Kernel>(kernel.format), packed.data(), i}, stored + i * matrix.size());
}

void interleave_rows(const Int8Kernel& kernel, uint8_t* bytes, int64_t rows, int64_t depth) {
  const int64_t height = kernel.interleaved_rows;
  std::memset(bytes + rows * depth, 0, (round_up(rows, height) - rows) * depth);
  (kernel.run == 8 ? transpose_each<int64_t> : transpose_each<int32_t>)(bytes, ceil_div(rows, height), height,
                                                                        depth / kernel.run);
}

Int8Panels::Int8Panels(const StoredInt8Matrix& matrix, const Int8Kernel& kernel, const std::byte* packed, int64_t index)
    : kernel_(&kernel),
      panel_columns_(int8_panel_columns()),
      padded_depth_(round_up(matrix.depth(), kernel.depth_unit)),
      group_panels_(ceil_div(matrix.columns, panel_columns_)),
      panels_(reinterpret_cast<int8_t*>(const_cast<std::byte*>(packed)) +
              (index > 0 ? index * packed_bytes(matrix, kernel) : 0)),
      limits_(reinterpret_cast<NormLimits*>(panel(matrix.groups * group_panels_))),
      column_sums_(reinterpret_cast<int32_t*>(limits(matrix.groups * group_panels_))) {}

}  // namespace ortolan::impl::compute
