// DecoderMaskedMultiHeadAttention is com.microsoft's MultiHeadAttention for one query, with its inputs in another
// order.

#include <vector>

#include "passes/lowering/lowering.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

bool decoder_masked_attention(Patch& patch, ir::Node& node) {
  // The shape of the cache indirection repeats the beam width.
  enum Input : uint8_t { Q, K, V, Mask, AttentionBias, PastKey, PastValue, PastLength, BeamWidth, Indirection, Bias };
  patch.compilation().operation(node);  // Checks the node.
  const Lowering op(patch, node);
  std::vector<ir::Value*> inputs;
  for (const Input input : {Q, K, V, Bias, Mask, AttentionBias, PastKey, PastValue, PastLength, Indirection})
    inputs.push_back(op.input(input));
  if (op.input(K) == nullptr && op.input(V) == nullptr) {
    const ir::Node& parts = op.add_node("Split", {op.input(Q)}, {{"axis", int64_t{2}}, {"num_outputs", int64_t{3}}}, 3);
    for (const Input input : {Q, K, V}) inputs[input] = parts.output(input);
  }
  const ir::Node& attention =
      patch.add_node({"MultiHeadAttention", op.passed_on({"mask_filter_value", "num_heads", "scale"}),
                      std::string(kMicrosoftDomain), 1},
                     std::move(inputs), node.outputs().size());
  for (size_t i = 0; i < node.outputs().size(); ++i) op.set_output(i, attention.output(i));
  return true;
}

}  // namespace

void add_decoder_masked_attention_rules(Rules& rules) {
  rules.push_back({microsoft("DecoderMaskedMultiHeadAttention"), decoder_masked_attention});
}

}  // namespace ortolan::impl::passes
