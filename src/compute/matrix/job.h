#pragma once

#include "compute/matrix/partition.h"

namespace ortolan::impl::compute {

/// Memory that holds some rows in the form that a micro-kernel reads.
struct PackedRows {
  std::byte* data;
  Interval rows;
};

/// The driver of every matrix product: it partitions the output, has the rows packed, and hands the regions to the
/// threads. What is left to each format is how to pack rows and how to compute one region.
class MatrixJob {
 public:
  MatrixJob(const Rows& rows, std::span<const Product> products) : rows_(rows), products_(products) {}
  MatrixJob(const MatrixJob&) = delete;
  MatrixJob& operator=(const MatrixJob&) = delete;
  virtual ~MatrixJob() = default;

  void run(const Threads& threads) const;

 protected:
  const Rows& rows() const { return rows_; }
  std::span<const Product> products() const { return products_; }

 private:
  virtual Blocking blocking(int threads) const = 0;

  /// What this many packed rows take; 0 if they are read where they lie.
  virtual int64_t packed_bytes(int64_t /*rows*/) const { return 0; }
  /// Fills in some of the rows, which start a multiple of the row unit from the first.
  virtual void pack(const PackedRows& /*to*/, Interval /*rows*/) const {}

  /// Computes a region and runs its epilogue. Denormals are flushed. This thread is likely to do `next` after it.
  virtual void compute(const PackedRows& packed, const Region& region, const Region& next) const = 0;

  const Rows& rows_;
  std::span<const Product> products_;
};

}  // namespace ortolan::impl::compute
