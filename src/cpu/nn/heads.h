#pragma once

#include "provider/inference.h"
#include "provider/node_info.h"

// Attention's tensors come as [batch, sequence, heads * size] or as [batch, heads, sequence, size].

namespace ortolan::impl::cpu {

struct HeadDims {
  Dim batch;
  Dim heads;
  Dim length;
  Dim size;
};

/// Reads an attribute that counts heads, and so must be positive. An optional one that is absent gives 0.
int64_t required_head_count(NodeInfo& node, const char* name);
int64_t optional_head_count(NodeInfo& node, const char* name);

/// Throws unless each head of keys serves a whole number of heads of queries.
void check_head_groups(Dim heads, Dim kv_heads);

/// Checks an input in either form. `heads` may be 0 for the form that tells it.
HeadDims head_dims(const Inference& op, size_t index, int64_t heads);

/// The better known of two sizes that must agree. `what` names them, as in "batch size".
Dim agreed(const Inference& op, const char* what, size_t first_input, Dim first, size_t second_input, Dim second);

/// The sizes of inputs 0, 1 and 2, which are queries, keys and values.
struct AttentionDims {
  HeadDims q;
  HeadDims k;
  HeadDims v;
};

/// Checks all but the batch size of the queries against that of the keys.
AttentionDims attention_dims(const Inference& op, int64_t heads, int64_t kv_heads);

/// Throws unless an input broadcasts to `scores`, which is [batch, heads, queries, keys].
void check_mask(const Inference& op, size_t index, const Dims& found, const Dims& scores);

/// Views either form as [batch, heads, sequence, size].
Tensor by_heads(const Tensor& tensor, int64_t heads);

/// 1 / sqrt(size).
double default_scale(int64_t head_size);

}  // namespace ortolan::impl::cpu
