#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_microsoft_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(composite);
  ORTOLAN_OPERATORS(gather_block_quantized);
  ORTOLAN_OPERATORS(matmul_nbits);
  ORTOLAN_OPERATORS(mixture_of_experts);
}

}  // namespace ortolan::impl::cpu
