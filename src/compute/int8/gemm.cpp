// With the bytes a made unsigned and the weights w signed, and their zero points za and zw shifted likewise,
//
//     sum (a - za)(w - zw) = sum a w  -  za sum (w - zw)  -  zw sum a.
//
// The second term is where a column's sums start. The third is needed only for weights that are not symmetric.

#include "compute/int8/gemm.h"

#include <algorithm>
#include <cstring>

#include "base/check_cancelled.h"
#include "compute/conv/algorithms.h"
#include "compute/int8/depthwise.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

// A block of sums stays in the cache until its epilogue has run.
constexpr int64_t kBlockRows = 66;
constexpr int64_t kBlockSums = 8192;
/// Blocks start on a cache line of bytes, which is also a whole number of panels.
constexpr int64_t kColumnUnit = 64;
/// Weights of up to this many bytes stay in the second-level cache, so that fewer rows at a time cost nothing.
constexpr int64_t kResidentBytes = 256 << 10;
constexpr int64_t kFewBlockRows = 24;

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

/// Room for some of a group's rows as the panels meet them, and for what is measured of them.
class RowBlock {
 public:
  RowBlock(const Int8Product& product, const Int8Panels& panels, int64_t group, Interval rows)
      : source_(&product.rows),
        channels_{group * product.matrix.channels, (group + 1) * product.matrix.channels},
        first_(rows.begin),
        depth_(product.matrix.depth()),
        stretches_(panels.stretches()),
        in_place_(source_->shift() == 0 && source_->are_pixels() && depth_ == panels.padded_depth()),
        stride_(in_place_ ? source_->channels : panels.padded_depth()),
        gathered_(in_place_ ? 0 : rows.size() * stride_),
        centre_(stretches_ > 0 ? centre_of(*source_, rows.size()) : 0),
        norms_(ceil_div(rows.size(), kChainRows) * stretches_),
        centred_norms_(centre_ != 0 ? norms_.size() : 0),
        sums_(product.zero_points != nullptr ? rows.size() : 0) {}

  /// `rows` start on a tile.
  void fill(Interval rows) const {
    if (!in_place_) source_->gather(rows, channels_, &gathered_[(rows.begin - first_) * stride_], stride_);
    if (stretches_ > 0) measure_rows(bytes(rows.begin), stride_, rows.size(), stretches_, 0, norms(rows.begin));
    if (centre_ != 0) {
      measure_rows(bytes(rows.begin), stride_, rows.size(), stretches_, centre_, centred_norms(rows.begin));
    }
    for (int64_t row = rows.begin; sums_.size() > 0 && row < rows.end; ++row) {
      sums_[row - first_] = sum_of_bytes(bytes(row), depth_);
    }
  }

  const uint8_t* bytes(int64_t row) const {
    if (!in_place_) return &gathered_[(row - first_) * stride_];
    return reinterpret_cast<const uint8_t*>(source_->data) + row * stride_ + channels_.begin;
  }
  int64_t stride() const { return stride_; }
  ChainNorms* norms(int64_t row) const { return norms_.data() + first_norm(row); }
  uint8_t centre() const { return centre_; }
  ChainNorms* centred_norms(int64_t row) const {
    return centre_ != 0 ? centred_norms_.data() + first_norm(row) : nullptr;
  }
  /// Only for weights that are not symmetric.
  int32_t sum(int64_t row) const { return sums_[row - first_]; }

 private:
  /// Bytes about a small zero point allow long chains as they are, and few rows do not repay the centring of a panel.
  static uint8_t centre_of(const Int8Rows& source, int64_t rows) {
    constexpr int32_t kLeastCentre = 64;
    constexpr int64_t kLeastRows = 12;
    const int32_t zero_point = source.zero_point + source.shift();
    return zero_point >= kLeastCentre && rows >= kLeastRows ? static_cast<uint8_t>(zero_point) : 0;
  }

  int64_t first_norm(int64_t row) const { return (row - first_) / kChainRows * stretches_; }

  const Int8Rows* source_;
  Interval channels_;
  int64_t first_, depth_, stretches_;
  bool in_place_;
  int64_t stride_;
  Scratch<uint8_t> gathered_;
  uint8_t centre_;
  Scratch<ChainNorms> norms_, centred_norms_;
  Scratch<int32_t> sums_;
};

class Multiplication {
 public:
  Multiplication(const Int8Product& product, const Int8Panels& panels)
      : rows_(&product.rows),
        matrix_(product.matrix),
        epilogue_(&product.epilogue),
        panels_(panels),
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
    add_multiple(panels_.method().left_shift, panels_.column_sums(), columns, starts_.data());
  }

  /// Computes some rows of some of a group's columns.
  void compute(const RowBlock& left, int64_t group, Interval rows, Interval columns) const {
    const int64_t width = std::min(round_up(columns.size(), panels_.panel_columns()),
                                   std::max<int64_t>(kBlockSums / rows.size() / kColumnUnit, 1) * kColumnUnit);
    const Scratch<int32_t> sums(rows.size() * width);
    const int64_t group_start = group * matrix_.columns;
    int64_t panel = group * panels_.group_panels() + columns.begin / panels_.panel_columns();
    Progress progress;
    for (int64_t first = columns.begin; first < columns.end; first += width) {
      progress.add(sums.size() * panels_.padded_depth() / 64);
      const int64_t last = std::min(first + width, columns.end);
      for (int64_t column = first; column < last; column += panels_.panel_columns(), ++panel) {
        panels_.method().multiply({.rows = rows.size(),
                                   .depth = panels_.padded_depth(),
                                   .a = left.bytes(rows.begin),
                                   .a_row_stride = left.stride(),
                                   .panel = panels_.panel(panel),
                                   .starts = &starts_[group_start + column],
                                   .sums = &sums[column - first],
                                   .sums_row_stride = width,
                                   .upcoming = upcoming_lines(*epilogue_, rows.begin, group_start + column),
                                   .norms = left.norms(rows.begin),
                                   .limits = panels_.limits(panel),
                                   .centre = left.centre(),
                                   .centred_norms = left.centred_norms(rows.begin)});
      }
      const Interval block{group_start + first, group_start + last};
      add_row_terms(left, rows, block, sums.data(), width);
      finish(*epilogue_, sums.data(), width, rows, block);
    }
  }

 private:
  bool is_symmetric() const { return zero_points_.size() == 0; }

  void add_row_terms(const RowBlock& left, Interval rows, Interval columns, int32_t* sums, int64_t stride) const {
    for (int64_t i = 0; !is_symmetric() && i < rows.size(); ++i) {
      add_multiple(negated(left.sum(rows.begin + i)), &zero_points_[columns.begin], columns.size(), sums + i * stride);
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

/// How a group's output is divided into tasks.
class Division {
 public:
  Division(const Int8Product& product, const DotMethod& method, const Threads& threads)
      : rows_(product.rows.count), columns_(product.matrix.columns), row_unit_(method.row_unit) {
    const StoredInt8Matrix& matrix = product.matrix;
    const int64_t wanted = threads.width() > 1 ? ceil_div(int64_t{8} * threads.width(), matrix.groups) : 1;
    const bool is_resident = matrix.depth() * columns_ <= kResidentBytes;
    const int64_t few_rows = method.pace * kFewBlockRows;
    int64_t block_rows = method.pace * kBlockRows;
    if (is_resident && rows_ >= wanted * few_rows) {
      // As many as leave room for the sums of all columns, so that the output is written in order.
      block_rows = std::max(few_rows, std::min(kBlockSums / round_up(columns_, kColumnUnit), rows_ / wanted));
    }
    row_parts_ = ceil_div(rows_, block_rows);
    column_parts_ = std::min(ceil_div(wanted, row_parts_), ceil_div(columns_, kColumnUnit));
    // Fewer rows make a task slower, so they are cut further only to give each thread two.
    row_parts_ = std::max(row_parts_, std::min(ceil_div(wanted, 4 * column_parts_), rows_ / (2 * row_unit_)));
    cost_ = (rows_ / row_parts_ + 4) * (columns_ / column_parts_) * (matrix.depth() / 8 + 2);
  }

  int64_t tasks() const { return row_parts_ * column_parts_; }
  /// Of one task, as `parallel_for` counts it.
  int64_t cost() const { return cost_; }
  bool shares_rows() const { return column_parts_ > 1; }

  Interval rows(int64_t task) const {
    return even_part(rows_, row_parts_, by_rows() ? task / column_parts_ : task % row_parts_, row_unit_);
  }
  Interval columns(int64_t task) const {
    return even_part(columns_, column_parts_, by_rows() ? task % column_parts_ : task / row_parts_, kColumnUnit);
  }

 private:
  /// Neighbouring tasks tend to share a thread, so they share the larger side.
  bool by_rows() const { return rows_ >= columns_; }

  int64_t rows_, columns_, row_unit_, row_parts_, column_parts_, cost_;
};

/// Like `parallel_for`, but large tasks are handed out one by one.
void for_each_task(const Threads& threads, int64_t count, int64_t cost, FunctionRef<void(int64_t)> task) {
  constexpr int64_t kLarge = 1 << 16;
  if (cost >= kLarge) return threads.run(count, task);
  parallel_for(threads, count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) task(i);
  });
}

}  // namespace

void multiply(const Int8Product& product, const Buffer& packed, const Threads& threads) {
  if (is_depthwise(product.matrix)) return multiply_depthwise(product, packed, threads);
  const Int8Panels panels(product.matrix, packed, product.index);
  const Multiplication multiplication(product, panels);
  const Division division(product, panels.method(), threads);
  if (division.shares_rows() && product.matrix.groups == 1) {
    const int64_t rows = product.rows.count;
    const RowBlock left(product, panels, 0, {0, rows});
    parallel_for(threads, ceil_div(rows, kChainRows), panels.padded_depth(), [&](int64_t begin, int64_t end) {
      left.fill({begin * kChainRows, std::min(end * kChainRows, rows)});
    });
    return for_each_task(threads, division.tasks(), division.cost(), [&](int64_t task) {
      multiplication.compute(left, 0, division.rows(task), division.columns(task));
    });
  }
  for_each_task(threads, product.matrix.groups * division.tasks(), division.cost(), [&](int64_t index) {
    const int64_t group = index / division.tasks();
    const int64_t task = index % division.tasks();
    const Interval rows = division.rows(task);
    const RowBlock left(product, panels, group, rows);
    left.fill(rows);
    multiplication.compute(left, group, rows, division.columns(task));
  });
}

}  // namespace ortolan::impl::compute
