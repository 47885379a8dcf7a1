#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_generate_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(constant_of_shape);
  ORTOLAN_OPERATORS(dropout);
  ORTOLAN_OPERATORS(one_hot);
  ORTOLAN_OPERATORS(random);
  ORTOLAN_OPERATORS(range);
}

}  // namespace ortolan::impl::cpu
