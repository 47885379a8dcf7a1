// With the bytes a made unsigned and the weights w signed, and their zero points za and zw shifted likewise,
//
//     sum (a - za)(w - zw) = sum a w  -  za sum (w - zw)  -  zw sum a.
//
// The second term is where a column's sums start. The third is needed only for weights that are not symmetric.

#include "compute/matrix/job.h"

#include <cstring>

#include "base/check_cancelled.h"
#include "compute/float_mode.h"
#include "compute/matrix/int8/depthwise.h"
#include "compute/matrix/int8/im2col.h"
#include "compute/matrix/int8/panels.h"
#include "compute/tuning.h"

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kRegionRows = 66;
constexpr int64_t kFewRegionRows = 24;
/// A block of this many sums stays in the cache until its epilogue has run.
constexpr int64_t kBlockSums = 8192;
/// Blocks start on a cache line of bytes, which is a whole number of panels, unless that would leave threads idle.
constexpr int64_t kColumnUnit = 64;

void subtract_multiple(int32_t factor, const int32_t* terms, int64_t count, int32_t* sums) {
  if (factor != 0) subtract_products({&factor, 1}, {terms, terms + count}, sums, 0);
}

/// What the epilogue will touch from this element down: the output, and a residual of either kind.
std::array<UpcomingLines, 2> upcoming_lines(const Epilogue& epilogue, int64_t row, int64_t column) {
  const int64_t size = epilogue.quantization ? 1 : 4;
  const int64_t offset = (row * epilogue.row_stride + column) * size;
  std::array<UpcomingLines, 2> lines;
  if (column * size % kColumnUnit != 0) return lines;
  lines[0] = {static_cast<const std::byte*>(epilogue.output) + offset, epilogue.row_stride * size};
  if (epilogue.residual)
    lines[1] = {reinterpret_cast<const std::byte*>(epilogue.residual->data + offset), epilogue.row_stride};
  for (const EpilogueOperand& operand : epilogue.operands) {
    if (operand.row_stride == 0 || operand.column_stride == 0) continue;
    lines[1] = {reinterpret_cast<const std::byte*>(operand.data + row * operand.row_stride + column),
                4 * operand.row_stride};
  }
  return lines;
}

/// What the zero points contribute to some columns of one product.
class ColumnTerms {
 public:
  ColumnTerms(const Rows& rows, const Product& product, const Int8Panels& panels, Interval columns)
      : rows_(rows),
        is_symmetric_(std::get<Int8Matrix>(product.matrix).zero_points == nullptr),
        starts_(columns.size() + panels.panel_columns()),
        zero_points_(is_symmetric_ ? 0 : columns.size()),
        own_sums_(zero_points_.size()),
        centred_sums_(is_symmetric_ ? panels.column_sums() + columns.begin : own_sums_.data()) {
    const auto& matrix = std::get<Int8Matrix>(product.matrix);
    const int32_t* const sums = panels.column_sums() + columns.begin;
    if (!is_symmetric_) {
      std::transform(matrix.zero_points + columns.begin, matrix.zero_points + columns.end, zero_points_.begin(),
                     [middle = matrix.stored.middle()](int32_t zero_point) { return zero_point - middle; });
      std::copy_n(sums, columns.size(), own_sums_.begin());
      subtract_multiple(static_cast<int32_t>(matrix.stored.depth()), zero_points_.data(), columns.size(),
                        own_sums_.data());
    }
    std::memset(starts_.data(), 0, starts_.span().size_bytes());
    if (const int32_t* bias = product.epilogue.integer_bias)
      std::copy_n(bias + columns.begin, columns.size(), starts_.begin());
    subtract_multiple(rows.zero_point + unsigned_shift(rows.type), centred_sums_, columns.size(), starts_.data());
    subtract_multiple(-panels.kernel().row_shift, sums, columns.size(), starts_.data());
  }

  /// Where the sums start. Here and below, columns count from the first of these.
  const int32_t* starts(int64_t column) const { return &starts_[column]; }

  bool differ_by_row() const { return !is_symmetric_ || rows_.row_zero_points != nullptr; }

  /// Adds what differs from row to row. `row_sums` has the sum of each row's bytes.
  void add_to(int32_t* sums, int64_t stride, Interval rows, const int32_t* row_sums, Interval columns) const {
    if (!is_symmetric_)
      subtract_products({row_sums, row_sums + rows.size()}, zero_points_.span().subspan(columns.begin, columns.size()),
                        sums, stride);
    if (const int32_t* own = rows_.row_zero_points)
      subtract_products({own + rows.begin, own + rows.end},
                        {centred_sums_ + columns.begin, centred_sums_ + columns.end}, sums, stride);
  }

 private:
  const Rows& rows_;
  bool is_symmetric_;
  Scratch<int32_t> starts_;
  // For each column: zw, and the sum of w - zw.
  Scratch<int32_t> zero_points_, own_sums_;
  const int32_t* centred_sums_;
};

class Int8Job final : public MatrixJob {
 public:
  Int8Job(const Int8Kernel& kernel, const Rows& rows, std::span<const Product> products)
      : MatrixJob(rows, products),
        kernel_(kernel),
        depth_(rows.depth()),
        padded_depth_(round_up(depth_, kernel.depth_unit)),
        norm_blocks_(kernel.needs_norms && rows.count > 1 ? padded_depth_ / kNormDepth : 0),
        in_place_(rows.type == ElementType::UInt8 && rows.are_pixels() && depth_ == padded_depth_ &&
                  kernel.interleaved_rows == 1),
        stride_(in_place_ ? rows.stride : padded_depth_),
        centre_(kernel.needs_norms ? centre_of(rows.zero_point + unsigned_shift(rows.type), rows.count) : 0),
        needs_sums_(std::ranges::any_of(
            products, [](const Product& each) { return std::get<Int8Matrix>(each.matrix).zero_points != nullptr; })) {}

 private:
  /// Some of a group's rows as the panels meet them, and what is measured of them.
  struct Left {
    uint8_t* bytes;
    RowNorms* norms;
    RowNorms* centred_norms;
    int32_t* sums;
  };

  /// That meet each row.
  int64_t group_columns() const {
    int64_t columns = 0;
    for (const Product& product : products()) columns += product.columns / rows().groups;
    return columns;
  }

  Blocking blocking(int threads) const override {
    const int64_t columns = group_columns();
    const int64_t wanted = threads > 1 ? 8 * threads : 1;
    const int64_t few_rows = kernel_.pace * kFewRegionRows;
    int64_t most_rows = kernel_.pace * kRegionRows;
    // With weights that stay in the cache, fewer rows at a time cost nothing. Then there are as many as leave space for
    // the sums of all columns, so that the output is written in order.
    if (depth_ * columns <= tuning().l2_bytes / 2 && rows().count >= wanted * few_rows)
      most_rows = std::max(
          few_rows, std::min(kBlockSums / round_up(std::max<int64_t>(columns, 1), kColumnUnit), rows().count / wanted));
    return {.row_unit = kernel_.tile_rows,
            .column_unit = columns < kColumnUnit * threads ? int8_panel_columns() : kColumnUnit,
            .most_rows = most_rows,
            .shares_columns = rows().count < columns};
  }

  int64_t byte_count(int64_t count) const {
    return in_place_ ? 0 : round_up(count, kernel_.interleaved_rows) * padded_depth_;
  }
  int64_t norm_count(int64_t count) const { return ceil_div(count, kNormRows) * norm_blocks_; }
  int64_t group_bytes(int64_t count) const {
    return byte_count(count) + 2 * norm_count(count) * int64_t{sizeof(RowNorms)} +
           (needs_sums_ ? count * int64_t{sizeof(int32_t)} : 0);
  }

  Left left_of(const PackedRows& packed, int64_t row, int64_t group) const {
    auto* const bytes = reinterpret_cast<uint8_t*>(packed.data);
    auto* const norms = reinterpret_cast<RowNorms*>(bytes + byte_count(packed.rows.size()));
    const int64_t count = norm_count(packed.rows.size());
    const int64_t own = row - packed.rows.begin;
    auto* const given = static_cast<uint8_t*>(const_cast<void*>(rows().data));
    return {in_place_ ? given + row * stride_ + group * depth_ : bytes + own * stride_, norms + norm_count(own),
            norms + count + norm_count(own), reinterpret_cast<int32_t*>(norms + 2 * count) + (needs_sums_ ? own : 0)};
  }

  /// Groups share no channels, so each is packed when its turn comes.
  int64_t packed_bytes(int64_t count) const override { return rows().groups == 1 ? group_bytes(count) : 0; }
  void pack(const PackedRows& to, Interval part) const override { pack_group(left_of(to, part.begin, 0), part, 0); }

  void pack_group(const Left& to, Interval part, int64_t group) const {
    if (!in_place_) im2col(rows(), part, group, to.bytes, stride_);
    if (norm_blocks_ > 0) take_norms(to, part.size(), group);
    if (needs_sums_) sum_rows(to.bytes, stride_, depth_, {to.sums, to.sums + part.size()});
    if (kernel_.interleaved_rows > 1) interleave_rows(kernel_, to.bytes, part.size(), padded_depth_);
  }

  void measure(const uint8_t* bytes, int64_t count, const Left& to) const {
    measure_rows(bytes, stride_, count, norm_blocks_, 0, to.norms);
    if (centre_ != 0) measure_rows(bytes, stride_, count, norm_blocks_, centre_, to.centred_norms);
  }

  /// Beside the products of few columns, the norms take much time. One tile shows whether they would repay it.
  bool repays_norms(const Left& left, int64_t count, int64_t group) const {
    if (centre_ == 0 || count <= kNormRows || products()[0].columns == 0 || group_columns() > kColumnUnit) return true;
    if (group_columns() <= 2 * int8_panel_columns()) return false;
    measure(left.bytes + (count - kNormRows) / 2 * stride_, kNormRows, left);
    const auto& matrix = std::get<Int8Matrix>(products()[0].matrix);
    const Int8Panels panels(matrix.stored, kernel_, matrix.packed, matrix.index);
    return gains_from_norms({.rows = kNormRows,
                             .depth = padded_depth_,
                             .norms = left.norms,
                             .limits = panels.limits(group * panels.group_panels()),
                             .centre = centre_,
                             .centred_norms = left.centred_norms});
  }

  void take_norms(const Left& left, int64_t count, int64_t group) const {
    if (repays_norms(left, count, group)) return measure(left.bytes, count, left);
    std::fill_n(left.norms, norm_count(count), kLargestNorms);
    std::fill_n(left.centred_norms, norm_count(count), kLargestNorms);
  }

  void compute(const PackedRows& packed, const Region& region, const Region& /*next*/) const override {
    if (rows().groups == 1) return compute_group(left_of(packed, region.rows.begin, 0), region, 0);
    const Scratch<std::byte> buffer(group_bytes(region.rows.size()));
    const int64_t width = region.product->columns / rows().groups;
    for (int64_t group = region.columns.begin / width; group * width < region.columns.end; ++group) {
      const Left left = left_of({buffer.data(), region.rows}, region.rows.begin, group);
      pack_group(left, region.rows, group);
      compute_group(left, {region.product, region.rows, region.columns.from(group * width, width)}, group);
    }
  }

  void compute_group(const Left& left, const Region& region, int64_t group) const {
    const auto& [product, part, columns] = region;
    const auto& matrix = std::get<Int8Matrix>(product->matrix);
    const Int8Panels panels(matrix.stored, kernel_, matrix.packed, matrix.index);
    const ColumnTerms terms(rows(), *product, panels, columns);
    const int64_t width = std::min(round_up(columns.size(), panels.panel_columns()),
                                   std::max<int64_t>(kBlockSums / part.size() / kColumnUnit, 1) * kColumnUnit);
    const Scratch<int32_t> sums(round_up(part.size(), kernel_.interleaved_rows) * width);
    int64_t panel =
        group * panels.group_panels() + (columns.begin - group * matrix.stored.columns) / panels.panel_columns();
    const Epilogue& epilogue = product->epilogue;
    // A micro-kernel writes the output itself if it can requantize, or if the plain sums are the output.
    const bool requantizes = kernel_.requantizes && epilogue.only_requantizes() && !terms.differ_by_row();
    const bool is_plain = epilogue.scales == nullptr && !terms.differ_by_row() && kernel_.interleaved_rows == 1;
    // That takes a whole panel, except where AVX-512 can mask the bytes that it stores.
    const int64_t unit = requantizes && current_target() == Target::Avx512 ? 1 : panels.panel_columns();
    const KeepDenormals keep;
    Progress progress;
    for (int64_t first = columns.begin; first < columns.end; first += width) {
      progress.add(sums.size() * padded_depth_ / 64);
      const Interval block = columns.from(first, width);
      // These columns need nothing more after the micro-kernel.
      const int64_t finished = requantizes || is_plain ? block.size() - block.size() % unit : 0;
      for (int64_t column = first, count = 0; column < block.end;
           column += count * panels.panel_columns(), panel += count) {
        const bool is_final = column < first + finished;
        const int64_t room = (is_final ? first + finished : block.end) - column;
        count =
            rows().count == 1 && room >= kernel_.one_row_panels * panels.panel_columns() ? kernel_.one_row_panels : 1;
        auto* const output = reinterpret_cast<int32_t*>(epilogue.output);
        kernel_.multiply_panel(
            {.rows = part.size(),
             .depth = padded_depth_,
             .a = left.bytes,
             .a_row_stride = stride_,
             .panel = panels.panel(panel),
             .starts = terms.starts(column - columns.begin),
             .sums = is_final && is_plain ? output + part.begin * epilogue.row_stride + column : &sums[column - first],
             .sums_row_stride = is_final && is_plain ? epilogue.row_stride : width,
             .upcoming = upcoming_lines(epilogue, part.begin, column),
             .output = {is_final && requantizes ? &epilogue : nullptr, part.begin, column, block.end - column},
             .norms = left.norms,
             .limits = panels.limits(panel),
             .centre = centre_,
             .centred_norms = left.centred_norms,
             .panels = count});
      }
      terms.add_to(sums.data(), width, part, left.sums, {first - columns.begin, block.end - columns.begin});
      if (finished < block.size()) epilogue.finish(&sums[finished], width, part, {first + finished, block.end});
    }
  }

  const Int8Kernel& kernel_;
  int64_t depth_, padded_depth_, norm_blocks_;
  bool in_place_;
  int64_t stride_;
  uint8_t centre_;
  bool needs_sums_;
};

}  // namespace

bool Int8Kernel::takes(const Rows& /*rows*/, const Matrix& matrix) const {
  const auto* bytes = std::get_if<Int8Matrix>(&matrix);
  return bytes != nullptr && bytes->stored.depth() >= least_depth;
}

void Int8Kernel::multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const {
  if (!is_depthwise(std::get<Int8Matrix>(products[0].matrix).stored))
    return Int8Job(*this, rows, products).run(threads);
  for (const Product& product : products) multiply_depthwise(rows, product, threads);
}

}  // namespace ortolan::impl::compute
