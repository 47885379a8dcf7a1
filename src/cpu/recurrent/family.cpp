#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_recurrent_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(float_layer);
  ORTOLAN_OPERATORS(quantized_lstm);
}

}  // namespace ortolan::impl::cpu
