#pragma once

#include <array>

#include "compute/matrix/matrix.h"

namespace ortolan::impl::compute {

/// A rectangle of one product's output, which one thread computes and finishes while it is in the cache.
struct Region {
  const Product* product;
  Interval rows;
  Interval columns;
};

/// The regions that a kernel likes.
struct Blocking {
  // Regions start on multiples of these, which are mostly its tile.
  int64_t row_unit;
  int64_t column_unit;
  // About the largest region whose operands stay in the caches.
  int64_t most_rows;
  int64_t most_columns = INT64_MAX;
  /// Cores differ in speed from moment to moment, and a job ends with the slowest one's last region. So regions are
  /// made smaller until each thread has this many, if there is enough work.
  int64_t regions_per_thread = 8;
  /// Whether neighbouring regions, which tend to go to one thread, share their columns rather than their rows.
  bool shares_columns = false;
};

/// Cuts the outputs of some products into regions, and groups those into tasks for the threads.
class Partition {
 public:
  Partition(const Rows& rows, std::span<const Product> products, const Blocking& blocking, int threads);

  int64_t tasks() const { return row_parts_ * column_parts_; }
  /// Task `t` has the regions from `t * task_regions()` on. It is one, unless an epilogue reads an earlier product:
  /// then a task has the same region of each product in turn.
  int64_t task_regions() const { return task_regions_; }
  /// Past the last region, it gives that one again.
  Region region(int64_t index) const;

  /// Whether several tasks read the same rows.
  bool shares_rows() const { return column_parts_ > 1; }
  /// About the work of all tasks.
  int64_t multiply_adds() const { return multiply_adds_; }

 private:
  Interval rows_;
  std::span<const Product> products_;
  Blocking blocking_;
  int64_t multiply_adds_;
  int64_t task_regions_;
  bool is_backwards_;
  int64_t row_parts_;
  int64_t column_parts_ = 0;
  std::array<int64_t, kMostProducts> product_parts_{};
};

}  // namespace ortolan::impl::compute
