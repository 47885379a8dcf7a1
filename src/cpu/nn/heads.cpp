#include "cpu/nn/heads.h"

#include <algorithm>
#include <cmath>

namespace ortolan::impl::cpu {

int64_t required_head_count(NodeInfo& node, const char* name) {
  const int64_t count = node.integer(name);
  if (count <= 0) invalid_graph("attribute '{}' is {}, but counts heads. Make it positive.", name, count);
  return count;
}

int64_t optional_head_count(NodeInfo& node, const char* name) {
  return node.integer(name, 0) == 0 ? 0 : required_head_count(node, name);
}

void check_head_groups(Dim heads, Dim kv_heads) {
  if (!heads.is_constant() || !kv_heads.is_constant()) return;
  if (kv_heads.value() > 0 && heads.value() % kv_heads.value() == 0) return;
  invalid_argument(
      "{} heads cannot be shared out evenly among {} heads of keys. Make the first a multiple of the second.", heads,
      kv_heads);
}

HeadDims head_dims(const Inference& op, size_t index, int64_t heads) {
  const Dims& dims = op.input(index).dims;
  if (dims.size() == 4) {
    if (heads != 0 && known_different(dims[1], heads)) {
      invalid_argument("input '{}' has shape {}, but the attributes say that it has {} heads. Correct one of them.",
                       op.input_name(index), dims, heads);
    }
    return {dims[0], heads != 0 ? Dim(heads) : dims[1], dims[2], dims[3]};
  }
  op.expect_rank(index, 3, "[batch, sequence, heads * size], or with 4 as [batch, heads, sequence, size]");
  if (heads == 0) {
    invalid_graph("input '{}' has shape {}, which does not tell its number of heads. Set the attribute that does.",
                  op.input_name(index), dims);
  }
  if (dims[2].is_constant() && dims[2].value() % heads != 0) {
    invalid_argument("input '{}' has shape {}, whose last axis does not divide into {} heads. Correct the head count.",
                     op.input_name(index), dims, heads);
  }
  return {dims[0], heads, dims[1], floor_div(dims[2], Dim(heads))};
}

Dim agreed(const Inference& op, const char* what, size_t first_input, Dim first, size_t second_input, Dim second) {
  if (const std::optional<Dim> size = unify(first, second)) return *size;
  invalid_argument("the {} is {} in '{}' (shape {}) but {} in '{}' (shape {}). Make them equal.", what, first,
                   op.input_name(first_input), op.input(first_input).dims, second, op.input_name(second_input),
                   op.input(second_input).dims);
}

AttentionDims attention_dims(const Inference& op, int64_t heads, int64_t kv_heads) {
  HeadDims q = head_dims(op, 0, heads);
  HeadDims k = head_dims(op, 1, kv_heads);
  HeadDims v = head_dims(op, 2, kv_heads);
  q.size = k.size = agreed(op, "head size", 0, q.size, 1, k.size);
  k.batch = v.batch = agreed(op, "batch size", 1, k.batch, 2, v.batch);
  k.heads = v.heads = agreed(op, "number of heads", 1, k.heads, 2, v.heads);
  k.length = v.length = agreed(op, "sequence length", 1, k.length, 2, v.length);
  check_head_groups(q.heads, k.heads);
  return {q, k, v};
}

void check_mask(const Inference& op, size_t index, const Dims& found, const Dims& scores) {
  if (may_broadcast_to(found, scores)) return;
  invalid_argument(
      "mask '{}' has shape {}, which does not broadcast to the scores, {}. Give it as [batch, heads, queries, keys], "
      "with 1 for an axis along which it is the same.",
      op.input_name(index), op.input(index).dims, scores);
}

Tensor by_heads(const Tensor& tensor, int64_t heads) {
  if (tensor.rank() == 4) return tensor;
  const int64_t size = tensor.dim(2) / heads;
  return tensor.strided({tensor.dim(0), heads, tensor.dim(1), size},
                        {tensor.stride(0), size * tensor.stride(2), tensor.stride(1), tensor.stride(2)});
}

double default_scale(int64_t head_size) { return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(head_size, 1))); }

}  // namespace ortolan::impl::cpu
