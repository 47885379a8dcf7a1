// With the bytes a made unsigned and the weights w signed, and their zero points za and zw shifted likewise,
//
//     sum (a - za)(w - zw) = sum a w  -  za sum (w - zw)  -  zw sum a.
//
// The second term is where a column's sums start. The third is needed only for weights that are not symmetric.

#include "compute/int8/gemm.h"

#include <algorithm>
#include <cstring>

#include "base/scratch.h"
#include "compute/conv/algorithms.h"

namespace ortolan::impl::compute {
namespace {

// A block of sums stays in the cache until its epilogue has run.
constexpr int64_t kBlockRows = 64;
constexpr int64_t kBlockSums = 8192;
/// Blocks start on a cache line of bytes, which is also a whole number of panels.
constexpr int64_t kColumnUnit = 64;
constexpr int64_t kRowUnit = 4;

int32_t negated(int32_t number) { return static_cast<int32_t>(0U - static_cast<uint32_t>(number)); }

void start_from_bias(const Int8Epilogue& epilogue, std::span<int32_t> starts) {
  std::memset(starts.data(), 0, starts.size_bytes());
  if (epilogue.integer_bias != nullptr) std::copy_n(epilogue.integer_bias, epilogue.columns, starts.begin());
}

/// What the epilogue will touch from this element down: the output, and a residual of either kind.
std::array<UpcomingLines, 2> upcoming_lines(const Int8Epilogue& epilogue, int64_t row, int64_t column) {
  const int64_t size = epilogue.quantization ? 1 : 4;
  const int64_t offset = (row * epilogue.columns + column) * size;
  std::array<UpcomingLines, 2> lines;
  if (column * size % kColumnUnit != 0) return lines;
  lines[0] = {epilogue.output + offset, epilogue.columns * size};
  if (epilogue.residual)
    lines[1] = {reinterpret_cast<const std::byte*>(epilogue.residual->data + offset), epilogue.columns};
  for (const Operand& operand : epilogue.operands) {
    if (operand.row_stride == 0 || operand.column_stride == 0) continue;
    lines[1] = {reinterpret_cast<const std::byte*>(operand.data + row * operand.row_stride + column),
                4 * operand.row_stride};
  }
  return lines;
}

class Multiplication {
 public:
  Multiplication(const Int8Product& product, const Buffer& packed)
      : rows_(&product.rows),
        matrix_(product.matrix),
        epilogue_(&product.epilogue),
        panels_(matrix_, packed),
        zero_points_(product.zero_points != nullptr ? matrix_.all_columns() : 0),
        own_sums_(zero_points_.size()),
        centred_sums_(is_symmetric() ? panels_.column_sums() : own_sums_.data()),
        starts_(matrix_.all_columns() + panels_.panel_columns()) {
    const int64_t columns = matrix_.all_columns();
    if (!is_symmetric()) {
      std::transform(product.zero_points, product.zero_points + columns, zero_points_.begin(),
                     [middle = matrix_.middle()](int32_t zero_point) { return zero_point - middle; });
      std::copy_n(panels_.column_sums(), columns, own_sums_.begin());
      add_multiple(negated(static_cast<int32_t>(matrix_.depth())), zero_points_.data(), columns, own_sums_.data());
    }
    start_from_bias(*epilogue_, starts_.span());
    add_multiple(-(rows_->zero_point + rows_->shift()), centred_sums_, columns, starts_.data());
    add_multiple(left_shift_of(panels_.method()), panels_.column_sums(), columns, starts_.data());
  }

  /// Computes some rows of some of a group's columns.
  void compute(int64_t group, Interval rows, Interval columns) const {
    const bool in_place = rows_->shift() == 0 && rows_->are_pixels() && matrix_.depth() == panels_.padded_depth();
    const int64_t stride = in_place ? rows_->channels : panels_.padded_depth();
    const Interval channels{group * matrix_.channels, (group + 1) * matrix_.channels};
    const Scratch<uint8_t> gathered(in_place ? 0 : rows.size() * stride);
    if (!in_place) rows_->gather(rows, channels, gathered.data(), stride);
    const uint8_t* const a = in_place
                                 ? reinterpret_cast<const uint8_t*>(rows_->data) + rows.begin * stride + channels.begin
                                 : gathered.data();
    const Scratch<int32_t> row_sums(is_symmetric() ? 0 : rows.size());
    for (int64_t i = 0; i < row_sums.size(); ++i) row_sums[i] = sum_of_bytes(a + i * stride, matrix_.depth());

    const int64_t width = std::min(round_up(columns.size(), panels_.panel_columns()),
                                   kBlockSums / rows.size() / kColumnUnit * kColumnUnit);
    const Scratch<int32_t> sums(round_up(rows.size(), LeftoverProduct::kRowUnit) * width);
    const int64_t group_start = group * matrix_.columns;
    int64_t panel = group * panels_.group_panels() + columns.begin / panels_.panel_columns();
    const int64_t panel_count = ceil_div(columns.size(), panels_.panel_columns());
    const LeftoverProduct leftovers(a, stride, rows.size(), panels_.padded_depth(),
                                    std::ssize(panels_.leftovers(panel, panel_count)), panel_count);
    for (int64_t first = columns.begin; first < columns.end; first += width) {
      const int64_t last = std::min(first + width, columns.end);
      for (int64_t column = first; column < last; column += panels_.panel_columns(), ++panel) {
        multiply_panel({panels_.method(), rows.size(), panels_.padded_depth(), a, stride, panels_.panel(panel),
                        &starts_[group_start + column], &sums[column - first], width,
                        upcoming_lines(*epilogue_, rows.begin, group_start + column)});
        leftovers.add(panels_.leftovers(panel), &sums[column - first], width);
      }
      const Interval block{group_start + first, group_start + last};
      add_row_terms(row_sums.span(), rows, block, sums.data(), width);
      finish(*epilogue_, sums.data(), width, rows, block);
    }
  }

 private:
  bool is_symmetric() const { return zero_points_.size() == 0; }

  void add_row_terms(std::span<const int32_t> row_sums, Interval rows, Interval columns, int32_t* sums,
                     int64_t stride) const {
    for (int64_t i = 0; i < std::ssize(row_sums); ++i) {
      add_multiple(negated(row_sums[i]), &zero_points_[columns.begin], columns.size(), sums + i * stride);
    }
    for (int64_t i = 0; rows_->row_zero_points != nullptr && i < rows.size(); ++i) {
      add_multiple(-rows_->row_zero_points[rows.begin + i], &centred_sums_[columns.begin], columns.size(),
                   sums + i * stride);
    }
  }

  const Int8Rows* rows_;
  StoredInt8Matrix matrix_;
  const Int8Epilogue* epilogue_;
  Int8Panels panels_;
  // For each column: zw, the sum of w - zw, and where its sums start.
  Scratch<int32_t> zero_points_, own_sums_;
  const int32_t* centred_sums_;
  Scratch<int32_t> starts_;
};

}  // namespace

void multiply(const Int8Product& product, const Buffer& packed, const Threads& threads) {
  const Multiplication multiplication(product, packed);
  const StoredInt8Matrix& matrix = product.matrix;
  const int64_t rows = product.rows.count;
  const int64_t row_parts = ceil_div(rows, kBlockRows);
  const int64_t wanted_tasks = threads.width() > 1 ? 4 * threads.width() : 1;
  const int64_t column_parts =
      std::min(ceil_div(wanted_tasks, row_parts * matrix.groups), ceil_div(matrix.columns, kColumnUnit));
  // Neighbouring tasks tend to share a thread, so they share the larger side.
  const bool by_rows = rows >= matrix.columns;
  const int64_t group_tasks = row_parts * column_parts;
  const int64_t cost = row_parts > 1 ? kBlockRows : rows + kRowUnit;
  parallel_for(
      threads, matrix.groups * group_tasks, cost * (matrix.columns / column_parts) * (matrix.depth() / 8 + 2),
      [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t part = task % group_tasks;
          multiplication.compute(
              task / group_tasks,
              even_part(rows, row_parts, by_rows ? part / column_parts : part % row_parts, kRowUnit),
              even_part(matrix.columns, column_parts, by_rows ? part % column_parts : part / row_parts, kColumnUnit));
        }
      });
}

void multiply_depthwise(const Int8Product& product, const std::byte* stored, const Threads& threads) {
  const Int8Rows& rows = product.rows;
  const int64_t channels = product.matrix.groups;
  const int64_t taps = product.matrix.taps;
  const Scratch<int32_t> weights(taps * channels);
  const Scratch<int32_t> starts(channels);
  start_from_bias(product.epilogue, starts.span());
  const int32_t sign = product.matrix.type == ElementType::Int8 ? 128 : 0;
  for (int64_t tap = 0; tap < taps; ++tap) {
    int32_t* const line = &weights[tap * channels];
    for (int64_t c = 0; c < channels; ++c) {
      line[c] = (std::to_integer<int32_t>(stored[c * taps + tap]) ^ sign) - sign -
                (product.zero_points != nullptr ? product.zero_points[c] : product.matrix.middle());
    }
    add_multiple(-(rows.zero_point + rows.shift()), line, channels, starts.data());
  }

  const int64_t block_rows = std::max<int64_t>(2 * kBlockSums / ((taps + 4) * channels), 1);
  parallel_for(threads, rows.count, taps * channels, [&](int64_t begin, int64_t end) {
    const Scratch<uint8_t> gathered(block_rows * taps * channels);
    const Scratch<int32_t> sums(block_rows * channels);
    for (int64_t first = begin; first < end; first += block_rows) {
      const Interval block{first, std::min(first + block_rows, end)};
      rows.gather(block, {0, channels}, gathered.data(), taps * channels);
      multiply_channels(block.size(), taps, channels, gathered.data(), weights.data(), starts.data(), sums.data());
      finish(product.epilogue, sums.data(), channels, block, {0, channels});
    }
  });
}

}  // namespace ortolan::impl::compute
