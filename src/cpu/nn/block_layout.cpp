#include "cpu/nn/block_layout.h"

#include <algorithm>
#include <limits>

#include "base/check_cancelled.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::cpu {

BlockLayout::BlockLayout(NodeInfo& node, size_t starts)
    : block_size_(read_at_least(node, "sparse_block_size", 1)), starts_(starts), columns_(starts + 1) {}

void BlockLayout::check_shapes(const Inference& op) const {
  op.expect_rank(starts_, 2, "[layouts, blocks + 1]");
  op.expect_rank(columns_, 2, "[layouts, entries]");
  const Dim layouts = max(op.input(starts_).dim(0), 1);
  for (const size_t input : {starts_, columns_}) op.expect_dims(input, {layouts, op.input(input).dim(1)});
}

void BlockLayout::check_rows(const Inference& op, int64_t first, int64_t total) const {
  const Tensor& starts = *op.contents(starts_);
  const Tensor& columns = *op.contents(columns_);
  const int64_t blocks = starts.dim(1) - 1;
  const int64_t last = block_of(total, total);
  if (last >= blocks) {
    invalid_argument("'{}' lays out {} blocks of {} tokens, but a sequence has {} tokens. Feed a shorter one.",
                     op.input_name(starts_), blocks, block_size_, total);
  }
  Progress progress;
  for (int64_t layout = 0; layout < starts.dim(0); ++layout) {
    for (int64_t row = block_of(first, total); row <= last; ++row) {
      const int64_t begin = starts.integer_at((layout * starts.dim(1)) + row);
      const int64_t end = starts.integer_at((layout * starts.dim(1)) + row + 1);
      if (begin < 0 || end < begin || end > columns.dim(1)) {
        invalid_argument("'{}' gives row {} of layout {} the entries {} to {}, of {}. Give rising offsets into '{}'.",
                         op.input_name(starts_), row, layout, begin, end, columns.dim(1), op.input_name(columns_));
      }
      progress.add(32 * (end - begin + 1));
      for (int64_t entry = begin; entry < end; ++entry) {
        const int64_t column = columns.integer_at((layout * columns.dim(1)) + entry);
        if (column >= 0 && column < blocks) continue;
        invalid_argument("'{}' has {} at [{}, {}], but there are {} blocks. Pad a layout only after its last row.",
                         op.input_name(columns_), column, layout, entry, blocks);
      }
    }
  }
}

int64_t BlockLayout::block_of(int64_t position, int64_t total) const {
  return std::max<int64_t>(std::min(position, total - 1), 0) / block_size_;
}

/// The queries of a block share one row of the mask, so the whole of it is never made.
void BlockLayout::attend(const Execution& op, const compute::Attention& attention) const {
  compute::copy_past(attention, op.threads());
  const int64_t length = attention.q.dim(2);
  for (int64_t b = 0; b < attention.q.dim(0); ++b) {
    const int64_t start = attention.window.offsets[b];
    const int64_t total = attention.window.key_counts[b];
    for (int64_t first = 0, end = 0; first < length; first = end) {
      const int64_t block = block_of(start + first, total);
      const int64_t keys = block < block_of(total, total) ? (block + 1) * block_size_ : total;
      end = keys < total ? keys - start : length;
      const Scratch<float> biases(checked_multiply(attention.q.dim(1), keys));
      const Tensor mask(ElementType::Float32, {1, attention.q.dim(1), 1, keys}, biases.data());
      fill_mask(op, block, mask);

      compute::Attention part = attention;
      for (Tensor* rows : {&part.q, &part.k, &part.v, &part.output}) *rows = rows->sliced(0, b, 1);
      for (Tensor* rows : {&part.q, &part.output}) *rows = rows->sliced(2, first, end - first);
      part.past = {};
      part.mask = &mask;
      part.window.offset = start + first;
      part.window.offsets = {};
      part.window.key_counts = {&keys, 1};
      compute::attend(part, op.threads());
    }
  }
}

void BlockLayout::fill_mask(const Execution& op, int64_t block, const Tensor& mask) const {
  const Tensor& starts = op.input(starts_);
  const Tensor& columns = op.input(columns_);
  const int64_t keys = mask.dim(3);
  parallel_for(op.threads(), mask.dim(1), keys, [&](int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head) {
      float* const row = mask.mutable_data<float>() + (head * keys);
      std::fill_n(row, keys, std::numeric_limits<float>::lowest());
      const int64_t layout = head % starts.dim(0);
      const int32_t* const bounds = starts.data<int32_t>() + (layout * starts.dim(1)) + block;
      for (int64_t entry = bounds[0]; entry < bounds[1]; ++entry) {
        const int64_t column = columns.data<int32_t>()[(layout * columns.dim(1)) + entry];
        if (column > block) continue;
        const int64_t first_key = column * block_size_;
        std::fill_n(row + first_key, std::min(block_size_, keys - first_key), 0.0F);
      }
    }
  });
}

}  // namespace ortolan::impl::cpu
