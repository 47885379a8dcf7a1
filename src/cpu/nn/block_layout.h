#pragma once

#include "compute/attention/attention.h"
#include "provider/kernel.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// Which blocks of keys each block of queries sees. It is two inputs, which hold matrices as compressed sparse rows:
/// the starts of the rows, [layouts, blocks + 1], and their columns, [layouts, entries]. The heads take turns with the
/// layouts.
class BlockLayout {
 public:
  BlockLayout(NodeInfo& node, size_t starts);

  void check_shapes(const Inference& op) const;
  /// At run time: checks the rows for the queries from position `first` on, in a sequence of `total` tokens.
  void check_rows(const Inference& op, int64_t first, int64_t total) const;

  /// `attention` is causal, has offsets and counts of keys, and has no mask.
  void attend(const Execution& op, const compute::Attention& attention) const;

 private:
  /// Padding goes with the last token.
  int64_t block_of(int64_t position, int64_t total) const;
  /// `mask` is [1, heads, 1, keys].
  void fill_mask(const Execution& op, int64_t block, const Tensor& mask) const;

  int64_t block_size_;
  size_t starts_;
  size_t columns_;
};

}  // namespace ortolan::impl::cpu
