#include "cpu/nn/ragged_batch.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::cpu {

Dim check_offsets(const Inference& op, size_t offsets, Dim tokens) {
  op.expect_rank(offsets, 1, "[batch + 1]");
  const Dim count = op.input(offsets).dim(0);
  const Tensor* bounds = op.contents(offsets);
  const auto is_in_order = [&](int64_t i) {
    const int64_t bound = bounds->integer_at(i);
    const bool rises = i == 0 ? bound == 0 : bound >= bounds->integer_at(i - 1);
    return rises && (i + 1 < bounds->size() || !known_different(tokens, bound));
  };
  if (count.is(0))
    invalid_argument("'{}' is empty. Give 0, and then the end of each sequence.", op.input_name(offsets));
  for_each_cancellably(bounds != nullptr ? bounds->size() : 0, 32, [&](int64_t i) {
    if (is_in_order(i)) return;
    invalid_argument("'{}' has {} at position {}, but offsets rise from 0 to the {} tokens. Give their running count.",
                     op.input_name(offsets), bounds->integer_at(i), i, tokens);
  });
  return count - 1;
}

Capture::Capture(NodeInfo& node, size_t counts)
    : capacity_(read_at_least(node, "state_update_capacity", 0, 0)), counts_(counts) {
  if ((capacity_ > 0) != node.has_input(counts)) {
    invalid_graph("attribute 'state_update_capacity' is {}, but input 'capture_count' is {}. Give both or neither.",
                  capacity_, capacity_ > 0 ? "missing" : "given");
  }
}

void Capture::check(const Inference& op, Dim batch) const {
  if (capacity_ > 0) op.expect_dims(counts_, {batch});
}

int64_t Capture::count(const Execution& op, int64_t sequence, int64_t length) const {
  if (capacity_ == 0) return 0;
  return std::clamp<int64_t>(op.input(counts_).data<int32_t>()[sequence], 0, std::min(capacity_, length));
}

}  // namespace ortolan::impl::cpu
