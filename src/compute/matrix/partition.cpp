#include "compute/matrix/partition.h"

#include "compute/tasks.h"

namespace ortolan::impl::compute {
namespace {

// Reading a weight from memory takes as long as multiplying it by this many rows.
constexpr int64_t kRowsPerRead = 4;
// Each further cut through the rows reads the weights once more. It is worth that for balance as long as it leaves the
// first number of rows, and to give each thread two regions as long as it leaves the second.
constexpr int64_t kEnoughRows = 48;
constexpr int64_t kFewestRows = 12;

bool has_gate(std::span<const Product> products) {
  for (const Product& product : products.subspan(1)) {
    for (const EpilogueOperand& operand : product.epilogue.operands) {
      const auto writes_it = [&](const Product& other) { return other.epilogue.output == operand.data; };
      if (std::ranges::any_of(products, writes_it)) return true;
    }
  }
  return false;
}

}  // namespace

Partition::Partition(const Rows& rows, std::span<const Product> products, const Blocking& blocking, int threads)
    : rows_{rows.first, rows.count},
      products_(products),
      blocking_(blocking),
      task_regions_(has_gate(products) ? std::ssize(products) : 1),
      row_parts_(rows_.size() <= blocking.most_rows ? 1 : ceil_div(rows_.size(), blocking.most_rows)) {
  int64_t columns = 0;
  for (const Product& product : products) columns += product.columns;
  const double work = static_cast<double>(rows_.size() + kRowsPerRead) * static_cast<double>(columns) *
                      static_cast<double>(rows.depth() + 1);
  multiply_adds_ = static_cast<int64_t>(std::min(work, 0x1p62));
  int64_t wanted =
      threads == 1 ? 1 : std::clamp<int64_t>(multiply_adds_ / kWorthSharing, 1, blocking.regions_per_thread * threads);
  if (wanted > threads) wanted -= wanted % threads;
  is_backwards_ = products.front().goes_backwards() && wanted == 1;

  // A region never parts a group's columns.
  if (rows.groups > 1) blocking_.column_unit = std::max<int64_t>(columns / rows.groups, 1);
  const int64_t unit = blocking_.column_unit;
  const int64_t across = wanted > row_parts_ ? ceil_div(wanted, row_parts_) : 1;
  // Parts of one unit and of two would be too unequal.
  const int64_t widest = across > 1 && columns < 2 * across * unit ? unit : std::max(blocking.most_columns, unit);
  for (size_t i = 0; i < products.size(); ++i) {
    const int64_t own = products[i].columns;
    product_parts_[i] = own <= widest ? std::min<int64_t>(own, 1) : ceil_div(own, widest);
    if (across > 1 && widest > unit) product_parts_[i] = std::max(product_parts_[i], ceil_div(across * own, columns));
    column_parts_ = task_regions_ > 1 ? std::max(column_parts_, product_parts_[i]) : column_parts_ + product_parts_[i];
  }
  if (wanted <= tasks() || column_parts_ == 0) return;
  const auto cut_rows = [&](int64_t regions, int64_t least_rows) {
    row_parts_ = std::max(row_parts_, std::min(ceil_div(regions, column_parts_), rows_.size() / least_rows));
  };
  cut_rows(wanted, kEnoughRows);
  cut_rows(std::min<int64_t>(wanted, int64_t{2} * threads), std::max(kFewestRows, blocking.row_unit));
}

Region Partition::region(int64_t index) const {
  index = std::min(index, tasks() * task_regions_ - 1);
  if (index == 0 && tasks() == 1 && products_.size() == 1) return {products_.data(), rows_, {0, products_[0].columns}};
  const int64_t task = is_backwards_ ? tasks() - 1 - index / task_regions_ : index / task_regions_;
  const int64_t row_part = blocking_.shares_columns ? task % row_parts_ : task / column_parts_;
  int64_t column_part = blocking_.shares_columns ? task / row_parts_ : task % column_parts_;
  size_t i = index % task_regions_;
  while (task_regions_ == 1 && column_part >= product_parts_[i]) column_part -= product_parts_[i++];
  const Interval columns{0, products_[i].columns};
  return {&products_[i], rows_.part(row_part, row_parts_, blocking_.row_unit),
          column_part < product_parts_[i] ? columns.part(column_part, product_parts_[i], blocking_.column_unit)
                                          : Interval{0, 0}};
}

}  // namespace ortolan::impl::compute
