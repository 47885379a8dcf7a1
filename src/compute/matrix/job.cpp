#include "compute/matrix/job.h"

#include "compute/float_mode.h"
#include "compute/tasks.h"

namespace ortolan::impl::compute {

void MatrixJob::run(const Threads& threads) const {
  const Blocking shape = blocking(threads.width());
  const Partition partition(rows_, products_, shape, threads.width());

  const Interval all{rows_.first, rows_.count};

  // Rows that several tasks read are packed once, ahead of them. Otherwise each task packs its own, in its cache.
  const Scratch<std::byte> shared(partition.shares_rows() ? packed_bytes(all.size()) : 0);
  if (shared.size() > 0) {
    const int64_t unit = shape.row_unit;
    parallel_for(threads, ceil_div(all.size(), unit), unit * rows_.depth() * element_size(rows_.type),
                 [&](int64_t begin, int64_t end) {
                   const FlushDenormals flush;
                   pack({shared.data(), all}, all.from(all.begin + begin * unit, (end - begin) * unit));
                 });
  }

  run_tasks(threads, partition.tasks(), partition.multiply_adds(), [&](int64_t task) {
    const int64_t first = task * partition.task_regions();
    Region region = partition.region(first);
    const Scratch<std::byte> own(partition.shares_rows() ? 0 : packed_bytes(region.rows.size()));
    const PackedRows packed = own.size() > 0 ? PackedRows{own.data(), region.rows} : PackedRows{shared.data(), all};
    if (own.size() > 0) pack(packed, region.rows);
    for (int64_t i = 1; i <= partition.task_regions(); ++i) {
      const Region next = partition.region(first + i);
      if (region.columns.size() > 0) compute(packed, region, next);
      region = next;
    }
  });
}

}  // namespace ortolan::impl::compute
