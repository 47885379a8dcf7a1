#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_linear_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(det);
  ORTOLAN_OPERATORS(einsum);
  ORTOLAN_OPERATORS(grouped_matmul);
  ORTOLAN_OPERATORS(linear);
  ORTOLAN_OPERATORS(matmul);
}

}  // namespace ortolan::impl::cpu
