#pragma once

#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// What turns a model's raw scores into its output. In the order of TreeEnsemble's codes.
enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// From the text of the attribute "post_transform".
PostTransform read_post_transform(NodeInfo& node);

/// Transforms each row of a contiguous float32 or float64 matrix, in place.
void apply(PostTransform transform, const Tensor& scores);

}  // namespace ortolan::impl::cpu
