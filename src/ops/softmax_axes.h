#pragma once

#include "provider/node_info.h"

namespace ortolan::impl::ops {

/// The axes that Softmax, LogSoftmax and Hardmax work along: from opset 13 only `axis`, and before it all from there
/// on.
class SoftmaxAxes {
 public:
  explicit SoftmaxAxes(NodeInfo& node)
      : takes_trailing_axes_(node.opset() < 13), axis_(node.integer("axis", takes_trailing_axes_ ? 1 : -1)) {}

  /// As the node gives it: unchecked, and perhaps negative.
  int64_t axis() const { return axis_; }
  /// The first axis, and the one after the last. They throw if an input of this rank lacks `axis`.
  int begin(int rank) const { return normalize_axis(axis_, rank); }
  int end(int rank) const { return takes_trailing_axes_ ? rank : begin(rank) + 1; }

 private:
  bool takes_trailing_axes_;
  int64_t axis_;
};

}  // namespace ortolan::impl::ops
