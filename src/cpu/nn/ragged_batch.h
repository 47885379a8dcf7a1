#pragma once

#include "provider/kernel.h"
#include "provider/node_info.h"

// A ragged batch has its sequences end to end on one axis of tokens. An int32 input gives the offset of each, and then
// the number of tokens.

namespace ortolan::impl::cpu {

/// Throws unless input `offsets` divides this many tokens. Returns the number of sequences.
Dim check_offsets(const Inference& op, size_t offsets, Dim tokens);

struct TokenRange {
  int64_t first;
  int64_t count;
};

inline TokenRange sequence_at(const Tensor& offsets, int64_t index) {
  const int32_t* const bounds = offsets.data<int32_t>() + index;
  return {bounds[0], bounds[1] - bounds[0]};
}

/// For speculative decoding, an operator may record what the first few tokens of each sequence did to its state, so
/// that the caller can replay those that it accepts. Input `counts` says how many.
class Capture {
 public:
  Capture(NodeInfo& node, size_t counts);

  /// The most tokens of a sequence that are recorded.
  int64_t capacity() const { return capacity_; }
  void check(const Inference& op, Dim batch) const;
  int64_t count(const Execution& op, int64_t sequence, int64_t length) const;

 private:
  int64_t capacity_;
  size_t counts_;
};

}  // namespace ortolan::impl::cpu
