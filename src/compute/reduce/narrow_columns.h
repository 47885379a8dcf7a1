#pragma once

#include "compute/copy/copy.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {

/// Whether work down the middle axis of [outer, length, inner] would leave most of each vector empty for long. It is
/// then done along the rows of a transposed copy.
inline bool has_narrow_columns(int64_t length, int64_t inner) { return inner > 1 && inner < 8 && length > 256; }

/// The columns of a contiguous [outer, length, inner], as the rows of [outer, inner, length].
class ColumnsAsRows {
 public:
  ColumnsAsRows(const Tensor& x, int64_t length, int64_t inner, const Threads& threads)
      : memory_(x.byte_size()), rows_(x.type(), {x.size() / length / inner, inner, length}, memory_.data()) {
    copy(transposed(x), rows_, threads);
  }

  const Tensor& rows() const { return rows_; }

  /// To a tensor like the one that they came from.
  void write(const Tensor& y, const Threads& threads) const { copy(rows_, transposed(y), threads); }

 private:
  Tensor transposed(const Tensor& x) const {
    return x.reshaped({rows_.dim(0), rows_.dim(2), rows_.dim(1)}).permuted({0, 2, 1});
  }

  Scratch<std::byte> memory_;
  Tensor rows_;
};

}  // namespace ortolan::impl::compute
