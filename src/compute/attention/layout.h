#pragma once

#include <algorithm>

#include "compute/attention/attention.h"
#include "compute/attention/mask.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {

/// Where the queries, or the keys, of each sequence lie. Those that are present are numbered by their slot, which is
/// their position unless rows are packed.
class SequenceSlots {
 public:
  /// `live` may be null.
  SequenceSlots(const Tensor& rows, const Tensor* live);

  bool is_packed() const { return starts_.size() > 0; }
  int64_t batch() const { return batch_; }
  /// The number of positions.
  int64_t length() const { return length_; }
  /// The most slots that a sequence has.
  int64_t longest() const { return longest_; }
  int64_t count(int64_t b) const { return is_packed() ? starts_[b + 1] - starts_[b] : length_; }
  int64_t position(int64_t b, int64_t slot) const { return is_packed() ? positions_[starts_[b] + slot] : slot; }
  int64_t slots_before(int64_t b, int64_t position) const;

  float* row(const Tensor& rows, int64_t b, int64_t head, int64_t slot) const {
    const Strides& strides = rows.strides();
    const int64_t start = is_packed() ? starts_[b] * strides[2] : b * strides[0];
    return rows.mutable_data<float>() + start + (head * strides[1]) + (slot * strides[2]);
  }

 private:
  int64_t batch_;
  int64_t length_;
  int64_t longest_;
  Scratch<int64_t> starts_;
  Scratch<int64_t> positions_;
};

/// The slots from the first to the last key that has weight for one query.
struct KeyRange {
  int64_t first = 0;
  int64_t end = 0;
  MaskGap gap;
  /// Whether the mask is other than 0 anywhere in the range.
  bool biased = false;
  /// Whether the mask replaces a score anywhere in the range, which then counts as biased too.
  bool filled = false;
};

struct Query {
  int64_t batch;
  int64_t head;
  int64_t slot;
};

/// One head of keys and values in one sequence.
struct KeyHead {
  int64_t batch;
  int64_t head;

  auto operator<=>(const KeyHead&) const = default;
};

/// Resolves packing, grouped heads, the window and the mask, so that the kernels see only rows and ranges of keys.
/// The last stride of every tensor but the mask is 1.
class AttentionLayout {
 public:
  explicit AttentionLayout(const Attention& attention);

  /// Call one of these two before `range`. With this one, a range has all the keys in the window.
  void find_whole_ranges(const Threads& threads);
  /// Leaves out the masked keys that provably have no weight. The proof reads all keys, which must be float32.
  void find_narrow_ranges(const Threads& threads);

  const Attention& attention() const { return *attention_; }
  const SequenceSlots& queries() const { return queries_; }
  const SequenceSlots& keys() const { return keys_; }
  int64_t depth() const { return attention_->q.dim(3); }
  int64_t value_depth() const { return attention_->v.dim(3); }
  /// How many heads of queries share a head of keys.
  int64_t group() const { return group_; }

  int64_t key_head_count() const { return queries_.batch() * attention_->k.dim(1); }
  KeyHead key_head(int64_t index) const { return {index / attention_->k.dim(1), index % attention_->k.dim(1)}; }
  /// The queries that read a head of keys are its rows. They go by position first, so neighbours see the same keys.
  int64_t row_count(KeyHead of) const { return queries_.count(of.batch) * group_; }
  Query query(KeyHead of, int64_t row) const {
    if (group_ == 1) return {of.batch, of.head, row};
    return {of.batch, (of.head * group_) + (row % group_), row / group_};
  }

  const float* q(const Query& at) const { return queries_.row(attention_->q, at.batch, at.head, at.slot); }
  float* output(const Query& at) const { return queries_.row(attention_->output, at.batch, at.head, at.slot); }
  const float* k(KeyHead of, int64_t slot) const { return keys_.row(attention_->k, of.batch, of.head, slot); }
  const float* v(KeyHead of, int64_t slot) const { return keys_.row(attention_->v, of.batch, of.head, slot); }

  /// Lists where `count` rows of `q` or of `output` lie, from `first_row` on.
  template <class Float>
  void list_rows(const Tensor& rows, KeyHead of, int64_t first_row, int64_t count, Float** list) const {
    const int64_t group = group_;
    const int64_t step = rows.stride(2);
    for (int64_t i = 0; i < std::min(group, count); ++i) {
      const Query at = query(of, first_row + i);
      float* row = queries_.row(rows, at.batch, at.head, at.slot);
      for (int64_t j = i; j < count; j += group, row += step) list[j] = row;
    }
  }

  /// Whether all the queries of a sequence see the same keys.
  bool has_one_range() const { return range_heads_ == 1 && range_slots_ == 1; }
  const KeyRange& range(const Query& at) const {
    const int64_t head = range_heads_ > 1 ? at.head : 0;
    return ranges_[(((at.batch * range_heads_) + head) * range_slots_) + (range_slots_ > 1 ? at.slot : 0)];
  }
  /// The mask for `count` slots from `first`, at least one: in place, or else in `staging`.
  const float* bias(const Query& at, int64_t first, int64_t count, float* staging) const {
    return read(mask_, at, first, count, staging);
  }
  /// Likewise `Attention::keep`, as 0 and -infinity.
  const float* keep(const Query& at, int64_t first, int64_t count, float* staging) const {
    return read(keep_, at, first, count, staging);
  }
  /// The slots in the query's window.
  KeyRange visible(const Query& at) const;
  /// The output of a query that gives weight to no key.
  float unattended(int64_t batch) const;

 private:
  /// A mask, or none, with its strides along [batch, heads, queries, keys].
  struct BroadcastMask {
    explicit BroadcastMask(const Tensor* mask);

    const Tensor* tensor;
    Strides strides;
  };

  const float* read(const BroadcastMask& from, const Query& at, int64_t first, int64_t count, float* staging) const;
  bool masks_vary_along(int axis) const { return mask_.strides[axis] != 0 || keep_.strides[axis] != 0; }
  /// For the sequences `first` to `end`-1.
  void find_ranges(int64_t first, int64_t end, bool narrows, const Threads& threads);

  const Attention* attention_;
  int64_t group_;
  SequenceSlots queries_;
  SequenceSlots keys_;
  BroadcastMask mask_;
  BroadcastMask keep_;
  // A range is found once for all the heads, or all the queries, that must have the same.
  int64_t range_heads_;
  int64_t range_slots_;
  Scratch<KeyRange> ranges_;
};

}  // namespace ortolan::impl::compute
