#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_nn_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(fused_attention);
  ORTOLAN_OPERATORS(layer_normalization);
  ORTOLAN_OPERATORS(softmax);
}

}  // namespace ortolan::impl::cpu
