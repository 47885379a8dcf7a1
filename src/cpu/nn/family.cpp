#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_nn_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(attention);
  ORTOLAN_OPERATORS(causal_conv);
  ORTOLAN_OPERATORS(flex_attention);
  ORTOLAN_OPERATORS(fused_attention);
  ORTOLAN_OPERATORS(group_query_attention);
  ORTOLAN_OPERATORS(layer_normalization);
  ORTOLAN_OPERATORS(linear_attention);
  ORTOLAN_OPERATORS(loss);
  ORTOLAN_OPERATORS(normalization);
  ORTOLAN_OPERATORS(rotary_embedding);
  ORTOLAN_OPERATORS(softmax);
}

}  // namespace ortolan::impl::cpu
