#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_movement_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(gather);
  ORTOLAN_OPERATORS(reshape);
}

}  // namespace ortolan::impl::cpu
